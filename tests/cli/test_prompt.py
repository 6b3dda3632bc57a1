import json
from pathlib import Path

import pytest

ROWS = [(f"ticket {n}, é", ["billing", "login"][n % 2]) for n in range(24)]


def csv(header, rows=ROWS):
    return "\r\n".join([header, *(f'"{text}",{label}' for text, label in rows)])


@pytest.fixture
def tune(tot, server):
    def reply(prompt, _):
        return "Say billing or login." if "instruction" in prompt else "billing"

    server.reply = reply
    Path("prompt.txt").write_text("Name the team that should get this ticket.\n")

    def run(content, *more, name="tickets.csv"):
        Path(name).write_text(content, encoding="utf-8-sig")
        return tot(f"solve prompt -q --start prompt.txt --examples {name} --out tuned", *more)

    return run


@pytest.mark.parametrize(
    ("content", "flags", "name"),
    [
        (csv("Text,Label"), (), "tickets.csv"),
        (csv("body,Our Team"), ("--input-column", "body", "--label-column", "Our Team"), "t.csv"),
        ("\n".join(json.dumps({"question": q, "answer": a}) for q, a in ROWS), (), "t.jsonl"),
    ],
)
def test_it_writes_the_messages_and_the_instruction(tune, server, content, flags, name):
    ran = tune(content, "--json", "--max-evaluations", 120, *flags, name=name)
    assert ran.status == 0, ran.err
    messages = json.loads(Path(ran.objects[0]["messages_file"]).read_text())
    assert messages[0]["content"] == Path("tuned/instruction.txt").read_text()
    last = server.requests[0]["messages"][-1]
    assert last["content"] in dict(ROWS)
    assert any(request["messages"][:-1] == messages for request in server.requests)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (csv("text,team"), "--label-column"),
        (csv("mail,label"), "--input-column"),
        (csv("text,label", [*ROWS, ("last", "")]), "example 25 has no right reply"),
        ("", "no examples"),
    ],
)
def test_a_bad_file_is_refused_before_any_call(tune, server, content, cause):
    ran = tune(content)
    assert (ran.status, server.requests) == (2, [])
    assert cause in ran.err


def test_a_file_of_the_users_is_not_replaced(tune, server):
    Path("tuned").mkdir()
    Path("tuned/instruction.txt").write_text("mine")
    assert (tune(csv("text,label")).status, server.requests) == (2, [])
    assert Path("tuned/instruction.txt").read_text() == "mine"
