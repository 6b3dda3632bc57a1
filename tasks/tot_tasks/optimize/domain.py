"""`tot solve optimize`: the metric is a command, which runs in a copy of the user's folder."""

import json
import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import FiniteFloat, PositiveInt

from tot import InputError, Problem, Result, Task, optimize_task
from tot.reading import read_text
from tot.sandbox import Workspace
from tot_tasks.optimize.files import FolderDomain, name_in

_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d+(?:,\d{3})*\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class OptimizeDomain(FolderDomain):
    """Improve a file against the number that a command prints. INPUT is the goal, in words.

    Your files are never changed: the result is a new file and a diff.
    """

    start: Path
    """The file to improve. Lines marked EDIT-START and EDIT-END limit what may change."""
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
    workers: PositiveInt | None = None
    """The most runs at once (default: one for each core). Give 1 for a precise timing."""

    def parse(self, text: str) -> Problem:
        """Name the problem after all that decides a value, so that none is reused wrongly."""
        if not text.strip():
            raise InputError("no goal was given")
        return Problem({"goal": text.strip(), "files": self._digest()})

    def task(self, input: Any) -> Task[Any]:
        """Pose one goal."""
        name = name_in(self.folder, self.start)
        limits = self.run_seconds, self.run_megabytes, self.sandbox
        return optimize_task(
            input["goal"],
            partial(_measure, self._workspace(), self.run, name),
            start=read_text(self.folder.expanduser() / name),
            minimize=self.minimize,
            target=self.target,
            partial=self.partial,
            run_id=json.dumps([self.run, name, input["files"], *limits]),
            models=self.writers,
            timeout=None,  # the workspace has a clock that stops while a run waits its turn
            workers=self.workers or os.cpu_count(),
        )

    def deliver(self, problem: Problem, result: Result) -> Mapping[str, str]:
        """Write the best text and its diff."""
        return {} if result.answer is None else self._write(problem, result.answer)


async def _measure(
    workspace: Workspace, command: str, name: str, text: str
) -> tuple[float | None, str]:
    ran = await workspace.run(command, {name: text})
    printed, errors = (_COLOUR.sub("", each).strip() for each in (ran.stdout, ran.stderr))
    earlier, _, last = printed.rpartition("\n")
    if ran.status:
        fault = ran.limit or f"The command ended with status {ran.status}."
    elif len(numbers := _NUMBER.findall(last)) == 1:
        return float(numbers[0].replace(",", "")), f"{earlier}\n{errors}"
    else:
        fault = "The last line of the command's output must hold one number."
    return None, "\n".join(filter(None, [fault, printed, errors]))
