"""The problems in a file, whatever its form."""

import json
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from tot.base.errors import InputError
from tot.parsing.markup import unfenced
from tot.reading import tables
from tot.reading.files import FilePath, decode, parse_json, read_bytes
from tot.reading.limits import MAX_VALUES, require_at_most
from tot.reading.tables import FileRow, OnDoubt, text_rows

_JSON_LINES = (".jsonl", ".ndjson")
_TABLES = (".csv", ".tsv", ".psv")
_LOOKS_LIKE_JSON = re.compile(r'\s*+(?:\{\s*+"|\[\s*+[\[{"]|\[ *+\n)')
_TOKEN = re.compile(r"[^\s,:]")
_LISTS = {"problems", "puzzles", "questions", "hands", "inputs", "examples", "items", "data"}
_HEAD_CHARACTERS = 65_536
_HEAD_ROWS = 30
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_ONLY_NUMBERS = re.compile(r"\W*+\d++(?:\W++\d++)++\W*+")
_SENTENCE_ENDS = ("?", ".", "!", "？", "。")
_ROWS_THAT_COUNT_FROM = {0: 2, 1: 5}  # so many rows in order are no accident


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
    names = {_plain_name(name): name for name in columns}
    data, suffix = read_bytes(path), Path(path).suffix.lower()
    reader = _Reader(names, path, on_doubt or tables.log_doubt)
    if tables.is_workbook(data):
        return reader.from_rows(tables.sheet_rows(data, path, reader.on_doubt))
    text = unfenced(decode(data, path))
    if suffix in (".json", *_JSON_LINES) or _LOOKS_LIKE_JSON.match(text):
        return reader.from_json(text, by_line=suffix in _JSON_LINES)
    return reader.from_text(text, is_table=suffix in _TABLES)


@dataclass(frozen=True)
class _Reader:
    """Turns one file into entries. `names` has the known columns, by their plain names."""

    names: Mapping[str, str]
    source: object
    on_doubt: OnDoubt

    def from_json(self, text: str, *, by_line: bool) -> Iterator[Record | InputError]:
        if not text.strip():
            return
        try:
            whole = parse_json(text, self.source)
        except InputError:
            first = text.strip().partition("\n")[0]
            if not by_line and isinstance(self._from_json_line(first, 1), InputError):
                raise
        else:
            if not (by_line and isinstance(whole, list) and dict not in map(type, whole)):
                for entry in _entries(text, whole, self.names.keys()):
                    yield Record(entry.line, self._respell(entry.value), entry.key)
                return
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                yield self._from_json_line(line, number)

    def _from_json_line(self, line: str, number: int) -> Record | InputError:
        try:
            value = parse_json(line.strip().rstrip(","), self.source, number)
        except InputError as error:
            return error
        return Record(number, self._respell(value))

    def _respell(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {self.names.get(_plain_name(key), key): each for key, each in value.items()}

    def from_text(self, text: str, *, is_table: bool) -> Iterator[Record | InputError]:
        source = self.source
        # A header that we know tells the separator better than any count can.
        found: dict[str, FileRow] = {}
        for separator in tables.SEPARATORS:
            head = _first_rows(text_rows(text[:_HEAD_CHARACTERS], separator, source))
            header = _named_header(head, self.names)
            if header and (is_table or _heads_a_table(header, head)):
                found[separator] = header
        if found:
            best, header = max(found.items(), key=lambda item: _width(item[1]))
            # Under a lone heading the whole line is the entry, as in 4,9,10,13.
            lone = all(len(each.cells) == 1 for each in found.values())
            if not lone and _width(header) == 1:
                best, header = max(found.items(), key=lambda item: len(item[1].cells))
            return self._under(header, text_rows(text, None if lone else best, source))
        if is_table:
            return self.from_rows(list(text_rows(text, tables.guess_separator(text), source)))
        return (
            Record(number, line)
            for number, line in enumerate(map(str.strip, text.split("\n")), 1)
            if line and not (line.endswith(":") and _plain_name(line) in self.names)
        )

    def from_rows(self, rows: Sequence[FileRow | InputError]) -> Iterator[Record | InputError]:
        head = _first_rows(rows)
        if header := _named_header(head, self.names) or _unnamed_header(head):
            yield from self._under(header, rows)
            return
        if _numbers_its_rows(head):
            self._doubt(head[0], "the first column may number the rows, and was read as data")
        elif len(head) > 1 and _width(head[0]) > 1 and _counts_up(head[0].cells, [0]):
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
        keys = [self.names.get(_plain_name(cell), cell.casefold()) for cell in header.cells]
        for key, count in Counter(keys).items():
            if count > 1 and key in self.names.values():
                raise InputError(f"{self._at(header)}: {count} columns are called {key!r}")
        end = max(place for place, key in enumerate(keys) if key) + 1
        for count, row in enumerate(self._without_titles(header, rows), 1):
            require_at_most(MAX_VALUES, count * end, "cells", self.source)
            if isinstance(row, InputError):
                yield row
            elif any(row.cells[end:]):
                yield InputError(
                    f"{self._at(row)}: the row has more cells than the header; "
                    "put quotes around a cell that holds the separator"
                )
            else:
                if end > 1 and row.cells[0].casefold() == "total":
                    self.on_doubt(f"{self._at(row)}: this may be a total, and was read as data.")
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
                if not _is_heading(row, self.names):
                    above.append(row)
            elif row.line > header.line:
                if row.cells != header.cells:
                    yield row
            elif _width(header) == 1 and any(map(_is_entry, above)):
                yield from above  # the heading is just a line among the entries
            elif odd := [r for r in above if _width(r) >= _width(header) or "?" in r.cells[0]]:
                self._doubt(odd[0], f"all that is above line {header.line} was taken for a title")

    def _doubt(self, row: FileRow, what: str) -> None:
        self.on_doubt(f"{self._at(row)}: {what}. If that is wrong, put a header on line 1.")

    def _at(self, row: FileRow) -> str:
        return f"{self.source}, line {row.line}"


def _entries(text: str, whole: Any, names: Set[str]) -> Iterable[Record]:
    """Find the entries in a list, in an object around a list, or in an object of entries."""
    if _is_list_of_entries(whole):
        return (each for _, each in _members(text))
    if isinstance(whole, dict):
        known, members = names & set(map(_plain_name, whole)), dict(_members(text))
        lists = {start: each for start, each in members.items() if _is_list_of_entries(each.value)}
        wrapped = [start for start, each in lists.items() if _plain_name(each.key or "") in _LISTS]
        if not wrapped and not known:
            wrapped = [at for at in lists if len(whole) == 1 or dict in map(type, lists[at].value)]
        if len(wrapped) == 1 and known <= _LISTS:
            return (each for _, each in _members(text, wrapped[0]))
        if not known and all(isinstance(value, dict) for value in whole.values()):
            return members.values()
    return [Record(1 + text.count("\n", 0, len(text) - len(text.lstrip())), whole)]


def _is_list_of_entries(value: Any) -> bool:
    """A list that is mostly bare numbers is one entry, such as a hand."""
    if not isinstance(value, list):
        return False
    return 2 * sum(isinstance(each, int | float) for each in value) < max(len(value), 1)


def _members(text: str, offset: int = 0) -> Iterator[tuple[int, Record]]:
    """Yield the members of the list or object at `offset` of valid JSON, with their offsets."""
    read = json.JSONDecoder().raw_decode

    def next_token(start: int) -> int:
        return next(_TOKEN.finditer(text, start)).start()

    opening = next_token(offset)
    line, counted, end = 1, 0, opening + 1
    while text[start := next_token(end)] not in "]}":
        key = None
        if text[opening] == "{":
            key, end = read(text, start)
            start = next_token(end)
        value, end = read(text, start)
        line, counted = line + text.count("\n", counted, start), start
        yield start, Record(line, value, key)


def _plain_name(name: str) -> str:
    """Return a column's name without its case and markup."""
    return "_".join(name.casefold().replace("-", " ").replace("_", " ").strip("#*: ").split())


def _first_rows(rows: Iterable[FileRow | InputError]) -> list[FileRow]:
    """Return the sound rows among which a header may be."""
    head = []
    with suppress(InputError):  # under a wrong separator, sound quoting looks broken
        for row in islice(rows, _HEAD_ROWS):
            if isinstance(row, FileRow):
                head.append(row)
    return head


def _width(row: FileRow) -> int:
    """Count the cells that hold anything."""
    return sum(map(bool, row.cells))


def _named_header(head: Sequence[FileRow], names: Container[str]) -> FileRow | None:
    """Take the widest row with a known name: a title may be such a name too."""
    if _is_multiple_choice(head):
        return None
    named = (row for row in head if any(_plain_name(cell) in names for cell in row.cells))
    return max(named, key=_width, default=None)


def _unnamed_header(head: Sequence[FileRow]) -> FileRow | None:
    """Find a row of words above a row of numbers, or the column numbers that pandas writes."""
    wide = [row for row in head if _width(row) > 1][:2]
    if len(wide) < 2 or _is_multiple_choice(head):
        return None
    corner, *rest = wide[0].cells
    if wide[1].cells[0] and corner.casefold() in ("", "index", "unnamed: 0") and _counts_up(rest):
        return wide[0]
    numeric = [any(map(_NUMBER.fullmatch, row.cells)) for row in wide]
    return wide[0] if numeric == [False, True] else None


def _is_multiple_choice(head: Sequence[FileRow]) -> bool:
    """MMLU's files have no header, and a choice may be any word, a column's name too."""
    return all(len(row.cells) > 3 and re.fullmatch("[A-H]", row.cells[-1]) for row in head) and any(
        " " in row.cells[0] for row in head[:1]
    )


def _counts_up(cells: Sequence[str], starts: Iterable[int] = (0, 1)) -> bool:
    """Tell whether the cells read 0, 1, 2, ... or 1, 2, 3, ..."""
    return any(list(cells) == list(map(str, range(n, n + len(cells)))) for n in starts)


def _numbers_its_rows(head: Sequence[FileRow]) -> bool:
    """Tell whether the first of several columns looks like an index."""
    firsts = [row.cells[0] for row in head if _width(row) > 2]
    return any(
        len(firsts) >= least and _counts_up(firsts, [start])
        for start, least in _ROWS_THAT_COUNT_FROM.items()
    )


def _heads_a_table(header: FileRow, head: Sequence[FileRow]) -> bool:
    """In plain text, a sentence with a column's name in it must not be taken for a header."""
    above = head.index(header)
    below = head[above + 1 : above + 2]
    return (
        above <= 3
        and not any(cell.endswith(_SENTENCE_ENDS) for cell in header.cells)
        and all(len(row.cells) >= min(len(header.cells), 2) for row in below)
    )


def _is_heading(row: FileRow, names: Container[str]) -> bool:
    """Tell whether a row is surely a title: a Markdown heading, or a column's name alone."""
    text = "".join(row.cells)
    is_markdown = re.match("#+ ", text) is not None and not text.endswith(_SENTENCE_ENDS)
    return is_markdown or _plain_name(text) in names


def _is_entry(row: FileRow) -> bool:
    """Tell whether a row is surely no title: a sentence, or several numbers."""
    text = " ".join(row.cells).strip()
    return text.endswith(_SENTENCE_ENDS) or _ONLY_NUMBERS.fullmatch(text) is not None
