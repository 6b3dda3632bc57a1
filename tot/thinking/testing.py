"""An evaluator that runs tests on programs, in the sandbox."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Generic

import anyio
from pydantic import InstanceOf
from typing_extensions import TypeVar

from tot.base.callbacks import Callback, MaybeAwaitable
from tot.base.checks import Whole, checked
from tot.base.concurrency import gather
from tot.base.errors import InputError, ModelError
from tot.engine.context import Context
from tot.engine.task import Score, state_as_text
from tot.sandbox import DefaultSandbox, ProgramReport, Sandbox, Workspace
from tot.sandbox.suite import Suite, read_tests

S = TypeVar("S", default=Any)

# How a program fails in the quick sandbox when it needs a package, a thread or a file.
_NEEDS_MORE = re.compile(
    r"^(ModuleNotFound|Permission|FileNotFound|OS)Error|^RuntimeError: can't start new thread", re.M
)
# Room for pytest and for installed packages, beyond what the program may use.
_PYTEST_MEGABYTES = 1_024
_TESTS_A_RUN = 12
_NO_PYTEST = (
    "only pytest can run these tests in full, as {}. But {}. Or write the tests as plain asserts, "
    "which run anywhere"
)


class RunTests(Generic[S]):
    """Score each state by the share of tests that its program passes. Failures are its verdicts.

    Plain `assert`s and other top-level statements, one test each, run in a quick sandbox that has
    only the standard library. A file that defines tests is run by pytest in a `Workspace`, with
    your installed packages; see `run_pytest` for what counts as passing. So is a program that turns
    out to need a package, a thread or a file. Without bubblewrap, or with `restarts` or a sandbox
    of another kind, the quick sandbox also calls `test_` functions that need no runner.

    Args:
        tests: Python source, or a list of sources. It sees the program's names. It may also
            import them from any one module that does not exist, such as `solution`.
        program: Gives a state's program. By default the state is the program.
        sandbox: Where programs run, and with what limits. With a `Workspace`, pytest runs all
            tests there, and they can use its folder; one test gets a twelfth of its time.
        restarts: How often a program is loaded again after a time-out, for its remaining tests.

    Attributes:
        tests: The source of each plain test, and of each file for pytest.
        packages: The modules outside the standard library that the tests import, but for pytest.

    Raises:
        InputError: The tests cannot be run in full here.
    """

    @checked
    def __init__(
        self,
        tests: str | Sequence[str],
        *,
        program: Callable[[S], MaybeAwaitable[str]] = state_as_text,
        sandbox: InstanceOf[Sandbox] | Workspace | None = None,
        restarts: Whole = 0,
    ) -> None:
        self._program = Callback(program)
        self._sandbox = sandbox if isinstance(sandbox, Sandbox) else DefaultSandbox()
        self._restarts = restarts
        self._may_leave_sandbox = isinstance(self._sandbox, DefaultSandbox) and not restarts
        sources = [tests] if isinstance(tests, str) else tests
        self._sources = [read_tests(source) for source in sources]
        self.tests = [test for source in self._sources for test in source.tests]
        if not self.tests:
            raise InputError("the tests check nothing: they have no assert and call nothing")
        settings = [self.tests, repr(self._sandbox), restarts]
        reason = next((each.needs_pytest for each in self._sources if each.needs_pytest), None)
        files = [each.file for each in self._sources if each.file]
        self._suite = None
        if isinstance(sandbox, Workspace):
            self._suite = Suite(self._sources, sandbox, sandbox.seconds / _TESTS_A_RUN)
            settings += [repr(sandbox), files, sandbox.digest()]
        elif (reason or (files and self._may_leave_sandbox)) and (room := self._workspace(reason)):
            self._suite = Suite(self._sources, room, self._sandbox.seconds)
            settings += ["pytest", files, room.digest()]
        self.packages = self._suite.packages if self._suite else []
        self._digest = hashlib.sha256(json.dumps(settings).encode()).hexdigest()

    async def __call__(self, states: Sequence[S], ctx: Context) -> list[Score]:
        """Test all `states` at once. A program that could not be tested gets no score."""
        return [_score(each) for each in await self.reports(await self._program.map(states), ctx)]

    async def passes(self, state: S) -> bool:
        """Tell whether a state passes every test, for a task's `verify`. Nothing is cached."""
        return all((await self.report(await self._program(state))).passed)

    async def report(self, program: str) -> ProgramReport:
        """Test one program, outside a search. Nothing is cached."""
        [report] = await self._test([program])
        return report

    async def reports(self, programs: Sequence[str], ctx: Context) -> list[ProgramReport]:
        """Test programs. Each runs once in a search, and its report is cached for a rerun."""
        known: dict[str, ProgramReport] = ctx.memo.setdefault(("tests", self._digest), {})
        new = [program for program in dict.fromkeys(programs) if program not in known]
        fresh: dict[str, ProgramReport] = {}
        running = anyio.Lock(fast_acquire=True)

        async def run(program: str) -> ProgramReport:
            async with running:  # the first miss runs them all, in one start of the sandbox
                if not fresh:
                    fresh.update(zip(new, await self._test(new), strict=True))
            return fresh[program]

        async def recall(program: str) -> None:
            key = ["tests", self._digest, program]
            try:
                stored: Sequence[Any] = await ctx.remember(key, partial(run, program))
            except ModelError:
                if not ctx.model.offline:
                    raise
                stored = await run(program)  # tests need no network
            report = ProgramReport(tuple(stored[0]), tuple(stored[1]), stored[2], tuple(stored[3]))
            # Since then bubblewrap or a package may have been installed, or the load have fallen.
            is_stale = report.untested or "ModuleNotFoundError" in "".join(report.failures)
            known[program] = await run(program) if is_stale else report

        await ctx.gather(recall, new)
        for program in programs:
            if cause := known[program].untested:
                ctx.note(f"A program could not be tested, as {cause}.")
        return [known[program] for program in programs]

    async def _test(self, programs: Sequence[str]) -> list[ProgramReport]:
        if self._suite:
            return await gather(self._suite.test, programs)
        reports = await self._sandbox.test(programs, self.tests, restarts=self._restarts)
        for place, (program, report) in enumerate(zip(programs, reports, strict=True)):
            needs_more = self._may_leave_sandbox and any(map(_NEEDS_MORE.search, report.failures))
            if needs_more and self._roomier_suite:
                again = await self._roomier_suite.test(program)
                reports[place] = report if again.untested else again
        return reports

    @cached_property
    def _roomier_suite(self) -> Suite | None:
        with suppress(InputError):
            if workspace := self._workspace(None):
                return Suite(self._sources, workspace, self._sandbox.seconds)
        return None

    def _workspace(self, reason: str | None) -> Workspace | None:
        """Return a place for pytest. To have none is an error if there is a `reason` to need it."""
        seconds = max(60, _TESTS_A_RUN * self._sandbox.seconds)
        megabytes = self._sandbox.megabytes + _PYTEST_MEGABYTES
        try:
            return Workspace(None, seconds=seconds, megabytes=megabytes)
        except InputError as error:
            if reason is None:
                return None
            way_out = str(error).replace("sandbox=False", "sandbox=Workspace(None, sandbox=False)")
            raise InputError(_NO_PYTEST.format(reason, way_out)) from None


def _score(report: ProgramReport) -> Score:
    if report.untested:
        return Score(None, (f"not tested: {report.untested}", *report.failures))
    passed, total = sum(report.passed), len(report.passed)
    return Score(passed / total, (f"passes {passed} of {total} tests", *report.failures))
