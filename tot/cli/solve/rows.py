"""Rows in, rows out: a problem filled from each row's columns, and the rows with their answers."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tot.base.errors import InputError
from tot.base.outputs import csv_text
from tot.base.text import snake_case
from tot.export.saved import plain_output
from tot.problems.columns import ID_COLUMNS, first_value, is_blank
from tot.problems.domain import Domain, Problem
from tot.reading import Record, read_records
from tot.reading.limits import MAX_PROBLEM, require_at_most
from tot.result import Result

# A name has a letter and no quote, so JSON and \frac{1}{2} stay text. {{name}} is a plain {name}.
_NAME = r"(?=[^{}\n]*?[^\W\d])[^{}\"\n]+"
_PLACE = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}")


def read_filled(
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
    text = _PLACE.sub(lambda m: m[1] or _as_text(row[names[_key(m[2])]]), template)
    require_at_most(MAX_PROBLEM, len(text), "characters", "the problem")
    return text


def is_unfinished(result: Result) -> bool:
    """Tell whether a search was stopped, or its vote lacks samples that a rerun could get."""
    lacks_samples = result.stop_reason == "budget" or (result.failed > 0 and not result.escalation)
    return result.stop_reason == "interrupted" or (result.share is not None and lacks_samples)


def answer_cells(result: Result) -> list[tuple[str, Any]]:
    """Return the headings and cells that a result adds to its row."""
    output = plain_output(result)
    fields = output.items() if isinstance(output, dict) else ()
    share = None if result.share is None else round(result.share, 4)
    return [("answer", result.answer), ("share", share), *fields]


def as_csv(rows: Sequence[tuple[Record | None, Sequence[tuple[str, Any]]]]) -> str:
    """Put each row's own cells before its answer's. A heading of ours never hides a user's."""
    own = [_own_cells(record) for record, _ in rows]
    # A row's keys have their place too, since two columns may have the same heading.
    columns = dict.fromkeys(key for cells in own for key in cells)
    # A spreadsheet may leave an empty column at the left of its table.
    kept = [key for key in columns if key[1] or any(cells.get(key) for cells in own)]
    fields = dict.fromkeys(name for _, added in rows for name, _ in added[2:])
    header = [heading for _, heading in kept]
    for name in ("answer", "share", *fields):
        while name.casefold() in map(str.casefold, header):
            name = f"tot_{name}"
        header.append(name)
    lines = [header]
    for cells, (_, added) in zip(own, rows, strict=True):
        vote, typed = dict(added[:2]), dict(added[2:])
        values = [*map(cells.get, kept), *map(vote.get, ("answer", "share"))]
        lines.append(list(map(_as_text, [*values, *map(typed.get, fields)])))
    return csv_text(lines)


def _own_cells(record: Record | None) -> dict[tuple[int, str], Any]:
    if record is None:
        return {}
    if record.header:
        return dict(zip(enumerate(record.header), record.cells, strict=True))
    fields = record.value if isinstance(record.value, dict) else {"input": record.value}
    named = {} if record.key is None else {"id": record.key}
    return {(0, name): value for name, value in (named | fields).items()}


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)
