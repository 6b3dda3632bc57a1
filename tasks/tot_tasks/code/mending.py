"""Mending one file of a project: `optimize_task`, with the project's tests as its metric."""

import dataclasses
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from tot import Budget, Context, InputError, Node, Task, Thought, optimize_task
from tot.parsing import read_code
from tot.reading import read_text
from tot.sandbox import ProgramReport, Workspace, run_pytest
from tot_tasks.code.source import defined_names, tree_of
from tot_tasks.code.task import require_count
from tot_tasks.optimize.files import changes, name_in

StrPath = str | os.PathLike[str]

_GOAL = "{goal}\n\nThe file is {name}, and its tests must pass. Change only what you have to."
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py")
_TESTS = re.compile(r"^(?:(?:#|@|import ).*\n+){0,5}(?:def test_|class Test[A-Z(:])", re.MULTILINE)
_PASS_ALREADY = "The tests pass already, so nothing was changed. Add a test that shows the fault."
_UNSTEADY = "A version passed the tests once and then failed them, so it is not verified."


def mend_task(
    goal: str,
    start: StrPath,
    tests: StrPath | Sequence[StrPath] = (),
    *,
    samples: int = 10,
    workspace: Workspace | None = None,
    test_seconds: float = 5.0,
    run_id: str | None = None,
) -> Task[Any, str]:
    """Change one file of a project until the project's tests pass. Your files stay as they are.

    `result.answer` is the file's new text, and `result.output` its diff. They are given only if
    the tests passed, by the rule of `run_pytest`, and then passed again in a new copy. Otherwise
    `result.state` is the version that passed most, and `result.value` the share that it passed.

    Args:
        goal: What to change. The model sees this, the file and its first three failures.
        start: The file. If it has lines marked `EDIT-START` and `EDIT-END`, only what is between
            them may change.
        tests: Files, folders or test ids, as pytest takes them. By default, all that it finds.
        samples: The most versions to try, unless you give the search a budget of your own.
        workspace: The project's folder and the limits of one run; by default `Workspace(".")`.
        test_seconds: The CPU time that one test may take.
        run_id: Store test results under this name for a rerun, as `optimize_task` does.
    """
    if not isinstance(goal, str) or not goal.strip():
        raise InputError(f"goal must say what to change, not {goal!r:.60}")
    require_count("samples", samples, least=1)
    project = Project(
        Workspace(".") if workspace is None else workspace, start, tests, test_seconds
    )

    async def metric(text: str) -> tuple[float | None, str]:
        report = await project.test(text)
        if report.untested:
            return None, report.untested
        passed, total = sum(report.passed), len(report.passed)
        return passed / total, "\n\n".join(
            [f"It passes {passed} of {total} tests.", *report.failures]
        )

    task = optimize_task(
        _GOAL.format(goal=goal.strip(), name=project.name),
        metric,
        start=project.text,
        target=1,
        run_id=run_id,
        timeout=None,  # the workspace has a clock that stops while a run waits its turn
        read=partial(_read_file, project.text, project.names[-1]) if project.names else None,
    )
    # The first reply is often right, so no more are bought at once; a small model's cost little.
    return task.replace(
        strategy=dataclasses.replace(cast(Any, task.strategy), b=1, drafts=False),
        budget=Budget(calls=samples, evaluations=1 + samples),
        verify=project.verify,
        choose=_passing,
        to_output=lambda path: changes(project.folder, project.name, path[-1].state),
        title=goal.strip().split("\n")[0],
    )


class Project:
    """One file of a folder, and the tests that judge it. `mend_task` describes the settings."""

    def __init__(
        self, workspace: Workspace, start: StrPath, tests: object, test_seconds: float
    ) -> None:
        if not isinstance(workspace, Workspace) or workspace.folder is None:
            raise InputError(f"workspace must be a Workspace with a folder, not {workspace!r:.60}")
        if not isinstance(test_seconds, int | float) or not 0 < test_seconds < 1e9:
            raise InputError(f"test_seconds must be a number above 0, not {test_seconds!r:.60}")
        self.folder, self._workspace, self._seconds = workspace.folder, workspace, test_seconds
        self.name = name_in(self.folder, _as_path("start", start))
        if _TEST_FILE.fullmatch(Path(self.name).name):
            raise InputError(f"{self.name} is one of the tests; start from the file that they test")
        self.text = read_text(self.folder / self.name)
        self.names = _names_in(self.text) if self.name.endswith(".py") else []
        listed = tests if isinstance(tests, list | tuple) else [tests]
        self._tests = [self._find(_as_path("tests", each)) for each in listed]

    def _find(self, test: Path) -> str:
        path, *inner = str(test).partition("::")
        name = name_in(self.folder, Path(path))
        if not (self.folder / name).exists():
            raise InputError(f"there are no tests at {path}; give a file or a folder")
        return "".join([name, *inner])

    async def test(self, text: str) -> ProgramReport:
        """Run the tests, with `text` in place of the file."""
        files = {self.name: text}
        return await run_pytest(
            self._workspace, self._tests, self.name, files, seconds=self._seconds
        )

    async def verify(self, text: str, ctx: Context) -> bool:
        """Run the tests again, since their pass may have been luck, or come from the cache."""
        if not all((await self.test(text)).passed):
            ctx.note(_UNSTEADY)
            return False
        if text == self.text:
            ctx.note(_PASS_ALREADY)
        if lost := sorted(set(self.names) - set(_names_in(text))):
            ctx.note(f"The tests pass, but {self.name} no longer defines {', '.join(lost)}.")
        return True


def _as_path(name: str, path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or re.search(r"[\0\n]", str(path)):
        raise InputError(f"{name} must be a path, not {path!r:.60}")
    return Path(path)


def _names_in(text: str) -> list[str]:
    return defined_names(tree) if (tree := tree_of(text)) else []


def _read_file(old: str, name: str, reply: str) -> str | None:
    """Take the block that defines `name`, and not a quoted line or an example that is longer."""
    code = read_code(reply, name)
    # A small model often goes on to write tests, which may not even load.
    defined = re.search(rf"^(?:async def|def|class) {name}\b", code, re.MULTILINE)
    if defined and not _TESTS.search(old) and (tests := _TESTS.search(code, defined.end())):
        code = code[: tests.start()]
    return code if name in _names_in(code) else None


def _passing(nodes: Sequence[Node[str]]) -> Sequence[Thought[str]] | None:
    """A version that fails a test is no answer."""
    return next((node.path or [node.thought] for node in nodes if node.score == 1), None)
