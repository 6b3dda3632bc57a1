import csv
import datetime
import io
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from tot import InputError
from tot.reading import read_records, read_rows, split_rows, tables

TABLE = [["Item", "Price", "Share"], ["Tea, green", "$1,200.50", "45%"], ["Rice", "", "5%"]]
SHEET = "xl/worksheets/sheet1.xml"


@pytest.mark.parametrize(
    "text",
    [
        'Item,Price,Share\n"Tea, green","$1,200.50",45%\nRice,,5%\n',
        '\ufeffItem, Price, Share,\r\n\r\n"Tea, green" , "$1,200.50",45%,\r\n,,,\r\nRice,,5%,',
        "Item;Price;Share\nTea, green;$1,200.50;45%\nRice;;5%",
        "sep=;\nItem;Price;Share\nTea, green;$1,200.50;45%\nRice;;5%",
        "Item\tPrice\tShare\nTea, green\t$1,200.50\t45%\nRice\t\t5%",
        "Item | Price | Share\nTea, green | $1,200.50 | 45%\nRice | | 5%",
        'Item|Price|Share\n"Tea, green"|$1,200.50|45%\nRice||5%',
        "|Item|Price|Share|\n|:--|--:|---|\n|Tea, green|$1,200.50|45%|\n|Rice||5%|",
        "```\n| Item | Price | Share |\n|-|-|-|\n| Tea, green | $1,200.50 | 45% |\n"
        "| Rice | | 5% |\n```",
    ],
)
def test_every_form_gives_the_same_table(text):
    assert split_rows(text) == TABLE


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a;b\n1.200,50;2,5\n3,5;4,5", [["a", "b"], ["1.200,50", "2,5"], ["3,5", "4,5"]]),
        ("Price\n$1,200\n$1,300", [["Price"], ["$1,200"], ["$1,300"]]),
        ("Sales\nyear,units\n2020,100", [["Sales"], ["year", "units"], ["2020", "100"]]),
        (" | Mon\nAnn | 1, 2", [["", "Mon"], ["Ann", "1, 2"]]),
        ('a | b\n"Up" or down | x \\| y', [["a", "b"], ['"Up" or down', "x | y"]]),
        ('a\tb\n"Up" or down\t1', [["a", "b"], ['"Up" or down', "1"]]),
        ("a | b\n1 | 2\n-- | --", [["a", "b"], ["1", "2"], ["--", "--"]]),
        ('a,b\n"two\nlines",2', [["a", "b"], ["two\nlines", "2"]]),
        ("", []),
    ],
)
def test_cells_that_look_like_structure(text, rows):
    assert split_rows(text) == rows


def test_an_open_quote_is_named_by_its_line():
    with pytest.raises(InputError, match="line 3: a quoted cell is not closed"):
        split_rows('a,b\n1,2\n3,"4\n5,6')


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("Item,Price\nTV,1,200\nRadio,35", "1,200"),
        ("Item,Price\nTV,$1,200.50", "$1,200.50"),
        ("Item,Price\nTea,1,5\nRice,2,25", "1,5"),
        ("Item,Price,Note\nTV,1,200,new\nRadio,35,old", "1,200"),
        ("Item,Price,Note\nTV,1,200,\nRadio,35,", "1,200"),
    ],
)
def test_a_number_that_a_comma_split_is_refused(text, number):
    with pytest.raises(InputError, match=r"line 2: the row has .* put quotes") as caught:
        split_rows(text)
    assert repr(number) in str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1,2,\n3,4,",
        "a,b\n1,2,\n3,4",
        "1,2\n3,4,5",
        "Sales,May\na,b,c\nx,1,200",
        "a,b\nx,1,new",
    ],
)
def test_other_long_rows_are_kept(text):
    assert [list(filter(None, row)) for row in split_rows(text)] == [
        line.rstrip(",").split(",") for line in text.split()
    ]


@pytest.mark.parametrize(
    ("text", "last", "reading"),
    [
        ("Price\n1,5\n2,25\n3,75", ["3,75"], "one number"),
        ("Shop\nPrice\n7\n-1.200,5 €\n2,25 €", ["2,25 €"], "one number"),
        ("1,5\n2,25", ["2", "25"], "two cells"),
    ],
)
def test_a_column_of_decimal_commas_is_a_doubt(text, last, reading, caplog):
    doubts = []
    assert split_rows(text, on_doubt=doubts.append)[-1] == last
    assert f"it was read as {reading}" in doubts[0]
    split_rows(text)
    assert caplog.messages == doubts


CELLS = st.text('ab1 ,;"\n%', min_size=1, max_size=6).map(str.strip).filter(bool)


@given(st.lists(st.lists(CELLS, min_size=2, max_size=2), max_size=5), st.sampled_from(",;\t"))
def test_what_csv_writes_is_read_back(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["x", "y"], *rows])
    assert split_rows(text.getvalue()) == [["x", "y"], *rows]


@given(st.text('a1 ,;|\t"\n\r-:\\\0`', max_size=60))
def test_no_text_crashes(text):
    with suppress(InputError):
        assert all(any(row) for row in split_rows(text))


def saved(tmp_path, rows, formats=()):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    for cell, style in dict(formats).items():
        book.active[cell].number_format = style
    book.save(path := tmp_path / "table.xlsx")
    return path


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    parts[SHEET] = change(parts[SHEET])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return path


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    rows = [[], [None, *TABLE[0]], [None, "Tea, green", 1200.5, 0.45], [None, "Rice", None, 0.05]]
    assert read_rows(saved(tmp_path, rows, {"C3": '"$"#,##0.00', "D3": "0%", "D4": "0%"})) == TABLE
    rows = [[datetime.date(2024, 2, 1), 0.1 + 0.2, 7]]
    assert read_rows(saved(tmp_path, rows)) == [["2024-02-01", "0.3", "7"]]


def test_the_other_sheets_that_hold_anything_are_named(tmp_path, caplog):
    book = Workbook()
    for name in ("Cover", "Data", "Hidden"):
        book.create_sheet(name).append([name])
    book["Hidden"].sheet_state = "hidden"
    book.create_sheet("Blank")
    book.save(path := tmp_path / "book.xlsx")
    assert read_rows(path) == [["Cover"]]
    assert [record.value for record in read_records(path)] == ["Cover"]
    of_rows, of_records = caplog.messages
    assert of_rows == of_records
    assert "only the sheet 'Cover' was read, and not 'Data'." in of_rows


def test_a_formula_without_a_value_is_not_an_empty_cell(tmp_path):
    with pytest.raises(InputError, match="cell B1: its formula"):
        read_rows(saved(tmp_path, [[1, "=A1+1"]]))


def test_workbooks_that_would_blow_up(tmp_path, monkeypatch):
    def refused(change, cause):
        with pytest.raises(InputError, match=cause):
            read_rows(rewritten(saved(tmp_path, [[1]]), change))

    refused(lambda xml: xml + b" " * 2**26, "once unpacked")
    refused(lambda xml: b'<!DOCTYPE w [<!ENTITY a "aaaa">]>' + xml, "damaged")
    refused(lambda xml: xml[:-40], "damaged")
    monkeypatch.setattr(tables, "MAX_LINES", 1000)
    refused(lambda xml: xml.replace(b'row r="1"', b'row r="2000000000"'), "rows")
    monkeypatch.setattr(tables, "MAX_VALUES", 1000)
    refused(lambda xml: xml.replace(b'c r="A1"', b'c r="XFD1"'), "cells")


def test_an_old_workbook_says_what_to_do(tmp_path):
    (path := tmp_path / "table.xls").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(100))
    with pytest.raises(InputError, match="save it as xlsx or CSV"):
        read_rows(path)
