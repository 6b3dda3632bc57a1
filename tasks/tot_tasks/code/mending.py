"""Fixing files of a project: `optimize_task`, with the project's tests as its metric."""

import dataclasses
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from tot import Budget, Context, InputError, Node, Task, Thought, optimize_task
from tot.parsing import read_code
from tot.sandbox import ProgramReport, Workspace, run_pytest
from tot_tasks.code.source import defined_names, tree_of
from tot_tasks.code.task import require_count
from tot_tasks.optimize.sources import Sources, name_in

StrPath = str | os.PathLike[str]

_GOAL = "{goal}\n\nThe file is {name}, and its tests must pass. Change only what you have to."
_GOAL_OF_SEVERAL = "{goal}\n\nThe files are {name}. Make the tests pass; change only what you must."
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py")
_TESTS = re.compile(r"^(?:(?:#|@|import ).*\n+){0,5}(?:def test_|class Test[A-Z(:])", re.MULTILINE)
_PASS_ALREADY = "The tests pass already, so nothing was changed. Add a test that shows the fault."
_OVER_LIMIT = "The command went over its limit"
_UNSTEADY = "A version passed the tests once and then failed them, so it is not verified."


def mend_task(
    goal: str,
    start: StrPath | Sequence[StrPath],
    tests: StrPath | Sequence[StrPath] = (),
    *,
    context: StrPath | Sequence[StrPath] = (),
    samples: int = 10,
    workspace: Workspace | None = None,
    test_seconds: float = 5.0,
    run_id: str | None = None,
) -> Task[Any, str]:
    """Change files of a project until the project's tests pass. Your files stay as they are.

    `result.output` is one diff, against the folder as it was when this was called. `result.answer`
    is the new text: of several files, as `tot.optimize.split_files` takes it. They are given only
    if the tests passed, by the rule of `run_pytest`, and then passed again in a new copy. Otherwise
    `result.state` is the version that passed most, and `result.value` the share that it passed.

    Args:
        goal: What to change. The model sees this, the files and the first three failures. A
            version fails if it removes a public function or class that the goal does not name.
        start: The file, or a list of files. If one has lines marked `EDIT-START` and `EDIT-END`,
            only what is between them may change in it.
        tests: Files, folders or test ids, as pytest takes them. By default, all that it finds.
        context: Files, folders or globs for the model to read; at most 200,000 characters.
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
    sources = project.sources
    [first, *others] = sources.originals
    request = (_GOAL_OF_SEVERAL if others else _GOAL).format(
        goal=goal.strip(), name=", ".join(sources.originals)
    )
    patterns = [str(each) for each in _as_paths("context", context)]
    names = [] if others or not first.endswith(".py") else _names_in(sources.text)
    task = optimize_task(
        sources.with_context(request, project.workspace, patterns),
        partial(project.measure, goal),
        start=sources.text,
        target=1,
        run_id=run_id,
        timeout=None,  # the workspace has a clock that stops while a run waits its turn
        read=partial(_read_file, sources.text, names[-1]) if names else None,
    )
    # The first reply is often right, so no more are bought at once; a small model's cost little.
    return task.replace(
        strategy=dataclasses.replace(cast(Any, task.strategy), b=1, drafts=False),
        budget=Budget(calls=samples, evaluations=1 + samples),
        verify=project.verify,
        choose=partial(_smallest_passing, sources),
        to_output=lambda path: sources.diff(path[-1].state).decode(errors="replace"),
        title=goal.strip().split("\n")[0],
        notes=project.workspace.left_out,
    )


class Project:
    """Files of a folder, and the tests that judge them. `mend_task` describes the settings."""

    def __init__(
        self, workspace: Workspace, start: object, tests: object, test_seconds: float
    ) -> None:
        if not isinstance(workspace, Workspace) or workspace.folder is None:
            raise InputError(f"workspace must be a Workspace with a folder, not {workspace!r:.60}")
        if not isinstance(test_seconds, int | float) or not 0 < test_seconds < 1e9:
            raise InputError(f"test_seconds must be a number above 0, not {test_seconds!r:.60}")
        self._folder, self._seconds = workspace.folder, test_seconds
        self.sources = Sources(self._folder, _as_paths("start", start))
        for name in self.sources.originals:
            if _TEST_FILE.fullmatch(Path(name).name):
                raise InputError(f"{name} is one of the tests; start from the file that they test")
        self._tests = [self._find(each) for each in _as_paths("tests", tests)]
        self.workspace = workspace.snapshot()

    def _find(self, test: Path) -> str:
        path, *inner = str(test).partition("::")
        name = name_in(self._folder, Path(path))
        if not (self._folder / name).exists():
            raise InputError(f"there are no tests at {path}; give a file or a folder")
        return "".join([name, *inner])

    async def test(self, text: str) -> ProgramReport:
        """Run the tests, with `text` in place of the files."""
        files = self.sources.encode(text)
        return await run_pytest(
            self.workspace, self._tests, list(files), files, seconds=self._seconds
        )

    async def measure(self, goal: str, text: str) -> tuple[float | None, str]:
        """Return the share of tests passed. Raise for what may not recur, so it is not stored."""
        if lost := sorted(self._lost_names(text) - set(re.findall(r"\w+", goal))):
            return None, f"It no longer defines {', '.join(lost)}, which other code may use."
        report = await self.test(text)
        if report.untested:
            raise RuntimeError("\n".join([report.untested, *self.workspace.left_out]))
        if text != self.sources.text and "".join(report.failures).startswith(_OVER_LIMIT):
            raise RuntimeError(report.failures[0])
        passed, total = sum(report.passed), len(report.passed)
        summary = f"It passes {passed} of {total} tests."
        return passed / total, "\n\n".join([summary, *report.failures])

    def _lost_names(self, text: str) -> set[str]:
        names = [set[str](), set[str]()]
        for found, version in zip(names, (self.sources.text, text), strict=True):
            for name, source in self.sources.texts(version).items():
                if name.endswith(".py"):
                    if (tree := tree_of(source)) is None:
                        return set()  # pytest will say what is wrong
                    found.update(defined_names(tree))
        lost = (name for name in names[0] - names[1] if not name.startswith("_"))
        # An import or an assignment keeps a name too.
        return {
            name for name in lost if not re.search(rf"(?m)^{name} *=|import .*\b{name}\b", text)
        }

    async def verify(self, text: str, ctx: Context) -> bool:
        """Run the tests again, since their pass may have been luck, or come from the cache."""
        if not all((await self.test(text)).passed):
            ctx.note(_UNSTEADY)
            return False
        if text == self.sources.text:
            ctx.note(_PASS_ALREADY)
        return True


def _as_paths(name: str, paths: object) -> list[Path]:
    listed: Sequence[Any] = paths if isinstance(paths, list | tuple) else [paths]
    for path in listed:
        if not isinstance(path, str | os.PathLike) or re.search(r"[\0\n]", str(path)):
            raise InputError(f"{name} must be a path, not {path!r:.60}")
    return [Path(path) for path in listed]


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


def _smallest_passing(
    sources: Sources, nodes: Sequence[Node[str]]
) -> Sequence[Thought[str]] | None:
    """A version that fails a test is no answer."""
    passing = (node for node in nodes if node.score == 1)
    best = min(passing, key=lambda node: len(sources.diff(node.state)), default=None)
    return None if best is None else best.path or [best.thought]
