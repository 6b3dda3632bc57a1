"""From what the user typed to tasks that are ready to run. Nothing here calls a model."""

import argparse
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from tot.base.errors import InputError, ModelError
from tot.base.outputs import check_destination
from tot.cli.columns import read_file, reader_of, refuse_column_options
from tot.cli.console import Status, tell
from tot.cli.solve.rows import read_filled
from tot.engine.cap import CapReached
from tot.engine.task import Task
from tot.problems.domain import Domain, Problem, read_entries
from tot.reading import Record
from tot.reading.limits import MAX_BYTES, require_at_most
from tot.result import Result


@dataclass
class ProblemEntry:
    """One problem, and what has become of it.

    Attributes:
        problem: None for a row that could not be read.
        task: None if the problem could not be made a task.
        row: What its file says of it.
        save: Where its run is to be saved.
        result: What the search found; with `error`, what it had found until then.
        error: Why it did not run, or did not finish.
        answer_cells: What `--csv` adds to the row; nothing unless the search finished.
    """

    problem: Problem | None = None
    task: Task[Any] | None = None
    row: Record | None = None
    save: Path | None = None
    result: Result | None = None
    error: Exception | None = None
    answer_cells: Sequence[tuple[str, Any]] = ()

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


def read_input(args: argparse.Namespace, domain: Domain) -> list[ProblemEntry]:
    """Make a task of the typed problem, or of each one in the file."""
    if args.file is None or args.input:
        refuse_column_options(args)
    if args.file is None:
        return [_entry(domain, domain.parse(" ".join(args.input)))]
    read = partial(_read_entries, args, domain)
    entries, notes = _read_stdin(read) if args.file == "-" else read(Path(args.file).expanduser())
    if not entries:
        raise InputError(f"{args.file} holds no problems")
    for note in notes:
        tell(f"Note: {note}")
    return entries


def plan_saves(entries: Sequence[ProblemEntry], path: Path, inputs: Sequence[Path]) -> None:
    """Give each entry its file, numbered if there are several, or raise `InputError`."""
    is_numbered = len(entries) > 1 and not path.is_dir()
    for place, entry in enumerate(entries, 1):
        number = f"{place:0{len(str(len(entries)))}}"
        entry.save = path.with_stem(f"{path.stem}-{number}") if is_numbered else path
        check_destination(entry.save, inputs)


def _read_entries(
    args: argparse.Namespace, domain: Domain, path: Path
) -> tuple[list[ProblemEntry], list[str]]:
    if args.input:
        filled = read_filled(" ".join(args.input), domain, path)
        return [_entry(domain, problem, row) for problem, row in filled], []
    problems, notes = read_file(args, domain, path)
    rows: Iterable[Record | InputError] = ()
    if args.csv and type(domain).read is Domain.read:  # another's file need not be made of rows
        rows = read_entries(reader_of(args, domain, path), path, on_doubt=lambda _: None)
    return [_entry(domain, problem, row) for problem, row in zip_longest(problems, rows)], notes


def _read_stdin(
    read: Callable[[Path], tuple[list[ProblemEntry], list[str]]],
) -> tuple[list[ProblemEntry], list[str]]:
    """Give the domain a real file, which it may read more than once."""
    data = sys.stdin.buffer.read(MAX_BYTES + 1)
    require_at_most(MAX_BYTES, len(data), "bytes", "stdin")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stdin")
        path.write_bytes(data)

        def renamed(text: object) -> str:
            return str(text).replace(str(path), "stdin")

        try:
            entries, notes = read(path)
        except InputError as error:
            raise InputError(renamed(error)) from None
    for entry in entries:
        if entry.problem is None:
            entry.error = InputError(renamed(entry.error))
    return entries, list(map(renamed, notes))


def _entry(
    domain: Domain, problem: Problem | InputError, row: Record | InputError | None = None
) -> ProblemEntry:
    row = row if isinstance(row, Record) else None
    if isinstance(problem, InputError):
        return ProblemEntry(row=row, error=problem)
    entry = ProblemEntry(problem, row=row or Record(0, {"id": problem.id, "input": problem.input}))
    try:
        entry.task = domain.task(problem.input)
    except Exception as error:  # one bad problem loses no other
        entry.error = error
    return entry
