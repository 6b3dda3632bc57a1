"""Tables: read from what people save, cut by code, and written out for a model."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from os import PathLike

from chameleon_adapter.numerals import Mark, Numeral, marks_shown
from tot import InputError
from tot.reading import read_rows, split_rows

MAX_CELLS = 5_000_000
"""Of a table, counting the empty cells that fill out its short rows."""

_NO_LEADING_ZERO = re.compile(r"([-−+(]?(?:[$€£¥₹] ?)?[-−]?)([.,][0-9]+ ?[%$€£¥₹]?\)?)")
# As ledgers write it. With no decimals, `2020-` may be an open range.
_MINUS_LAST = re.compile(r"([$€£¥₹]?[0-9][0-9.,]{0,40}[.,][0-9]{1,20})-")
_FULL_WIDTH_NUMBER = re.compile(r"[\d.,%．，％＄￥－-]+")
_STEM_AND_LEAF = re.compile(r"[0-9]{1,9}\|[0-9]")
_MOST_STEMS = 20


@dataclass(frozen=True)
class Table:
    """Rows of text cells, all of one length. The first row is usually a header.

    Attributes:
        rows: The cells.
        title: What stood above them.
        doubts: What had to be assumed to read it.
    """

    rows: tuple[tuple[str, ...], ...]
    title: str = ""
    doubts: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        if not self.rows or not self.rows[0]:
            raise InputError("the table is empty")
        if len({len(row) for row in self.rows}) > 1:
            raise InputError("the table's rows differ in length; Table.from_rows pads them")

    @classmethod
    def read(cls, path: str | PathLike[str], *, decimal: Mark | None = None) -> Table:
        """Read pipe text, Markdown, CSV, TSV or xlsx from a file; see `from_rows`."""
        doubts: list[str] = []
        rows = read_rows(path, on_doubt=doubts.append)
        try:
            table = cls.from_rows(rows, decimal=decimal)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return replace(table, doubts=(*doubts, *table.doubts))

    @classmethod
    def parse(cls, text: str, *, decimal: Mark | None = None) -> Table:
        """Read pipe text, Markdown, CSV or TSV from a string; see `from_rows`."""
        doubts: list[str] = []
        table = cls.from_rows(split_rows(text, on_doubt=doubts.append), decimal=decimal)
        return replace(table, doubts=(*doubts, *table.doubts))

    @classmethod
    def from_rows(cls, rows: Iterable[Iterable[object]], *, decimal: Mark | None = None) -> Table:
        """Drop empty rows and columns, set a title apart, and write all numbers one way.

        `1.200,50` and `1,200.50` both become `1200.50`. What `1,200` means is settled by
        `decimal`, else by its column, else by the other columns. Short rows are padded, up to
        5,000,000 cells in all.
        """
        given = _tidy_rows(rows)
        cells = _without_blank_columns(given)
        above = _title_rows(cells)
        title = " ".join(row[0] for row in cells[:above])
        doubts = _cells_past_the_header(given[above:])
        columns = [column for column in zip(*padded(cells[above:]), strict=True) if any(column)]
        numerals = [_numerals(column) for column in columns]
        elsewhere = marks_shown(each for found in numerals for each in found.values())
        for place, (column, found) in enumerate(zip(columns, numerals, strict=True)):
            marks = {decimal} if decimal else marks_shown(found.values()) or elsewhere
            mark = _settle(marks, column, found, doubts)
            plain = {cell: numeral.plain(mark) for cell, numeral in found.items()}
            columns[place] = tuple(map(plain.get, column, column))
        return cls(tuple(zip(*columns, strict=True)), title, tuple(doubts))

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.rows[0])

    def with_rows(self, positions: Iterable[int]) -> Table:
        """Keep the first row and those at `positions`, counted from 0."""
        return replace(self, rows=tuple(self.rows[at] for at in sorted({0, *positions})))

    def with_columns(self, positions: Iterable[int]) -> Table:
        """Keep the first column and those at `positions`, counted from 0."""
        kept = sorted({0, *positions})
        return replace(self, rows=tuple(tuple(row[at] for at in kept) for row in self.rows))

    def show(self, max_rows: int | None = None) -> str:
        """Write the rows as pipe text. A long table keeps its end, where a total may stand."""
        lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in self.rows]
        if max_rows is not None and len(lines) > max_rows:
            lines[max_rows - 2 : -2] = [f"... {len(lines) - max_rows} more rows ..."]
        return "\n".join(lines)


def stem_and_leaf(table: Table) -> list[str]:
    """Return the numbers of a stem-and-leaf plot, where `4 | 1, 7` is 41 and 47; else nothing."""
    header, *rows = table.rows
    if [cell.casefold() for cell in header] != ["stem", "leaf"] or len(rows) > _MOST_STEMS:
        return []
    pairs = [(stem, leaf) for stem, leaves in rows for leaf in leaves.replace(",", " ").split()]
    if not all(_STEM_AND_LEAF.fullmatch(f"{stem}|{leaf}") for stem, leaf in pairs):
        return []
    return [str(int(stem + leaf)) for stem, leaf in pairs]


def padded(rows: Sequence[Sequence[str]]) -> tuple[tuple[str, ...], ...]:
    """Fill out short rows with empty cells, if the table then stays within `MAX_CELLS`."""
    width = max(map(len, rows), default=0)
    if len(rows) * width > MAX_CELLS:
        raise InputError(
            f"the table is too large: {len(rows):,} rows of up to {width:,} cells make more "
            f"than {MAX_CELLS:,} cells"
        )
    return tuple((*row, *[""] * (width - len(row))) for row in rows)


def _tidy_rows(rows: Iterable[Iterable[object]]) -> list[list[str]]:
    """Return the rows that hold anything. Count first, as the rows may have no end."""
    given, room = [], MAX_CELLS
    for row in rows:
        given.append(tuple(islice(row, room + 1)))
        room -= len(given[-1]) or 1
        if room < 0:
            raise InputError(f"the table is too large: it has more than {MAX_CELLS:,} cells")
    return [cells for row in given if any(cells := list(map(_tidy, row)))]


def _tidy(cell: object) -> str:
    text = unicodedata.normalize("NFC", "" if cell is None else str(cell))
    if _FULL_WIDTH_NUMBER.fullmatch(text):
        text = unicodedata.normalize("NFKC", text)
    return " ".join(text.split())


def _without_blank_columns(rows: list[list[str]]) -> list[list[str]]:
    used = {at for row in rows for at, cell in enumerate(row) if cell}
    return [[cell for at, cell in enumerate(row) if at in used] for row in rows]


def _title_rows(rows: Sequence[Sequence[str]]) -> int:
    """Count the rows at the top that have only their first cell."""
    return next((at for at, row in enumerate(rows) if any(row[1:])), 0)


def _cells_past_the_header(rows: Sequence[Sequence[str]]) -> list[str]:
    """Name the first row that is longer than the first: its cells may have moved sideways."""
    for number, row in enumerate(rows, 1):
        if extra := next(filter(None, row[len(rows[0]) :]), None):
            return [
                f"Row {number} is longer than the first, so {extra!r:.40} has no heading. "
                "Check that each of its cells is in the right column."
            ]
    return []


def _numeral(cell: str) -> Numeral | None:
    if negative := _MINUS_LAST.fullmatch(cell):
        cell = f"-{negative[1]}"
    bare = _NO_LEADING_ZERO.fullmatch(cell)
    return Numeral.of(f"{bare[1]}0{bare[2]}" if bare else cell)


def _numerals(column: Sequence[str]) -> dict[str, Numeral]:
    found = {cell: numeral for cell in dict.fromkeys(column) if (numeral := _numeral(cell))}
    # Beside `2,3,7` or `1.4.2`, `2,3` is a list or a version and no number.
    return found if all(numeral.readings for numeral in found.values()) else {}


def _settle(
    marks: set[Mark], column: Sequence[str], found: dict[str, Numeral], doubts: list[str]
) -> Mark:
    """Choose a column's decimal mark, and never in silence where the choice matters."""
    if len(marks) == 1:
        return next(iter(marks))
    for cell, numeral in found.items():
        if len(set((readings := numeral.readings).values())) > 1:
            doubt = (
                f"{cell!r} in row {column.index(cell) + 1}, under {column[0]!r}, could be "
                f"{readings['point']} or {readings['comma']}"
            )
            fix = "Name the decimal mark with --decimal point or --decimal comma."
            if marks:
                raise InputError(f"{doubt}, and the table uses both decimal marks. {fix}")
            doubts.append(f"{doubt}; it was read as {readings['point']}. {fix}")
            break
    return "point"
