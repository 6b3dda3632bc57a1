"""The problems in a file, whatever its form."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from tot.base.errors import InputError
from tot.reading.documents import members, parse_json
from tot.reading.files import FilePath, decode, read_bytes, unfenced
from tot.reading.tables import SEPARATORS, Row, guess_separator, sheet_rows, text_rows
from tot.reading.workbook import is_workbook

_JSON_LINES = (".jsonl", ".ndjson")
_TABLES = (".csv", ".tsv", ".psv")
_LOOKS_LIKE_JSON = re.compile(r'\s*+(?:\{\s*+"|\[\s*+[\[{"]|\[ *+\n)')
_LISTS = {"problems", "puzzles", "questions", "hands", "inputs", "examples", "items", "data"}
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_HEAD_ROWS = 30
_HEAD_CHARACTERS = 65_536


@dataclass(frozen=True)
class Record:
    """One entry in a file.

    Attributes:
        line: Where it starts.
        value: A line of text; a row as a dict, under a header; a row with no header as a list,
            or its only cell; or any JSON value.
        key: Its name, if the file is a JSON object of entries.
    """

    line: int
    value: Any
    key: str | None = None


def read_records(path: FilePath, *, columns: Iterable[str] = ()) -> Iterator[Record | InputError]:
    """Read the entries of a text, CSV, Markdown, xlsx, JSON or JSON Lines file.

    A bad entry is an error in its place, which names its line. A file that cannot be read at all
    raises one.

    Args:
        path: The file. Its content decides the form, and its suffix where that is not enough.
        columns: Names by which to know a header; what stands above it is a title. A column or a
            JSON field with such a name, in any case, gets this spelling. Other columns get
            theirs in lower case.
    """
    names = {_plain(name): name for name in columns}
    data, suffix = read_bytes(path), Path(path).suffix.lower()
    if is_workbook(data):
        return _from_rows(sheet_rows(data, path), names, path)
    text = unfenced(decode(data, path))
    if suffix in (".json", *_JSON_LINES) or _LOOKS_LIKE_JSON.match(text):
        return _from_json(text, names, path, by_line=suffix in _JSON_LINES)
    return _from_text(text, names, path, is_table=suffix in _TABLES)


def _plain(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").replace("_", " ").strip("#*: ").split())


def _from_json(
    text: str, names: Mapping[str, str], source: object, *, by_line: bool
) -> Iterator[Record | InputError]:
    if not text.strip():
        return
    try:
        whole = parse_json(text, source)
    except InputError:
        first = text.strip().partition("\n")[0]
        if not by_line and isinstance(_from_json_line(first, 1, names, source), InputError):
            raise
    else:
        if not (by_line and isinstance(whole, list) and dict not in map(type, whole)):
            for entry in _entries(text, whole, names):
                yield Record(entry.line, _respell(entry.value, names), entry.key)
            return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield _from_json_line(line, number, names, source)


def _from_json_line(
    line: str, number: int, names: Mapping[str, str], source: object
) -> Record | InputError:
    try:
        return Record(number, _respell(parse_json(line.strip().rstrip(","), source, number), names))
    except InputError as error:
        return error


def _entries(text: str, whole: Any, names: Mapping[str, str]) -> Iterable[Record]:
    """Find the entries in a list, in an object around a list, or in an object of entries."""
    if _is_list_of_entries(whole):
        return (Record(each.line, each.value) for each in members(text))
    if isinstance(whole, dict):
        is_entry = any(_plain(key) in names for key in whole)
        lists = [each for each in members(text) if _is_list_of_entries(each.value)]
        wrapped = [each for each in lists if _plain(each.key or "") in _LISTS]
        if not wrapped and not is_entry:
            wrapped = [each for each in lists if len(whole) == 1 or dict in map(type, each.value)]
        if len(wrapped) == 1 and not any(_plain(key) in names.keys() - _LISTS for key in whole):
            return (Record(each.line, each.value) for each in members(text, wrapped[0].offset))
        if not is_entry and all(isinstance(value, dict) for value in whole.values()):
            return (Record(each.line, each.value, each.key) for each in members(text))
    return [Record(1 + text.count("\n", 0, len(text) - len(text.lstrip())), whole)]


def _is_list_of_entries(value: Any) -> bool:
    """A list that is mostly bare numbers is one entry, such as a hand."""
    if not isinstance(value, list):
        return False
    return 2 * sum(isinstance(each, int | float) for each in value) < max(len(value), 1)


def _respell(value: Any, names: Mapping[str, str]) -> Any:
    if not isinstance(value, dict):
        return value
    return {names.get(_plain(key), key): field for key, field in value.items()}


def _from_text(
    text: str, names: Mapping[str, str], source: object, *, is_table: bool
) -> Iterator[Record | InputError]:
    # A header that we know tells the separator better than any count can.
    headers: dict[str, Row] = {}
    for separator in SEPARATORS:
        head = _head(text_rows(text[:_HEAD_CHARACTERS], separator, source))
        header = _named_header(head, names)
        if header and (is_table or _heads_a_table(header, head)):
            headers[separator] = header
    if headers:
        best = max(headers, key=lambda separator: _width(headers[separator]))
        header = headers[best]
        # Under a lone heading the whole line is the entry, as in 4,9,10,13.
        lone = all(len(each.cells) == 1 for each in headers.values())
        if not lone and _width(header) == 1:
            best, header = max(headers.items(), key=lambda item: len(item[1].cells))
        return _under(header, text_rows(text, None if lone else best, source), names, source)
    if is_table:
        return _from_rows(list(text_rows(text, guess_separator(text), source)), names, source)
    lines = enumerate(text.split("\n"), 1)
    return (Record(number, line.strip()) for number, line in lines if line.strip())


def _head(rows: Iterable[Row | InputError]) -> list[Row]:
    head = []
    try:
        for row in islice(rows, _HEAD_ROWS):
            if isinstance(row, Row):
                head.append(row)
    except InputError:
        pass  # under a wrong separator, sound quoting looks broken
    return head


def _width(row: Row) -> int:
    return sum(map(bool, row.cells))


def _named_header(head: Sequence[Row], names: Mapping[str, str]) -> Row | None:
    """Take the widest row with a known name: a title may be such a name too."""
    named = (row for row in head if any(_plain(cell) in names for cell in row.cells))
    return max(named, key=_width, default=None)


def _heads_a_table(header: Row, head: Sequence[Row]) -> bool:
    """In plain text, a sentence with a column's name in it must not be taken for a header."""
    above = head.index(header)
    below = head[above + 1 : above + 2]
    return (
        above <= 3
        and not any(cell.endswith(("?", ".", "!")) for cell in header.cells)
        and all(len(row.cells) >= min(len(header.cells), 2) for row in below)
    )


def _unnamed_header(head: Sequence[Row]) -> Row | None:
    """Find a row of words above a row of numbers, so that an id is not taken for a value."""
    wide = [row for row in head if _width(row) > 1][:2]
    numeric = [any(map(_NUMBER.fullmatch, row.cells)) for row in wide]
    return wide[0] if numeric == [False, True] else None


def _from_rows(
    rows: Sequence[Row | InputError], names: Mapping[str, str], source: object
) -> Iterator[Record | InputError]:
    head = _head(rows)
    if header := _named_header(head, names) or _unnamed_header(head):
        yield from _under(header, rows, names, source)
        return
    for row in rows:
        if isinstance(row, InputError):
            yield row
        else:
            cells = [cell for cell in row.cells if cell]
            yield Record(row.line, cells if len(cells) > 1 else cells[0])


def _under(
    header: Row, rows: Iterable[Row | InputError], names: Mapping[str, str], source: object
) -> Iterator[Record | InputError]:
    keys = [names.get(_plain(cell), cell.casefold()) for cell in header.cells]
    for key, count in Counter(keys).items():
        if count > 1 and key in names.values():
            raise InputError(f"{source}, line {header.line}: {count} columns are called {key!r}")
    places = {key: place for place, key in enumerate(keys) if key}
    end = max(places.values()) + 1
    for row in rows:
        if isinstance(row, InputError):
            yield row
        elif row.line <= header.line or row.cells == header.cells:
            continue  # joined files repeat their header
        elif any(row.cells[end:]):
            yield InputError(
                f"{source}, line {row.line}: the row has more cells than the header; "
                "put quotes around a cell that holds the separator"
            )
        else:
            cells = zip(keys, row.cells, strict=False)
            known = {name: "" for name in names.values() if name in places}
            yield Record(row.line, known | {key: cell for key, cell in cells if key})
