"""`tot solve --file` with a question that names columns, and `--csv`."""

import csv
import io
import json
import sys
from pathlib import Path

import pytest

ROWS = "Ticket No,Text,Amount\n007,Card charged twice,-5\n008,Où est {x}?,1.50\n"
ANSWERED = [
    ["Ticket No", "Text", "Amount", "answer", "share"],
    ["007", "Card charged twice", "-5", "billing", "1.0"],
    ["008", "Où est {x}?", "1.50", "delivery", "1.0"],
]


@pytest.fixture
def ask(tot, server):
    server.reply = lambda prompt, _: f"Answer: {'billing' if 'Card' in prompt else 'delivery'}"
    Path("rows.csv").write_text(ROWS, encoding="utf-8")

    def run(flags="", question="Topic of: {text}", file="rows.csv"):
        return tot("solve ask", question, "--file", file, "--csv", "out.csv", *flags.split())

    return run


def written():
    with Path("out.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(
    "content",
    [
        ROWS.encode(),
        ROWS.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        ("Tickets of May\n\n" + ROWS.replace(",", "\t")).encode("utf-16"),
        "".join(f",{line},\n" for line in ROWS.splitlines()).encode(),
    ],
)
def test_rows_come_back_with_their_answers(ask, server, content):
    Path("rows.csv").write_bytes(content)
    status, out, _ = ask()
    assert (status, written()) == (0, ANSWERED)
    assert out.startswith("Answered 2 of 2 problems")
    assert any("Topic of: Où est {x}?" in prompt for prompt in server.prompts)


def test_braces_that_name_no_column_stay_text(ask):
    question = r'{TICKET_NO} { text } {{text}} \frac{1}{2} {} {"a": {"b": 1}}'
    [shown] = ask("--dry-run --json", question).objects
    assert shown["inputs"][0] == r'007 Card charged twice {text} \frac{1}{2} {} {"a": {"b": 1}}'
    assert not Path("out.csv").exists()


def test_json_lines_on_stdin(ask, monkeypatch):
    data = b'{"id": 5, "text": "Card", "tags": ["a"]}\n{"id": 6, "note": null}\n'
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    outcome = ask("--json", file="-")
    assert (outcome.status, outcome.objects[0]["id"]) == (2, "5")
    assert "stdin, line 2: it has no field called 'text'" in outcome.err
    assert written() == [
        ["id", "text", "tags", "note", "answer", "share"],
        ["5", "Card", '["a"]', "", "billing", "1.0"],
        ["6", "", "", "", "", ""],
    ]


def test_without_a_question_and_with_headings_that_are_taken(tot, ask):
    Path("rows.csv").write_text("Ask,Answer,x,x\nCard?,mine,1,2\n,none,3,4\n")
    assert tot("solve ask --file rows.csv --problem-column ask --csv out.csv").status == 2
    assert written() == [
        ["Ask", "Answer", "x", "x", "tot_answer", "share"],
        ["Card?", "mine", "1", "2", "billing", "1.0"],
        ["", "none", "3", "4", "", ""],
    ]


def test_each_field_of_a_typed_answer_has_a_column(ask, server):
    record = {"text": "=1+1", "urgent": True, "tags": ["a", "b"], "due": None}
    server.reply = lambda prompt, _: json.dumps(record)
    schema = {"type": "object", "properties": {name: {} for name in record}}
    Path("schema.json").write_text(json.dumps(schema))
    assert ask("--output schema.json").status == 0
    header, first, _ = written()
    assert header[3:] == ["answer", "share", "tot_text", "urgent", "tags", "due"]
    assert json.loads(first[3]) == record
    assert first[4:] == ["1.0", "'=1+1", "true", '["a", "b"]', ""]


def test_no_cell_becomes_a_formula(ask, server):
    server.reply = lambda prompt, _: "Answer: @SUM(A1)"
    Path("rows.csv").write_text("text,=h\n=cmd(),-1+2\n+x,-1.5e3\n")
    ask()
    assert [row[:3] for row in written()] == [
        ["text", "'=h", "answer"],
        ["'=cmd()", "'-1+2", "'@SUM(A1)"],
        ["'+x", "-1.5e3", "'@SUM(A1)"],
    ]


@pytest.mark.parametrize(
    ("flags", "question", "cause"),
    [
        ("", "{text} {body} {to}", "called 'body' or 'to'; there are only 'ticket no', 'text'"),
        ("", "{body}", "no column or field called 'body'"),
        ("--problem-column text", "{text}", "--problem-column"),
        ("--csv rows.csv", "{text}", "also uses"),
        ("--csv mine.csv", "{text}", "did not write"),
        ("--csv run-2.csv --save run.csv", "{text}", "also uses"),
    ],
)
def test_what_is_refused_before_any_call(ask, server, flags, question, cause):
    Path("mine.csv").write_text("mine")
    status, _, err = ask(flags, question)
    assert (status, server.requests) == (2, [])
    assert cause in err


@pytest.mark.parametrize(("fault", "status"), [("--max-calls 1", 1), ("--retries 0", 3)])
def test_an_unfinished_vote_is_left_empty_until_a_rerun(ask, server, fault, status):
    is_down = status == 3

    def reply(prompt, choice):
        if "Card" not in prompt:
            return "Answer: delivery"
        waves = sum("Card" in each for each in server.prompts)
        if waves > 1 and is_down:
            raise RuntimeError
        return f"Answer: {'other' if (waves, choice) == (1, 0) else 'billing'}"

    server.reply = reply
    assert ask(fault).status == status
    assert [row[3:] for row in written()[1:]] == [["", ""], ["delivery", "1.0"]]
    is_down = False
    assert ask().status == 0
    assert written()[1][3] == "billing"


def test_a_total_cap_holds_and_the_same_command_goes_on(ask, server):
    Path("rows.csv").write_text("text\n" + "".join(f"Parcel {n}\n" for n in range(40)))
    server.reply = lambda prompt, _: "It is late. " * 5 + "\nAnswer: delivery"
    flags, answered = "--price 1,1 --max-tokens 50 --max-cost 0.0009", [0]
    while ask(flags).status == 1:
        assert len(written()) == 41
        answered.append(sum(bool(row[1]) for row in written()[1:]))
        assert answered[-2] < answered[-1] < 40
    assert len(answered) > 1
    assert [row[1] for row in written()[1:]] == ["delivery"] * 40
    assert len(server.requests) == 40


def test_a_run_that_answers_nothing_keeps_the_earlier_file(ask):
    ask()
    assert ask("--offline --seed 1").status == 3
    assert written() == ANSWERED
