"""`tot solve optimize`: the metric is a command, which runs in a copy of the user's folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import FiniteFloat, PositiveInt

from tot import InputError, Problem, Result, Task, optimize_task
from tot_tasks.optimize.command import CommandMetric
from tot_tasks.optimize.folder import FolderDomain


class OptimizeDomain(FolderDomain):
    """Improve files against the number that a command prints. INPUT is the goal, in words.

    Your files are never changed: the result is new files and a diff.
    """

    start: tuple[Path, ...]
    """A file to improve; repeatable. Lines marked EDIT-START and EDIT-END limit what may change."""
    run: str
    """A shell command that prints the metric on its last line. Its other output is feedback."""
    minimize: bool = False
    """Lower is better."""
    target: FiniteFloat | None = None
    """Stop at a value that is at least this good."""
    partial: bool = False
    """The command can score an unfinished file, so the search may grow one step by step."""
    writers: tuple[str, ...] = ()
    """Models to choose among, in place of --model."""
    workers: PositiveInt = 1
    """The most runs at once. More are quicker, but disturb a timing."""

    def parse(self, text: str) -> Problem:
        """Name the problem after all that decides a value, so that none is reused wrongly."""
        if not text.strip():
            raise InputError("no goal was given")
        files = self._digest(self._workspace())
        return self._checked(Problem({"goal": text.strip(), "files": files}))

    def task(self, input: Any) -> Task[Any]:
        """Build the search for one goal."""
        workspace, sources = self._workspace(), self._read_sources(input)
        limits = self.run_seconds, self.run_megabytes, self.sandbox
        run_id = json.dumps([self.run, *sources.originals, self._digest(workspace), *limits])
        task = optimize_task(
            sources.with_context(input["goal"], workspace, list(map(str, self.context))),
            CommandMetric(workspace, self.run, sources, run_id),
            start=sources.text,
            minimize=self.minimize,
            target=self.target,
            partial=self.partial,
            run_id=run_id,
            models=self.writers,
            timeout=None,  # the workspace has a clock that stops while a run waits its turn
            workers=self.workers,
        )
        return task.replace(title=" ".join(input["goal"].split()))

    def deliver(self, problem: Problem, result: Result) -> Mapping[str, str]:
        """Write the best files and their diff."""
        return {} if result.answer is None else self._write(problem, result.answer)
