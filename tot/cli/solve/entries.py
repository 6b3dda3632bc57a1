"""From what the user typed to tasks that are ready to run. Nothing here calls a model."""

import argparse
import os
import sys
import tempfile
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tot.base.errors import InputError, ModelError
from tot.base.outputs import check_destination
from tot.cli.columns import read_file, refuse_column_options
from tot.cli.console import Status, tell
from tot.engine.cap import CapReached
from tot.engine.task import Task
from tot.problems.domain import Domain, Problem
from tot.reading.limits import MAX_BYTES, require_at_most
from tot.result import Result


@dataclass
class Entry:
    """One problem, and what has become of it.

    Attributes:
        problem: None for a row that could not be read.
        task: None if the problem could not be made a task.
        save: Where its run is to be saved.
        result: What the search found; with `error`, what it had found until then.
        error: Why it did not run, or did not finish.
    """

    problem: Problem | None = None
    task: Task[Any] | None = None
    save: Path | None = None
    result: Result | None = None
    error: Exception | None = None

    @property
    def has_ended(self) -> bool:
        """Whether there is anything to report."""
        return self.result is not None or self.error is not None

    @property
    def status(self) -> Status:
        """The exit status, were this the only problem."""
        if isinstance(self.error, CapReached):
            return Status.NO_ANSWER
        if self.error is not None:
            return Status.BAD_INPUT if isinstance(self.error, InputError) else Status.FAILED
        answered = self.result is not None and self.result.answer is not None
        return Status.ANSWERED if answered else Status.NO_ANSWER

    @property
    def cause(self) -> str | None:
        """The error in words. A fault in a task's own code comes with its traceback."""
        if self.error is None:
            return None
        if isinstance(self.error, InputError | ModelError):
            return str(self.error)
        frames = traceback.extract_tb(self.error.__traceback__)
        engine = str(Path(__file__).parents[2]) + os.sep
        own = [frame for frame in frames if not frame.filename.startswith(engine)] or frames
        trace = "".join(traceback.format_list(own)).rstrip()
        return f"the task raised {type(self.error).__name__}: {self.error}\n{trace}"


def read_input(args: argparse.Namespace, domain: Domain) -> list[Entry]:
    """Make a task of the typed problem, or of each one in the file."""
    if args.file is None:
        refuse_column_options(args)
        return [_entry(domain, domain.parse(" ".join(args.input)))]
    if args.input:
        raise InputError("give either a problem or --file, not both")
    if args.file == "-":
        found, notes = _read_stdin(args, domain)
    else:
        found, notes = read_file(args, domain, Path(args.file))
    entries = [
        Entry(error=each) if isinstance(each, InputError) else _entry(domain, each)
        for each in found
    ]
    if not entries:
        raise InputError(f"{args.file} holds no problems")
    for note in notes:
        tell(f"Note: {note}")
    return entries


def plan_saves(entries: Sequence[Entry], path: Path, inputs: Sequence[Path]) -> None:
    """Give each entry its file, numbered if there are several, or raise `InputError`."""
    is_numbered = len(entries) > 1 and not path.is_dir()
    for place, entry in enumerate(entries, 1):
        number = f"{place:0{len(str(len(entries)))}}"
        entry.save = path.with_stem(f"{path.stem}-{number}") if is_numbered else path
        check_destination(entry.save, inputs)


def _read_stdin(
    args: argparse.Namespace, domain: Domain
) -> tuple[Iterable[Problem | InputError], list[str]]:
    """Give the domain a real file, which it may read more than once."""
    data = sys.stdin.buffer.read(MAX_BYTES + 1)
    require_at_most(MAX_BYTES, len(data), "bytes", "stdin")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stdin")
        path.write_bytes(data)

        def renamed(text: object) -> str:
            return str(text).replace(str(path), "stdin")

        try:
            found, notes = read_file(args, domain, path)
            found = [InputError(renamed(x)) if isinstance(x, InputError) else x for x in found]
        except InputError as error:
            raise InputError(renamed(error)) from None
        return found, list(map(renamed, notes))


def _entry(domain: Domain, problem: Problem) -> Entry:
    try:
        return Entry(problem, domain.task(problem.input))
    except Exception as error:  # one bad problem loses no other
        return Entry(problem, error=error)
