"""Writing a program as a Task."""

import textwrap
from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from tot import BFS, Direct, InputError, Model, RunTests, Task
from tot.sandbox import DefaultSandbox, Sandbox
from tot_tasks.code import agreement, repairing
from tot_tasks.code.attempt import Attempt, draw
from tot_tasks.code.examples import example_tests
from tot_tasks.code.source import normal_form
from tot_tasks.code.spec import read_program, read_spec
from tot_tasks.code.writing import MAX_TOKENS, Writer

_REPAIRS = 2
_MOST = 1_000
_NO_TESTS = (
    "There was no test or example to run, so the answer is not verified. It is the program "
    "that agrees best with the other samples."
)


class Code(Task[Attempt]):
    """Write a Python program. The answer is its source.

    With tests, the search samples programs, repairs those that fail, and stops at the first that
    passes. With none, the model writes some, and agreement among the programs decides.

    Args:
        spec: What to write: words, or a function's signature and docstring.
        tests: Python source that raises on failure, or a list of such sources; see `RunTests`.
        examples: Whether the examples in `spec` count as tests.
        samples: The most programs to sample, besides repairs.
        repairs: How many times in a row a failing program goes back to the model. By default
            twice, and for a small model never.
        sandbox: Where programs run, and with what limits.

    Attributes:
        tests: The source of each test, the examples first.
    """

    def __init__(
        self,
        spec: str,
        tests: str | Sequence[str] | None = None,
        *,
        examples: bool = True,
        samples: int = 10,
        repairs: int | None = None,
        sandbox: Sandbox | None = None,
    ) -> None:
        _require_count("samples", samples, least=1)
        _require_count("repairs", repairs or 0, least=0)
        if not isinstance(sandbox, Sandbox | None):
            raise InputError(f"sandbox must be a Sandbox object, not {sandbox!r:.60}")
        given = _as_source(tests)
        writer = Writer(read_spec(spec, given), given)
        found = example_tests(writer.spec) if examples else []
        self.tests = found + (RunTests(given).tests if given else [])
        search: dict[str, Any]
        self._run: RunTests[Attempt] | None = None
        if self.tests:
            sources = [*found, given]
            run = self._run = RunTests(sources, program=attrgetter("program"), sandbox=sandbox)
            search = {
                "depth": 1 + (_REPAIRS if repairs is None else repairs),
                "generator": repairing.SampleAndRepair(writer, samples),
                "evaluator": run,
                "is_final": attrgetter("program"),  # every program is an answer, if it passes
                "verify": repairing.PassesTests(run),
                "repair": True,
                "key": lambda attempt: normal_form(attempt.program),
                "choose": repairing.closest,
                "answer": repairing.unless_wrong,
                "strategy": BFS(b=1, widen=True),
                # A small model seldom repairs its own program, so its tokens go to new samples.
                "small_preset": {"depth": 1} if repairs is None else {},
            }
        else:
            search = {
                "depth": 1,
                "generator": agreement.SampleAndCompare(
                    writer, sandbox or DefaultSandbox(), samples
                ),
                "evaluator": agreement.agreement_scores,
                "choose": agreement.most_agreed,
                "strategy": BFS(b=1),
                "notes": (_NO_TESTS,),
            }

        async def check(program: str) -> bool:
            return await run.passes(Attempt(program))

        super().__init__(
            root=Attempt(),
            draw=draw,
            direct=Direct(
                question=writer.question,
                read=partial(read_program, spec=writer.spec),
                check=check if self.tests else None,
                max_tokens=MAX_TOKENS,
                key=normal_form,
            ),
            title=f"Write {writer.spec.name}" if writer.spec.tree else spec.strip().split("\n")[0],
            **search,
        )

    def for_model(self, model: Model) -> Task[Attempt]:
        """Suit the model. A `verify` that the caller replaced checks only programs that pass."""
        task = super().for_model(model)
        if self._run is None or isinstance(task.verify, repairing.PassesTests):
            return task
        return task.replace(verify=repairing.PassesTests(self._run, also=task.verify))


def _require_count(name: str, count: object, *, least: int) -> None:
    if not isinstance(count, int) or not least <= count <= _MOST:
        raise InputError(
            f"{name} must be a whole number from {least} to {_MOST:,}, not {count!r:.60}"
        )


def _as_source(tests: object) -> str:
    sources = tests if isinstance(tests, list | tuple) else [] if tests is None else [tests]
    if not all(isinstance(source, str) for source in sources):
        raise InputError(f"tests must be Python source, or a list of sources, not {tests!r:.60}")
    return "\n".join(textwrap.dedent(str(source)) for source in sources).strip()
