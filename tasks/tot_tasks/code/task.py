"""Writing a program as a Task."""

import textwrap
from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from tot import BFS, Approach, Direct, InputError, Model, RunTests, Task
from tot.sandbox import DefaultSandbox, Sandbox, Workspace
from tot_tasks.code import agreement, repairing
from tot_tasks.code.attempt import Solution, draw
from tot_tasks.code.examples import example_tests
from tot_tasks.code.reading import read_program
from tot_tasks.code.source import normal_form
from tot_tasks.code.spec import read_spec
from tot_tasks.code.writing import MAX_TOKENS, ProgramWriter

_REPAIRS = 2
_MOST = 1_000
_NO_TESTS = (
    "There was no test or example to run, so the answer is not verified. It is the program "
    "that agrees best with the other samples."
)


class Code(Task[Solution]):
    """Write a Python program. The answer is its source.

    With tests, the search samples programs, repairs those that fail, and stops at the first that
    passes. With none, the model writes some, and agreement among the programs decides. To change
    a file of a project, use `mend_task`.

    Args:
        spec: What to write: words, or a function's signature and docstring. At most 200,000
            characters.
        tests: Plain asserts, or any file of tests for pytest or unittest, as source or a list of
            sources; see `RunTests`. The model is shown the first 4,000 characters.
        examples: Whether the examples in `spec` count as tests: doctests, and lines such as
            `f(2) == 4`, `f(2) -> 4` or `f(2) returns 4` with literal values. `f(2) = 4` is not
            read, as it may be a mathematical definition.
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
        sandbox: Sandbox | Workspace | None = None,
    ) -> None:
        require_count("samples", samples, least=1)
        require_count("repairs", repairs or 0, least=0)
        if not isinstance(sandbox, Sandbox | Workspace | None):
            raise InputError(f"sandbox must be a Sandbox or a Workspace, not {sandbox!r:.60}")
        given = _as_source(tests)
        problem = read_spec(spec, given)
        found = example_tests(problem) if examples else []
        run = self._run = (
            RunTests[Solution]([*found, given], program=attrgetter("program"), sandbox=sandbox)
            if found or given
            else None
        )
        self.tests = found + (RunTests(given, sandbox=sandbox).tests if given else [])
        writer = ProgramWriter(problem, given, run.packages if run else ())
        self._repairs = repairs
        search: dict[str, Any]
        if run:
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
            }
        else:
            search = {
                "depth": 1,
                "generator": agreement.SampleAndCompare(
                    writer, sandbox if isinstance(sandbox, Sandbox) else DefaultSandbox(), samples
                ),
                "evaluator": agreement.agreement_scores,
                "choose": partial(agreement.most_agreed, samples=samples),
                "strategy": BFS(b=1),
                "notes": (_NO_TESTS,),
            }

        async def check(program: str) -> bool:
            return run is not None and await run.passes(Solution(program))

        super().__init__(
            root=Solution(),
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

    def variant(self, method: Approach, model: Model) -> Task[Any]:
        """Suit the model. A `verify` that the caller replaced checks only programs that pass."""
        task = self
        is_ours = self._run is None or isinstance(self.verify, repairing.PassesTests)
        if method.is_baseline:
            notes = [note for note in self.notes if note != _NO_TESTS]
            if not is_ours:
                notes.append("A baseline does not use the replaced verify.")
            return method.apply(self.replace(notes=notes))
        if self._run is not None and not is_ours:
            task = task.replace(verify=repairing.PassesTests(self._run, also=task.verify))
        is_usual = isinstance(task.generator, repairing.SampleAndRepair) and self._repairs is None
        if model.small and is_usual and task.depth == 1 + _REPAIRS:
            # A small model seldom repairs its own program, so its tokens go to new samples.
            task = task.replace(depth=1)
        return method.apply(task)


def require_count(name: str, count: object, *, least: int) -> None:
    """Refuse what is not a whole number in range."""
    if not isinstance(count, int) or not least <= count <= _MOST:
        raise InputError(
            f"{name} must be a whole number from {least} to {_MOST:,}, not {count!r:.60}"
        )


def _as_source(tests: object) -> str:
    sources = tests if isinstance(tests, list | tuple) else [] if tests is None else [tests]
    if not all(isinstance(source, str) for source in sources):
        raise InputError(f"tests must be Python source, or a list of sources, not {tests!r:.60}")
    return "\n".join(textwrap.dedent(str(source)) for source in sources).strip()
