"""From what the user typed to tasks that are ready to run. Nothing here calls a model."""

import argparse
import json
import os
import re
import sys
import tempfile
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from tot.base.errors import InputError, ModelError
from tot.base.text import snake_case
from tot.cli.columns import read_file, reader_of, refuse_column_options
from tot.cli.console import Status, tell
from tot.engine.cap import CapReached
from tot.engine.task import Task
from tot.problems.columns import ID_COLUMNS, first_value, is_blank
from tot.problems.domain import Domain, Problem, read_entries
from tot.reading import Record, read_records
from tot.reading.limits import MAX_BYTES, MAX_PROBLEM, require_at_most
from tot.result import Result

# A name has a letter and no quote, so JSON and \frac{1}{2} stay text. {{name}} is a plain {name}.
_NAME = r"(?=[^{}\n]*?[^\W\d])[^{}\"\n]+"
_PLACE = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}")


@dataclass(eq=False)
class ProblemEntry:
    """One problem, and what has become of it.

    Attributes:
        problem: None for a row that could not be read.
        task: None if the problem could not be made a task.
        row: What its file says of it.
        save: Where its run is to be saved.
        result: What the search found; with `error`, what it had found until then.
        error: Why it did not run, or did not finish.
    """

    problem: Problem | None = None
    task: Task[Any] | None = None
    row: Record | None = None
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


def read_input(args: argparse.Namespace, domain: Domain) -> list[ProblemEntry]:
    """Make a task of the typed problem, or of each one in the file."""
    if args.file is None or args.input:
        refuse_column_options(args)
    if args.file is None:
        return [_entry(domain, domain.parse(" ".join(args.input)))]
    if args.file != "-":
        return _read_file(args, domain, Path(args.file).expanduser(), args.file)
    data = sys.stdin.buffer.read(MAX_BYTES + 1)
    require_at_most(MAX_BYTES, len(data), "bytes", "stdin")
    with tempfile.TemporaryDirectory() as folder:  # the domain may read its file more than once
        (path := Path(folder, "stdin")).write_bytes(data)
        return _read_file(args, domain, path, "stdin")


def _read_file(
    args: argparse.Namespace, domain: Domain, path: Path, name: str
) -> list[ProblemEntry]:
    """Messages call the file by its `name`."""

    def renamed(message: object) -> str:
        return str(message).replace(str(path), name)

    try:
        if args.input:
            filled = _read_filled(" ".join(args.input), domain, path)
            entries, notes = [_entry(domain, *each) for each in filled], list[str]()
        else:
            problems, notes = read_file(args, domain, path)
            rows: Iterable[Record | InputError] = ()
            if args.csv and type(domain).read is Domain.read:  # another's file may have no rows
                rows = read_entries(reader_of(args, domain, path), path, on_doubt=lambda _: None)
            entries = [_entry(domain, *each) for each in zip_longest(problems, rows)]
    except InputError as error:
        raise InputError(renamed(error)) from None
    if not entries:
        raise InputError(f"{name} holds no problems")
    for entry in entries:
        if entry.problem is None:
            entry.error = InputError(renamed(entry.error))
    for note in notes:
        tell(f"Note: {renamed(note)}")
    return entries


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


def _read_filled(
    template: str, domain: Domain, path: Path
) -> Iterator[tuple[Problem | InputError, Record | InputError]]:
    """Give the problem that each row makes of `template`, with the row."""
    names = {_key(name): name.strip() for _, name in _PLACE.findall(template) if name}
    if not names:
        raise InputError(
            "give either a problem or --file, not both; "
            'or name the columns that fill it, as in "Topic of: {text}"'
        )
    records = list(read_records(path, columns=names.values()))
    rows = [each.value if isinstance(each, Record) else None for each in records]
    found = dict.fromkeys(name for row in rows if isinstance(row, dict) for name in row)
    if records and (missing := [name for name in names.values() if name not in found]):
        others = f"there are only {', '.join(map(repr, found)):.200}" if found else "it has none"
        raise InputError(
            f"{path} has no column or field called {' or '.join(map(repr, missing))}; "
            f"{others}. For braces that are text, double them: {{{{{missing[0]}}}}}"
        )
    ids = [first_value(row, ID_COLUMNS) if isinstance(row, dict) else None for row in rows]
    if None in ids or len(set(map(str, ids))) < len(ids):
        ids = list(range(1, len(rows) + 1))
    for record, name in zip(records, ids, strict=True):
        if isinstance(record, InputError):
            yield record, record
            continue
        try:
            yield replace(domain.parse(_fill(template, names, record.value)), id=str(name)), record
        except InputError as error:
            yield InputError(f"{path}, line {record.line}: {error}"), record


def _key(name: str) -> str:
    """Two spellings in one question name the same column."""
    return snake_case("_".join(name.split()))


def _fill(template: str, names: dict[str, str], row: Any) -> str:
    if missing := [name for name in names.values() if not isinstance(row, dict) or name not in row]:
        raise InputError(f"it has no field called {missing[0]!r}")
    if all(is_blank(row[name]) for name in names.values()):
        raise InputError(f"there is nothing in {' or '.join(map(repr, names.values()))}")
    text = _PLACE.sub(lambda m: m[1] or as_text(row[names[_key(m[2])]]), template)
    require_at_most(MAX_PROBLEM, len(text), "characters", "the problem")
    return text


def as_text(value: Any) -> str:
    """Spell a cell's value, for a question or for a CSV file."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)
