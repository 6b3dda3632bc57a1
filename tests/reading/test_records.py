from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from tot import Domain, InputError
from tot.reading import Record, read_records

KEYED = [("a", "One, or two?", "1"), ("b", "Why?", None)]


@pytest.fixture
def read(tmp_path):
    def problems(name, text):
        (path := tmp_path / name).write_text(text, encoding="utf-8")
        return [
            str(each).removeprefix(f"{path}, ")
            if isinstance(each, InputError)
            else (each.id, each.input, each.expected)
            for each in Domain().read(path)
        ]

    return problems


ENTRIES = (
    '{"id": "a", "question": "One, or two?", "answer": "1"}',
    '{"ID": "b", "Question": "Why?"}',
)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.csv", 'id,question,answer\na,"One, or two?",1\nb,Why?,\n'),
        ("q.csv", "Questions;;\n;;\nID ; Question ; Expected Answer\na;One, or two?;1\n;;\nb;Why?"),
        ("q.csv", 'id,question,answer\na,"One, or two?",1\nid,question,answer\nb,Why?,'),
        ("q.txt", "id\tproblem\tanswer\na\tOne, or two?\t1\nb\tWhy?\t"),
        ("q.md", "# Quiz\n\n|id|question|answer|\n|-|-|-|\n|a|One, or two?|1|\n|b|Why?||"),
        ("q.json", "[{},\n{}]".format(*ENTRIES)),
        ("q.json", '{{"version": 1, "problems": [{}, {}]}}'.format(*ENTRIES)),
        ("q.json", '{"a": {"question": "One, or two?", "answer": "1"}, "b": {"text": "Why?"}}'),
        ("q.jsonl", "{}\n\n{}\n".format(*ENTRIES)),
        ("q.json", "{}\n{}".format(*ENTRIES)),
        ("q.json", "```json\n[{},\n{}]\n```\n".format(*ENTRIES)),
        ("q.csv", '```csv\nid,question,answer\na,"One, or two?",1\nb,Why?,\n```'),
        ("q", "{}\n{}".format(*ENTRIES)),
    ],
)
def test_every_form_gives_the_same_problems(read, name, text):
    assert read(name, text) == KEYED


def test_a_workbook_of_problems(tmp_path):
    book = Workbook()
    for row in [
        ["Quiz"],
        [],
        ["id", "Question", "Answer"],
        ["a", "One, or two?", 1],
        ["b", "Why?"],
    ]:
        book.active.append(row)
    book.save(path := tmp_path / "q.xlsx")
    assert [(each.id, each.input, each.expected) for each in Domain().read(path)] == KEYED


@pytest.mark.parametrize(
    "line",
    ["Question, or answer?", "[Hard] Why?", "{x} is what?", '"Up" is a film; when?', "# of cats?"],
)
def test_a_line_of_text_stays_as_it_is(read, line):
    assert read("q.txt", f"{line}\n\nWhy, then?\n") == [
        ("1", line, None),
        ("2", "Why, then?", None),
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("q.csv", "id,question\n1,A?\n2,\n3,C?", "line 3: no problem was given"),
        ("q.csv", "id,question\n1,A?\n2,B, b?\n3,C?", "line 3: the row has more cells"),
        ("q.csv", 'id,question\n1,A?\n2,"B?\n3,C?', "line 3: a quoted cell is not closed"),
        ("q.csv", "A?\nB, b?\nC?", None),
        ("q.jsonl", '"A?"\n{"question": \n"C?"', "line 2: not valid JSON"),
        ("q.json", '["A?",\n\n {"title": "B?"},\n "C?"]', "line 3: no column or field is called"),
        ("q.txt", f"A?\n{'b' * 200_000}\nC?", "line 2: the problem is too large"),
    ],
    ids=range(7),
)
def test_a_bad_entry_is_named_by_its_line_and_loses_no_other(read, name, text, cause):
    first, second, third = read(name, text)
    assert (first, third) == (("1", "A?", None), ("3", "C?", None))
    assert second.startswith(cause) if cause else second == ("2", "B, b?", None)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.txt", "A?\nB?\nProblem:\nC?"),
        ("q.txt", "# Quiz\nA?\n\nQuestion\nB?\nC?"),
        ("q.txt", "Questions:\nA?\nB?\nQuestions:\nC?"),
        ("q.csv", "A?\nquestion\nB?\nC?"),
        ("q.csv", "Problem,Question,Answer\n1,A?,\n2,B?,\n3,C?,"),
        ("q.csv", "Question,Text\nQ1,A?\nQ2a,B?\n1.3,C?"),
    ],
)
def test_a_heading_or_a_row_number_is_no_problem_and_hides_none(read, caplog, name, text):
    assert [input for _, input, _ in read(name, text)] == ["A?", "B?", "C?"]
    assert not caplog.text


def test_a_late_heading_is_not_asked(read):
    assert len(read("q.txt", "A?\nB?\nC?\nD?\nE?\nProblem:\nF?")) == 6


@pytest.mark.parametrize(
    ("name", "text", "doubt"),
    [
        ("q.txt", "Name a prime\nProblem:\nWhy?", "line 1: all that is above line 2 was taken"),
        ("q.csv", "Why,4\nquestion,answer\nHow,5", "line 1: all that is above line 2 was taken"),
        ("q.csv", "0,4,9,10,13\n1,2,4,6,8", "line 1: the first column may number the rows"),
        ("q.csv", "0,1,2,3\n4,9,10,13", "line 1: this may be a header"),
        ("q.csv", "question,answer\nOne plus one?,2\nTotal,2", "line 3: this may be a total"),
    ],
)
def test_what_could_be_read_two_ways_is_said(tmp_path, name, text, doubt):
    (path := tmp_path / name).write_text(text)
    doubts = []
    assert list(read_records(path, columns=["problem", "question"], on_doubt=doubts.append))
    assert [doubt in each for each in doubts] == [True]


def test_padding_short_rows_is_within_the_limit_on_cells(tmp_path, monkeypatch):
    monkeypatch.setattr("tot.reading.records.MAX_VALUES", 100)
    (path := tmp_path / "q.csv").write_text("id,a,b,c,d\n" + "1,2\n" * 21)
    with pytest.raises(InputError, match="cells"):
        list(read_records(path, columns=["id"]))


def test_ids_are_distinct_and_zero_is_a_value(read):
    text = '[{"id": 0, "text": "A", "answer": 0}, {"id": 0, "text": "B"}]'
    assert read("q.json", text) == [("0", "A", 0), ("0#2", "B", None)]


def test_files_that_cannot_be_read_at_all(read):
    with pytest.raises(InputError, match="2 columns are called 'question'"):
        read("q.csv", "question,Question\na,b")
    with pytest.raises(InputError, match="line 3: not valid JSON"):
        read("q.json", '[\n"a",\n')


def test_an_object_with_a_list_can_be_one_entry(tmp_path):
    (path := tmp_path / "q.json").write_text('\n{"Sentences": ["A.", "B."]}')
    found = list(read_records(path, columns=["sentences"]))
    assert found == [Record(2, {"sentences": ["A.", "B."]})]


PIECES = st.sampled_from([*'[]{}",;|\t\n:1 -', "question", '"question"', "id", "data", "null"])


@given(st.lists(PIECES, max_size=25), st.sampled_from([".txt", ".csv", ".json", ".jsonl"]))
def test_no_file_crashes(tmp_path_factory, pieces, suffix):
    (path := tmp_path_factory.getbasetemp() / f"any{suffix}").write_text("".join(pieces))
    with suppress(InputError):
        for each in Domain().read(path):
            assert "line " in str(each) if isinstance(each, InputError) else each.input


def test_a_row_keeps_its_headings_and_cells_as_they_are_written(tmp_path):
    (path := tmp_path / "rows.csv").write_text("Question,My Note\nWhy?\n")
    [row] = read_records(path, columns=["question"])
    assert (row.header, row.cells) == (["Question", "My Note"], ["Why?", ""])
