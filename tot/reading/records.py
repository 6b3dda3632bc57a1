"""The problems in a file, whatever its form."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tot.base.errors import InputError
from tot.parsing.markup import unfenced
from tot.reading.documents import members, parse_json
from tot.reading.files import FilePath, decode, read_bytes
from tot.reading.headers import (
    counts_up,
    first_rows,
    heads_a_table,
    is_entry,
    is_heading,
    named_header,
    numbers_its_rows,
    plain_name,
    unnamed_header,
    width,
)
from tot.reading.limits import MAX_VALUES, require_at_most
from tot.reading.tables import SEPARATORS, FileRow, OnDoubt, guess_separator, sheet_rows, text_rows
from tot.reading.workbook import is_workbook

_JSON_LINES = (".jsonl", ".ndjson")
_TABLES = (".csv", ".tsv", ".psv")
_LOOKS_LIKE_JSON = re.compile(r'\s*+(?:\{\s*+"|\[\s*+[\[{"]|\[ *+\n)')
_LISTS = {"problems", "puzzles", "questions", "hands", "inputs", "examples", "items", "data"}
_HEAD_CHARACTERS = 65_536


@dataclass(frozen=True)
class Record:
    """One entry in a file.

    Attributes:
        line: Where it starts.
        value: A line of text; a row as a dict, under a header; a row with no header as a list,
            or its only cell; or any JSON value.
        key: Its name, if the file is a JSON object of entries.
        header: For a row under a header, the headings as they are written.
        cells: That row's cell under each heading.
    """

    line: int
    value: Any
    key: str | None = None
    header: Sequence[str] = field(default=(), compare=False, repr=False)
    cells: Sequence[str] = field(default=(), compare=False, repr=False)


def read_records(
    path: FilePath, *, columns: Iterable[str] = (), on_doubt: OnDoubt | None = None
) -> Iterator[Record | InputError]:
    """Read the entries of a text, CSV, Markdown, xlsx, JSON or JSON Lines file.

    A bad entry is an error in its place, which names its line. A file that cannot be read at all
    raises one.

    Args:
        path: The file. Its content decides the form, and its suffix where that is not enough.
        columns: Names by which to know a header; what stands above it is a title. A column or a
            JSON field with such a name, in any case, gets this spelling. Other columns get
            theirs in lower case.
        on_doubt: Gets a sentence wherever the file could be read another way. By default that is
            logged as a warning.
    """
    names = {plain_name(name): name for name in columns}
    data, suffix = read_bytes(path), Path(path).suffix.lower()
    on_doubt = on_doubt or logging.getLogger("tot.reading").warning
    table = _TableReader(names, path, on_doubt)
    if is_workbook(data):
        return table.from_rows(sheet_rows(data, path, on_doubt))
    text = unfenced(decode(data, path))
    if suffix in (".json", *_JSON_LINES) or _LOOKS_LIKE_JSON.match(text):
        return _from_json(text, names, path, by_line=suffix in _JSON_LINES)
    return table.from_text(text, is_table=suffix in _TABLES)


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
        is_one = any(plain_name(key) in names for key in whole)
        lists = [each for each in members(text) if _is_list_of_entries(each.value)]
        wrapped = [each for each in lists if plain_name(each.key or "") in _LISTS]
        if not wrapped and not is_one:
            wrapped = [each for each in lists if len(whole) == 1 or dict in map(type, each.value)]
        if len(wrapped) == 1 and not any(plain_name(key) in names.keys() - _LISTS for key in whole):
            return (Record(each.line, each.value) for each in members(text, wrapped[0].offset))
        if not is_one and all(isinstance(value, dict) for value in whole.values()):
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
    return {names.get(plain_name(key), key): each for key, each in value.items()}


class _TableReader:
    """Turns the rows of one file into entries."""

    def __init__(self, names: Mapping[str, str], source: object, on_doubt: OnDoubt) -> None:
        self._names = names
        self._source = source
        self._on_doubt = on_doubt

    def from_text(self, text: str, *, is_table: bool) -> Iterator[Record | InputError]:
        source = self._source
        # A header that we know tells the separator better than any count can.
        found: dict[str, FileRow] = {}
        for separator in SEPARATORS:
            head = first_rows(text_rows(text[:_HEAD_CHARACTERS], separator, source))
            header = named_header(head, self._names)
            if header and (is_table or heads_a_table(header, head)):
                found[separator] = header
        if found:
            best, header = max(found.items(), key=lambda item: width(item[1]))
            # Under a lone heading the whole line is the entry, as in 4,9,10,13.
            lone = all(len(each.cells) == 1 for each in found.values())
            if not lone and width(header) == 1:
                best, header = max(found.items(), key=lambda item: len(item[1].cells))
            return self._under(header, text_rows(text, None if lone else best, source))
        if is_table:
            return self.from_rows(list(text_rows(text, guess_separator(text), source)))
        return (
            Record(number, line)
            for number, line in enumerate(map(str.strip, text.split("\n")), 1)
            if line and not (line.endswith(":") and plain_name(line) in self._names)
        )

    def from_rows(self, rows: Sequence[FileRow | InputError]) -> Iterator[Record | InputError]:
        head = first_rows(rows)
        if header := named_header(head, self._names) or unnamed_header(head):
            yield from self._under(header, rows)
            return
        if numbers_its_rows(head):
            self._doubt(head[0], "the first column may number the rows, and was read as data")
        elif len(head) > 1 and width(head[0]) > 1 and counts_up(head[0].cells, [0]):
            self._doubt(head[0], "this may be a header of column numbers, and was read as data")
        used = {place for row in head for place, cell in enumerate(row.cells) if cell}
        for row in rows:
            if isinstance(row, InputError):
                yield row
                continue
            # A gap within a row stays, or the cells after it would be taken for others.
            filled = [place for place, cell in enumerate(row.cells) if cell]
            places = range(filled[0], filled[-1] + 1)
            cells = [row.cells[place] for place in places if row.cells[place] or place in used]
            yield Record(row.line, cells if len(cells) > 1 else cells[0])

    def _under(
        self, header: FileRow, rows: Iterable[FileRow | InputError]
    ) -> Iterator[Record | InputError]:
        keys = [self._names.get(plain_name(cell), cell.casefold()) for cell in header.cells]
        for key, count in Counter(keys).items():
            if count > 1 and key in self._names.values():
                raise InputError(f"{self._at(header)}: {count} columns are called {key!r}")
        end = max(place for place, key in enumerate(keys) if key) + 1
        for count, row in enumerate(self._without_titles(header, rows), 1):
            require_at_most(MAX_VALUES, count * end, "cells", self._source)
            if isinstance(row, InputError):
                yield row
            elif any(row.cells[end:]):
                yield InputError(
                    f"{self._at(row)}: the row has more cells than the header; "
                    "put quotes around a cell that holds the separator"
                )
            else:
                if end > 1 and row.cells[0].casefold() == "total":
                    self._on_doubt(f"{self._at(row)}: this may be a total, and was read as data.")
                cells = row.cells[:end] + [""] * (end - len(row.cells))
                value = {key: cell for key, cell in zip(keys, cells, strict=False) if key}
                yield Record(row.line, value, header=header.cells[:end], cells=cells)

    def _without_titles(
        self, header: FileRow, rows: Iterable[FileRow | InputError]
    ) -> Iterator[FileRow | InputError]:
        """Leave out the header, which joined files repeat, and any title above it."""
        above: list[FileRow] = []
        for row in rows:
            if isinstance(row, InputError):
                yield row
            elif row.line < header.line:
                if not is_heading(row, self._names):
                    above.append(row)
            elif row.line > header.line:
                if row.cells != header.cells:
                    yield row
            elif width(header) == 1 and any(map(is_entry, above)):
                yield from above  # the heading is just a line among the entries
            elif odd := [r for r in above if width(r) >= width(header) or "?" in r.cells[0]]:
                self._doubt(odd[0], f"all that is above line {header.line} was taken for a title")

    def _doubt(self, row: FileRow, what: str) -> None:
        self._on_doubt(f"{self._at(row)}: {what}. If that is wrong, put a header on line 1.")

    def _at(self, row: FileRow) -> str:
        return f"{self._source}, line {row.line}"
