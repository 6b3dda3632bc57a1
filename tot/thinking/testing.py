"""An evaluator that runs tests on programs, in the sandbox."""

import ast
import hashlib
import json
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Generic

import anyio
from typing_extensions import TypeVar

from tot.base.callbacks import Callback, MaybeAwaitable
from tot.base.checks import require_counts, require_functions, require_type
from tot.base.errors import InputError
from tot.engine.context import Context
from tot.engine.task import Score, state_as_text
from tot.sandbox import DefaultSandbox, ProgramReport, Sandbox

S = TypeVar("S", default=Any)

_SETUP = (
    *(ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign, ast.AugAssign),
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
)


class RunTests(Generic[S]):
    """Score each state by the share of tests that its program passes. Failures are its verdicts.

    Args:
        tests: Python source that raises on failure, or a list of such sources. It sees the
            program's names. Each top-level `assert` or other statement is one test, and so is
            each `test_` function and `unittest.TestCase`.
        program: Gives a state's program. By default the state is the program.
        sandbox: Where programs run, and with what limits.
        restarts: How often a program is loaded again after a time-out, for its remaining tests.

    Attributes:
        tests: The source of each test.
    """

    def __init__(
        self,
        tests: str | Sequence[str],
        *,
        program: Callable[[S], MaybeAwaitable[str]] = state_as_text,
        sandbox: Sandbox | None = None,
        restarts: int = 0,
    ) -> None:
        require_type(str | list | tuple, "Python source, or a list of sources", tests=tests)
        require_type(Sandbox | None, "a Sandbox, such as DefaultSandbox()", sandbox=sandbox)
        require_functions(program=program)
        require_counts(least=0, restarts=restarts)
        sources = [tests] if isinstance(tests, str) else tests
        self.tests = [test for source in sources for test in _split(source)]
        if not self.tests:
            raise InputError("the tests check nothing: they have no assert and call nothing")
        self._program = Callback(program, light=True)
        self._sandbox = sandbox or DefaultSandbox()
        self._restarts = restarts
        settings = json.dumps([self.tests, repr(self._sandbox), restarts])
        self._digest = hashlib.sha256(settings.encode()).hexdigest()

    async def __call__(self, states: Sequence[S], ctx: Context) -> list[Score]:
        """Test all `states` at once. A program that could not be tested gets no score."""
        return [_score(each) for each in await self.reports(await self._program.map(states), ctx)]

    async def passes(self, state: S) -> bool:
        """Tell whether a state passes every test, for a task's `verify`. Nothing is cached."""
        [report] = await self._sandbox.test([await self._program(state)], self.tests)
        return all(report.passed)

    async def reports(self, programs: Sequence[str], ctx: Context) -> list[ProgramReport]:
        """Test programs. Each runs once in a search, and its report is cached for a rerun."""
        known: dict[str, ProgramReport] = ctx.memo.setdefault(("tests", self._digest), {})
        new = [program for program in dict.fromkeys(programs) if program not in known]
        fresh: dict[str, ProgramReport] = {}
        running = anyio.Lock(fast_acquire=True)

        async def run(program: str) -> ProgramReport:
            async with running:  # the first miss runs them all, in one start of the sandbox
                if not fresh:
                    reports = await self._sandbox.test(new, self.tests, restarts=self._restarts)
                    fresh.update(zip(new, reports, strict=True))
            return fresh[program]

        async def recall(program: str) -> None:
            key = ["tests", self._digest, program]
            stored: Sequence[Any] = await ctx.remember(key, partial(run, program))
            report = ProgramReport(tuple(stored[0]), tuple(stored[1]), stored[2], tuple(stored[3]))
            # Since then bubblewrap may have been installed, or the machine may have calmed down.
            known[program] = await run(program) if report.untested else report

        await ctx.gather(recall, new)
        for program in programs:
            if cause := known[program].untested:
                ctx.note(f"A program could not be tested, as {cause}.")
        return [known[program] for program in programs]


def _score(report: ProgramReport) -> Score:
    if report.untested:
        return Score(None, (f"not tested: {report.untested}", *report.failures))
    passed, total = sum(report.passed), len(report.passed)
    return Score(passed / total, (f"passes {passed} of {total} tests", *report.failures))


def _split(source: str) -> list[str]:
    """Make a test of each statement that checks something, with the set-up that comes before it."""
    require_type(str, "Python source", tests=source)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(textwrap.dedent(source))
    except SyntaxError as error:
        raise InputError(f"the tests are not Python: {error.msg} (line {error.lineno})") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"the tests cannot be parsed: {error}") from None
    _require_standard_library(tree)
    tests, setup = list[str](), ""
    for statement in tree.body:
        text = ast.unparse(statement)
        match statement:
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case ast.Expr() | ast.If() if "unittest.main(" in text:
                pass  # the cases are run one by one below, and `exit=False` would hide a failure
            case _ if isinstance(statement, _SETUP):
                setup += f"{text}\n"
            case _:
                tests.append(setup + text)
                setup = ""
    for call in _missing_calls(tree):
        tests.append(setup + call)
        setup = ""
    if setup and tests:  # it may raise too
        tests[-1] += f"\n{setup.rstrip()}"
    elif any(isinstance(each, ast.Assign) and type(each.value) is ast.Call for each in tree.body):
        tests = tests or [setup.rstrip()]
    return tests


def _missing_calls(tree: ast.Module) -> Iterator[str]:
    """Call the tests that are only defined. Left alone, they would pass any program."""
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for node in tree.body:
        match node:
            case ast.ClassDef(name) if any("TestCase" in ast.unparse(base) for base in node.bases):
                loader = "import unittest\nunittest.defaultTestLoader"
                yield f"{loader}.loadTestsFromTestCase({name}).debug()"
            case ast.ClassDef(name) if name.startswith("Test") and name not in used:
                methods = (each.name for each in node.body if isinstance(each, ast.FunctionDef))
                yield from (f"{name}().{each}()" for each in methods if each.startswith("test"))
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) if name not in used:
                if name.startswith("test") or any(type(n) is ast.Assert for n in ast.walk(node)):
                    needs_arguments = len(node.args.args) > len(node.args.defaults)
                    if needs_arguments or isinstance(node, ast.AsyncFunctionDef):
                        raise InputError(f"the tests define {name} and never call it; add a call")
                    yield f"{name}()"


def _require_standard_library(tree: ast.Module) -> None:
    for node in tree.body:
        match node:
            case ast.Import([ast.alias(name), *_]) | ast.ImportFrom(str(name)):
                if name.partition(".")[0] not in sys.stdlib_module_names:
                    raise InputError(
                        f"the tests import {name}, but the sandbox has only the standard library; "
                        "the program's own names need no import"
                    )
