"""Reading `--file`, and the flags that name its columns."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from tot.base.errors import InputError
from tot.problems.domain import Domain, Problem
from tot.problems.files import file_notes, with_columns

_FLAGS = {
    "problem_columns": ("--problem-column", "holds the problem"),
    "answer_columns": ("--answer-column", "holds the answer key"),
    "context_columns": ("--context-column", "goes before the problem; repeatable"),
    "choice_columns": ("--choices-column", "holds a list of choices"),
}


def add_column_options(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `read_file` reads."""
    note = "Name the column or field of --file that ..."
    group = parser.add_argument_group("columns", note)
    for role, (flag, text) in _FLAGS.items():
        group.add_argument(flag, dest=role, metavar="NAME", action="append", help=text)


def refuse_column_options(args: argparse.Namespace) -> None:
    """Refuse these flags where there is no file, or INPUT names the columns."""
    for role, (flag, _) in _FLAGS.items():
        if getattr(args, role):
            raise InputError(f"{flag} names a column of --file, and is not for a typed INPUT")


def reader_of(args: argparse.Namespace, domain: Domain, path: Path) -> Domain:
    """Return a domain that reads the columns that the flags name."""
    named = {role: names for role in _FLAGS if (names := getattr(args, role))}
    return with_columns(domain, path, **named)


def read_file(
    args: argparse.Namespace, domain: Domain, path: Path
) -> tuple[Iterable[Problem | InputError], list[str]]:
    """Return a file's problems, and notes on how it was read."""
    reader = reader_of(args, domain, path)
    return reader.read(path), file_notes(reader, path)
