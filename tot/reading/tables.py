"""Rows of cells from CSV with any separator, pipe text, Markdown and xlsx."""

import csv
import datetime
import io
import logging
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import pairwise, takewhile
from typing import Any, NamedTuple, TypeAlias

from tot.base.errors import InputError
from tot.parsing.markup import unfenced
from tot.reading.files import FilePath, decode, read_bytes
from tot.reading.limits import MAX_BYTES, MAX_LINES, MAX_PROBLEM, MAX_VALUES, require_at_most

SEPARATORS = "\t|;,"
"""Those least likely to be part of a cell come first."""

OnDoubt: TypeAlias = Callable[[str], object]

log_doubt = logging.getLogger("tot.reading").warning

_SAMPLE = 65_536
_MAX_OPEN_QUOTES = 20
_DECLARED = re.compile(r'"?sep=(.)"?[ ,;\t]*(?=\n|$)', re.IGNORECASE)
_QUOTED = re.compile(r'(?<![^\n\t|;,]) ?"(?:[^"]|"")*+"')
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_NUMBER = re.compile(r"[^\w,]{0,3}\d[\d.,]*+[^\w,]{0,3}")
_DECIMAL_COMMA = re.compile(r"[^\w,]{0,3}\d[\d.]*+,\d++[^\w,]{0,3}")
_RULE = re.compile(r"[ \t|:+]*+[-=][ \t|:+=-]*")
_PIPE = re.compile(r"(?<!\\)\|")

_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_PEEK_CELLS = 10_000
_CURRENCY = re.compile(r"(?<!\[)\$|[€£¥₹]")  # `[$` only opens a locale's section


class FileRow(NamedTuple):
    """A row's cells, and the line that it starts on."""

    line: int
    cells: list[str]


def read_rows(path: FilePath, *, on_doubt: OnDoubt | None = None) -> list[list[str]]:
    """Return the table in a file: an xlsx workbook's first sheet, or text as `split_rows` reads."""
    data = read_bytes(path)
    if is_workbook(data):
        return _cells(sheet_rows(data, path, on_doubt or log_doubt))
    return _text_table(decode(data, path), path, on_doubt or log_doubt)


def split_rows(text: str, *, on_doubt: OnDoubt | None = None) -> list[list[str]]:
    """Split CSV with any separator, pipe text or a Markdown table into stripped cells.

    Blank rows, rules and blank outer columns are left out. A title stays, as a row; rows may
    differ in length. Where there is a second way to read the table, `on_doubt` gets a sentence
    that says so. By default that is logged as a warning.
    """
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return _text_table(text, "the table", on_doubt or log_doubt)


def _text_table(text: str, source: object, on_doubt: OnDoubt) -> list[list[str]]:
    text = unfenced(text)
    separator = guess_separator(text)
    if separator == "," and not _DECLARED.match(text):
        separator = _comma_or_none(text, source, on_doubt)
    rows = []
    for row in text_rows(text, separator, source):
        if isinstance(row, InputError):
            raise row
        rows.append(row)
    if separator == ",":
        _refuse_split_numbers(rows, source)
    return _cells(rows)


def _comma_or_none(text: str, source: object, on_doubt: OnDoubt) -> str | None:
    """Lines such as `2,25` are one column if they have one heading, and else two."""
    lines = [line.strip() for line in text[:_SAMPLE].split("\n") if line.strip()]
    if len(text) > _SAMPLE:
        del lines[-1]  # it may be cut short
    with_comma = [line for line in lines if "," in line]
    if not with_comma or not all(map(_DECIMAL_COMMA.fullmatch, with_comma)):
        return ","
    has_heading = not _NUMBER.fullmatch(lines[0])
    on_doubt(
        f"In {source}, {with_comma[0]!r} could be one number or two cells; it was read as "
        f"{'one number' if has_heading else 'two cells'}. Put quotes around each number, "
        "or give each of two columns a heading."
    )
    return None if has_heading else ","


def _refuse_split_numbers(rows: list[FileRow], source: object) -> None:
    """Refuse `TV,1,200` under `Item,Price`: it has a comma too many, between digits."""
    above = list(takewhile(lambda row: not any(map(_NUMBER.fullmatch, row.cells)), rows))
    width = max((len(row.cells) for row in above), default=0)  # a title may have a comma too
    if width < 2:
        return  # there is no header
    body = rows[len(above) :]
    uneven = len({len(row.cells) for row in body}) > 1
    for row in body:
        if len(row.cells) <= width:
            continue
        # If only an empty cell is left over, the row may just end with a comma.
        is_spilled = any(row.cells[width:])
        for left, right in pairwise(row.cells):
            is_number = _DECIMAL_COMMA.fullmatch(f"{left},{right.partition('.')[0]}")
            if is_number and (is_spilled or (uneven and _THOUSANDS.search(f"{left},{right}"))):
                raise InputError(
                    f"{source}, line {row.line}: the row has {len(row.cells)} cells and the header "
                    f"has {width}. If {f'{left},{right}'!r:.40} is one number, put quotes around "
                    "it; if not, give every column a heading"
                )


def guess_separator(text: str) -> str | None:
    """Return the separator that splits the most lines, the most evenly; None for one column."""
    if declared := _DECLARED.match(text):
        return declared[1]
    lines = [line for line in _QUOTED.sub("", text[:_SAMPLE]).split("\n") if line.strip()]

    def evidence(separator: str) -> tuple[int, int]:
        widths = Counter(line.count(separator) for line in lines if separator in line)
        return widths.total(), max(widths.values(), default=0)

    best = max(SEPARATORS, key=evidence)
    if lines and best not in lines[0]:
        # A title, or the heading of a single column whose cells happen to hold the separator.
        only_in_numbers = best == "," and not any("," in _THOUSANDS.sub("", x) for x in lines)
        if only_in_numbers or evidence(best)[0] < min(2, len(lines)):
            return None
    return best


def text_rows(text: str, separator: str | None, source: object) -> Iterator[FileRow | InputError]:
    """Give the rows of a text that hold anything. A broken one is an error in its place."""
    require_at_most(MAX_LINES, text.count("\n"), "lines", source)
    require_at_most(MAX_VALUES, text.count(separator or "\n"), "cells", source)
    lines = text.split("\n")
    if _DECLARED.match(text):
        lines[0] = ""
    is_piped = separator == "|" and (" | " in text or any(map(_RULE.fullmatch, lines)))
    rows = _piped_rows(lines) if is_piped else _quoted_rows(lines, separator, source)
    return (row for row in rows if isinstance(row, InputError) or any(row.cells))


def _piped_rows(lines: list[str]) -> Iterator[FileRow]:
    """Read pipe text or Markdown, where quotes mean nothing."""
    piped = 0
    for number, line in enumerate(lines, 1):
        piped += "|" in line
        # Short dashes are a rule only right under the header; elsewhere they mean "no value".
        is_rule = _RULE.fullmatch(line) and (piped == 2 or "---" in line or "===" in line)
        if not is_rule:
            yield FileRow(number, [cell.strip().replace("\\|", "|") for cell in _PIPE.split(line)])


def _quoted_rows(
    lines: list[str], separator: str | None, source: object
) -> Iterator[FileRow | InputError]:
    start = broken = 0
    while start < len(lines):
        rest = (lines[index] + "\n" for index in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator or "\0", skipinitialspace=True, strict=True)
        first = start
        try:
            for cells in reader:
                yield FileRow(start + 1, [cell.strip() for cell in cells])
                start = first + reader.line_num
        except csv.Error as error:
            row = _loosely_quoted(lines[start], separator) if "limit" not in str(error) else None
            start += 1
            # Reading starts again on the next line, so long failures must not come without end.
            broken += first + reader.line_num > start + 1
            failure = InputError(
                f"{source}, line {start}: a quoted cell is not closed where it should be, "
                f"or a cell has more than {MAX_PROBLEM:,} characters"
            )
            if broken > _MAX_OPEN_QUOTES:
                raise failure from None
            yield failure if row is None else FileRow(start, [cell.strip() for cell in row])


def _loosely_quoted(line: str, separator: str | None) -> list[str] | None:
    """Read a line that is not strict CSV, if what it means is still plain."""
    if separator in (None, "\t"):
        return line.split(separator or "\n")  # these are often written with no quoting at all
    unpadded = re.sub(f'" +(?={re.escape(separator)}|$)', '"', line)
    with suppress(csv.Error):
        return next(csv.reader([unpadded], delimiter=separator, skipinitialspace=True, strict=True))
    return None


def _cells(rows: Iterable[FileRow]) -> list[list[str]]:
    table = [row.cells for row in rows]
    # A title has one cell, and says nothing about where the table's own columns begin.
    body = [cells for cells in table if len(cells) > 1]
    used = {column for cells in body for column, cell in enumerate(cells) if cell}
    first, last = min(used, default=0), max(used, default=0)
    return [cells[first : last + 1] if len(cells) > 1 else cells for cells in table]


def is_workbook(data: bytes) -> bool:
    """Tell a spreadsheet's own format from text, whatever the file is called."""
    return data.startswith((_ZIP, _OLD_OFFICE))


def sheet_rows(data: bytes, source: object, on_doubt: OnDoubt) -> list[FileRow]:
    """Return the rows of the first visible sheet that holds anything, and name other such."""
    from openpyxl import load_workbook

    if data.startswith(_OLD_OFFICE):
        raise InputError(f"{source} is an old or a locked Office file; save it as xlsx or CSV")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # zipfile never unpacks more than a member declares.
            unpacked = sum(member.file_size for member in archive.infolist())
        require_at_most(MAX_BYTES, unpacked, "bytes once unpacked", source)
        with (
            warnings.catch_warnings(action="ignore"),  # about styles, which we do not read
            closing(load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as values,
            closing(load_workbook(io.BytesIO(data), read_only=True)) as formulas,
        ):
            rows, names = _first_sheet(values, formulas, source)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets out whatever its zip and XML readers raise
        raise InputError(
            f"{source} is damaged or is not an xlsx workbook ({type(error).__name__}); "
            "save it as xlsx or CSV"
        ) from None
    if len(names) > 1:
        on_doubt(
            f"In {source}, only the sheet {names[0]!r} was read, and not "
            f"{', '.join(map(repr, names[1:])):.200}. To read another, move it to the front."
        )
    return rows


def _first_sheet(values: Any, formulas: Any, source: object) -> tuple[list[FileRow], list[str]]:
    """Return its rows, and the names of all the sheets that hold something."""
    lines = cells = characters = 0
    visible = (sheet for sheet in values.worksheets if sheet.sheet_state == "visible")
    for sheet in visible:
        rows = []
        both = zip(_rows(sheet), _rows(formulas[sheet.title]), strict=True)
        for line, (row, written) in enumerate(both, 1):
            lines, cells = lines + 1, cells + len(row)
            require_at_most(MAX_LINES, lines, "rows", source)
            require_at_most(MAX_VALUES, cells, "cells", source)
            # A workbook stores a text once, however many cells show it.
            characters += sum(len(cell.value) for cell in row if isinstance(cell.value, str))
            require_at_most(MAX_BYTES, characters, "characters", source)
            for cell, formula in zip(row, written, strict=True):
                if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
                    raise InputError(
                        f"{source}, cell {formula.coordinate}: its formula was never worked "
                        "out; open the file in a spreadsheet program and save it"
                    )
            if any(shown := ["" if cell.value is None else _as_shown(cell) for cell in row]):
                rows.append(FileRow(line, shown))
        if rows:
            return rows, [sheet.title, *(later.title for later in visible if not _is_empty(later))]
    return [], []


def _is_empty(sheet: Any) -> bool:
    """Look at a sheet's start only: one that goes on past it is taken to hold something."""
    seen = 0
    for row in _rows(sheet):
        seen += 1 + len(row)
        if seen > _PEEK_CELLS or any(cell.value is not None for cell in row):
            return False
    return True


def _rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some writers declare a wrong size
    return sheet.iter_rows()


def _as_shown(cell: Any) -> str:
    """Keep what a number's format says about its meaning: percent, or a currency."""
    value = cell.value
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).strip()
    style = cell.number_format or ""
    if "%" in re.sub(r'"[^"]*"|\\.', "", style):
        return f"{value * 100:.15g}%"
    if currency := _CURRENCY.search(style):
        cents = ".00" in style and round(value, 2) == value
        amount = format(abs(value), ("," if "," in style else "") + (".2f" if cents else ".15g"))
        return f"{'-' if value < 0 else ''}{currency[0]}{amount}"
    return str(value) if isinstance(value, int) else f"{value:.15g}"
