import csv
import io
from itertools import repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from chameleon_adapter import Table, tables
from chameleon_adapter.numerals import cell_value
from tot import InputError

ROWS = (("Item", "Price", "Share"), ("desk", "$1200.50", "45%"), ("lamp", "$8.00", ""))
FORMS = {
    "pipes.txt": "Item | Price | Share\ndesk | $1,200.50 | 45%\nlamp | $8.00 | ",
    "table.md": "|Item|Price|Share|\n|:--|--:|---|\n|desk|$1,200.50|45%|\n|lamp|$8.00||\n",
    "commas.csv": 'Item,Price,Share\r\ndesk,"$1,200.50",45%\r\n,,\r\nlamp,$8.00,\r\n',
    "german.csv": "Stock;;\n\nItem;Price;Share\ndesk;$1.200,50;45 %\nlamp;$8,00;\n",
    "tabs.tsv": "Item\tPrice\tShare\ndesk\t$1 200.50\t45%\nlamp\t$8.00\n",
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_form_gives_the_same_table(tmp_path, name, encoding):
    (tmp_path / name).write_bytes(FORMS[name].encode(encoding))
    table = Table.read(tmp_path / name)
    assert (table.rows, table.doubts) == (ROWS, ())
    assert table.title == ("Stock" if name == "german.csv" else "")


def test_a_workbook_gives_the_same_table(tmp_path):
    book = Workbook()
    for row in (ROWS[0], ("desk", 1200.5, 0.45), ("lamp", 8, None)):
        book.active.append(row)
    book.active["B2"].number_format = book.active["B3"].number_format = '"$"#,##0.00'
    book.active["C2"].number_format = "0%"
    book.save(tmp_path / "book.xlsx")
    assert Table.read(tmp_path / "book.xlsx").rows == ROWS


def column(*cells, **options):
    table = Table.from_rows([["n", "x"], *([cell, "x"] for cell in cells)], **options)
    return [row[0] for row in table.rows[1:]], table.doubts


def test_the_column_or_the_setting_settles_a_doubt():
    assert column("1.200", "3,5") == (["1200", "3.5"], ())
    assert column("1,200", "3.5") == (["1200", "3.5"], ())
    assert column("$1,200", "7") == (["$1200", "7"], ())
    assert column("1,200", decimal="comma") == (["1.200"], ())


def test_full_width_digits_and_exponents_are_numbers():
    cells, _ = column("１２００.５０", "1.2005E+03")
    assert list(map(cell_value, cells)) == [1200.5, 1200.5]


def test_a_fraction_needs_no_zero_in_front():
    cells, _ = column(".5", "-.25", "$.99", ".300", "(.5)", ".5%", "1.5", ".com")
    assert list(map(cell_value, cells)) == [0.5, -0.25, 0.99, 0.3, -0.5, 0.5, 1.5, ".com"]
    assert column(",5", "1.200") == (["0.5", "1200"], ())


def test_a_minus_may_follow_an_amount():
    assert column("1,235.75-", "2020-", "3") == (["-1235.75", "2020-", "3"], ())


def test_doubts_about_the_layout_reach_the_table(tmp_path):
    table = Table.parse("Price\n1,5\n2,25")
    assert table.rows == (("Price",), ("1.5",), ("2.25",))
    assert "one number or two cells" in table.doubts[0]
    [doubt] = Table.parse("Stock\nItem;Price\nTea;2\nTV; used;90").doubts
    assert "Row 3 is longer than the first, so '90' has no heading" in doubt
    book = Workbook()
    book.active.append(["Exported from Shop"])
    book.create_sheet("Data").append(["Item", "Price"])
    book.save(tmp_path / "book.xlsx")
    [doubt] = Table.read(tmp_path / "book.xlsx").doubts
    assert "not 'Data'" in doubt


RAGGED = [[f"c{number}" for number in range(5000)], *[["a", "1"]] * 1001]


@pytest.mark.parametrize("separator", [",", "\t", " | "])
def test_a_ragged_text_is_refused_before_it_is_padded(separator):
    with pytest.raises(
        InputError, match="1,002 rows of up to 5,000 cells make more than 5,000,000"
    ):
        Table.parse("\n".join(map(separator.join, RAGGED)))


def test_a_ragged_workbook_is_refused_before_it_is_padded(tmp_path):
    book = Workbook()
    for row in RAGGED:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match=r"book\.xlsx: the table is too large"):
        Table.read(tmp_path / "book.xlsx")


@pytest.mark.parametrize("rows", [RAGGED, repeat(["a"]), repeat([]), [repeat("a")]])
def test_rows_without_end_are_refused(rows, monkeypatch):
    monkeypatch.setattr(tables, "MAX_CELLS", 10_000)
    with pytest.raises(InputError, match="more than 10,000 cells"):
        Table.from_rows(rows)


def test_a_doubt_that_nothing_settles_is_named():
    cells, [doubt] = column("7", "1,200")
    assert cells == ["7", "1200"]
    assert "'1,200' in row 3, under 'n', could be 1200 or 1.200" in doubt
    with pytest.raises(InputError, match=r"'1,200' in row 4.*both decimal marks.*--decimal"):
        column("1.5", "2,5", "1,200")


@pytest.mark.parametrize(
    "cells", [("2,3", "2,3,7"), ("2, 3", "4"), ("1.4.2", "1.400"), ("007", "25.12.2026"), ("=1+1",)]
)
def test_what_is_no_number_stays_as_it_is(cells):
    assert column(*cells) == (list(cells), ())


@pytest.mark.parametrize(
    ("cell", "value"),
    [("$1,200.50", 1200.5), ("45%", 45), ("-$3", -3), ("(20)", -20), ("", None), ("007", "007")],
)
def test_what_a_program_sees(cell, value):
    assert cell_value(cell) == value


@pytest.mark.parametrize(("content", "cause"), [(None, "cannot read"), ("\n,,\n", "empty")])
def test_a_missing_or_empty_table_is_named(tmp_path, content, cause):
    if content:
        (tmp_path / "t.csv").write_text(content)
    with pytest.raises(InputError, match=cause) as caught:
        Table.read(tmp_path / "t.csv")
    assert "t.csv" in str(caught.value)


@given(st.lists(st.decimals(-(10**9), 10**9, places=2), min_size=1), st.sampled_from(",;\t"))
def test_both_ways_to_write_numbers_give_the_same_table(values, separator):
    for marks in ({}, str.maketrans(",.", ".,")):
        file = io.StringIO()
        rows = [("name", "value"), *(("x", f"{value:,}".translate(marks)) for value in values)]
        csv.writer(file, delimiter=separator).writerows(rows)
        assert [row[1] for row in Table.parse(file.getvalue()).rows[1:]] == list(map(str, values))


@given(st.text() | st.text('0123456789.,;|$%-("\n\t a'))
def test_any_text_is_a_rectangle_or_an_input_error(text):
    try:
        table = Table.parse(text)
    except InputError:
        return
    assert {len(row) for row in table.rows} == {table.width}
    assert len(table.show().split("\n")) == len(table.rows)
    assert all((cell_value(cell) is None) == (not cell) for row in table.rows for cell in row)


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("Stem | Leaf\n0 | 7\n4 | 1, 1, 9\n5 |\n12 | 0", ["7", "41", "41", "49", "120"]),
        ("Stem | Leaf\nwoody | oval", []),
        ("Stem | Leaf\n4 | 12", []),
        ("Day | Sales\n4 | 1", []),
    ],
)
def test_only_a_stem_and_leaf_plot_is_written_out_as_numbers(text, numbers):
    assert tables.stem_and_leaf(Table.parse(text)) == numbers
