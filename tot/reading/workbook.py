"""The cells of an xlsx workbook, as text."""

import datetime
import io
import re
import warnings
import zipfile
from contextlib import closing
from typing import Any, NamedTuple

from tot.base.errors import InputError
from tot.reading.limits import MAX_BYTES, MAX_LINES, MAX_VALUES, require_at_most

_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_PEEK_CELLS = 10_000
_CURRENCY = re.compile(r"(?<!\[)\$|[€£¥₹]")  # `[$` only opens a locale's section


class Sheet(NamedTuple):
    """A sheet's name and rows, blank ones too, and the later sheets that also hold something."""

    name: str
    rows: list[list[str]]
    others: list[str]


def is_workbook(data: bytes) -> bool:
    """Tell a spreadsheet's own format from text, whatever the file is called."""
    return data.startswith((_ZIP, _OLD_OFFICE))


def read_sheet(data: bytes, source: object) -> Sheet:
    """Return the first visible sheet that holds anything."""
    if data.startswith(_OLD_OFFICE):
        raise InputError(f"{source} is an old or a locked Office file; save it as xlsx or CSV")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # zipfile never unpacks more than a member declares.
            unpacked = sum(member.file_size for member in archive.infolist())
        require_at_most(MAX_BYTES, unpacked, "bytes once unpacked", source)
        with warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
            return _first_sheet(data, source)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets out whatever its zip and XML readers raise
        raise InputError(
            f"{source} is damaged or is not an xlsx workbook ({type(error).__name__}); "
            "save it as xlsx or CSV"
        ) from None


def _first_sheet(data: bytes, source: object) -> Sheet:
    from openpyxl import load_workbook

    with (
        closing(load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as values,
        closing(load_workbook(io.BytesIO(data), read_only=True)) as formulas,
    ):
        lines = cells = characters = 0
        visible = (sheet for sheet in values.worksheets if sheet.sheet_state == "visible")
        for sheet in visible:
            rows: list[list[str]] = []
            for row, written in zip(_rows(sheet), _rows(formulas[sheet.title]), strict=True):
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
                rows.append(["" if cell.value is None else _as_shown(cell) for cell in row])
            if any(map(any, rows)):
                others = [later.title for later in visible if not _is_empty(later)]
                return Sheet(sheet.title, rows, others)
    return Sheet("", [], [])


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
