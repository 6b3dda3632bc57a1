"""A user's say in how a file of problems is read, and what they should know of it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from pydantic import create_model

from tot.base.errors import InputError
from tot.base.text import snake_case
from tot.problems.columns import ID_COLUMNS, SOLUTION_COLUMN, first_value, is_blank
from tot.problems.domain import Domain, Problem, read_entries, read_entry
from tot.reading import Record

_ROWS_TRIED = 5


def with_columns(domain: Domain, path: Path, **columns: Sequence[str]) -> Domain:
    """Return a domain that reads `path` by other names, such as `answer_columns=["label"]`."""
    if not columns:
        return domain
    kind = type(domain)
    columns = {role: [snake_case("_".join(n.split())) for n in columns[role]] for role in columns}
    named = {name for names in columns.values() for name in names}
    # A column has one role, so a name given to one is taken from the others.
    roles = ("problem_columns", "answer_columns", "context_columns", "choice_columns")
    fields: dict[str, Any] = {
        role: (ClassVar, columns.get(role) or [n for n in getattr(kind, role) if n not in named])
        for role in roles
    }
    reader = create_model(kind.__name__, __base__=kind, **fields).model_construct(**dict(domain))
    found = dict.fromkeys(name for row in _rows(reader, path) for name in row)
    if missing := named - found.keys():
        others = f"there are only {', '.join(map(repr, found)):.200}" if found else "it has none"
        raise InputError(f"{path} has no column or field called {min(missing)!r}; {others}")
    return reader


def file_notes(domain: Domain, path: Path) -> list[str]:
    """Say which columns make no difference to a file's problems, and how numbers were read."""
    if type(domain).read is not Domain.read:
        return []  # its file need not be made of rows
    samples: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in _rows(domain, path):
        for name, cell in row.items():
            if name not in ID_COLUMNS and not is_blank(cell) and len(samples[name]) < _ROWS_TRIED:
                samples[name].append(row)
    notes = []
    unused: list[str] = []
    # Of two columns that say the same, the first tried is the unused one.
    for name in sorted(samples, key=lambda name: name != SOLUTION_COLUMN):
        if _are_unused(domain, [*unused, name], samples[name]):
            unused.append(name)
    if unused:
        notes.append(
            f"{path}: not used: {', '.join(map(repr, unused)):.200}. To use a column, name it "
            "with --context-column, --problem-column, --choices-column or --answer-column."
        )
    keyed = (row for name in domain.answer_columns for row in samples.get(name, ()))
    if any(_counts_from_0(domain, row) for row in keyed):
        notes.append(f"{path}: an answer that is a choice's number counts from 0, so 1 is B.")
    return notes


def _rows(domain: Domain, path: Path) -> list[dict[str, Any]]:
    records = read_entries(domain, path, on_doubt=lambda _: None)  # `Domain.read` says those
    return [r.value for r in records if isinstance(r, Record) and isinstance(r.value, dict)]


def _understood(domain: Domain, row: dict[str, Any]) -> Problem | None:
    try:
        return read_entry(domain, row)
    except Exception:  # a domain's own code may count on a column
        return None


def _are_unused(domain: Domain, names: Sequence[str], rows: Sequence[dict[str, Any]]) -> bool:
    """Try the rows without these columns. This works whatever a domain's `parse_record` does."""
    for row in rows:
        whole = _understood(domain, row)
        rest = {name: cell for name, cell in row.items() if name not in names}
        if whole is None or whole != _understood(domain, rest):
            return False
    return True


def _counts_from_0(domain: Domain, row: dict[str, Any]) -> bool:
    key, problem = (
        str(first_value(row, domain.answer_columns)).removesuffix(".0"),
        _understood(domain, row),
    )
    is_small_number = len(key) < 3 and key.isdecimal()
    return is_small_number and problem is not None and problem.expected == chr(ord("A") + int(key))
