import json
from datetime import date
from typing import Literal

import pytest

from tot import FunctionModel, Price, Problem
from tot.bench import Method, Sweep, read_trials
from tot.cli import main
from tot_tasks.ask import AskDomain

PROBLEMS = [Problem(f"Repeat #{n}#", id=str(n), expected=n) for n in range(20)]
SCHEMA = {
    "type": "object",
    "properties": {"vendor": {"type": "string"}, "total": {"type": "number"}},
    "required": ["vendor", "total"],
}


def cheap(prompt, choice):
    """It is at a loss on one problem in four."""
    n = int(prompt.split("#")[1])
    return f"Answer: {n if n % 4 else 100 + choice}"


def dear(prompt):
    return f"Answer: {prompt.split('#')[1]}"


def sweep(folder, price):
    small = FunctionModel(lambda r: cheap(r.prompt, r.index), name="small", price=Price(1, 1))
    large = FunctionModel(lambda r: dear(r.prompt), name="large", price=Price(price, price))
    methods = ["cot", Method("cot", model=large), Method("default", k=3, escalate=large)]
    return Sweep(AskDomain(), methods, model=small, problems=PROBLEMS, folder=folder)


@pytest.mark.parametrize(("price", "verdict"), [(100, "It pays"), (1, "It does not pay")])
async def test_a_cascade_beside_each_model_alone(tmp_path, price, verdict):
    report = await sweep(tmp_path, price).run()
    small, large, cascade = report.rows
    assert [row.accuracy.value for row in report.rows] == [0.75, 1, 1]
    assert (cascade.method, cascade.escalated) == ("default k=3 escalate=large", 0.25)
    assert small.cost + large.cost / 5 < cascade.cost < 3 * small.cost + large.cost / 3
    assert verdict in str(report) and "Escalated %" in str(report)
    report.plot(tmp_path / "plot.svg")
    assert "small, then large" in (tmp_path / "plot.svg").read_text()


def typed_sweep(folder, output, reply, key):
    model = FunctionModel(lambda request: json.dumps(reply))
    problems = [Problem("Extract.", expected=key)]
    return Sweep(AskDomain(output=output), ["cot"], model=model, problems=problems, folder=folder)


@pytest.mark.parametrize(
    ("output", "reply", "key", "is_right"),
    [
        (Literal["spam", "ham"], "spam", "Spam", True),
        (str, 'Zoë\'s "café"', 'Zoë\'s "café"', True),
        (str, "007", "7", False),
        (int, 18, "9 + 9\n#### 18", True),
        (bool, False, "No", True),
        (date, "2024-01-02", date(2024, 1, 2), True),
        (list[str], ["b", "a"], '["a", "b"]', True),
        (list[str], ["a"], ["a"], True),
        (list[str], ["a"], ["a", "b"], False),
    ],
)
async def test_a_typed_value_is_graded_as_a_field_is(tmp_path, output, reply, key, is_right):
    report = await typed_sweep(tmp_path, output, reply, key).run()
    assert (report.rows[0].accuracy.value, report.notes) == (is_right, [])


@pytest.fixture
def tot(isolated, server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    row = {"question": "Extract #0#", "answer": {"vendor": "Acme", "total": 12}}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))

    def run(command, *more):
        return main([*command.split(), *more]), *capsys.readouterr()

    return run


def test_typed_answers_on_the_command_line(tot, server):
    server.reply = lambda _, n: json.dumps({"vendor": "Acme", "total": 12 if n == 1 else 10})
    status, out, _ = tot("solve ask Extract --output schema.json --json -k 3")
    answer = json.loads(out)
    assert (status, answer["output"]) == (0, {"vendor": "Acme", "total": 10})
    assert answer["shares"] == {"vendor": 1, "total": pytest.approx(2 / 3)}
    assert "total 67%" in tot("solve ask Extract --output schema.json -k 3")[1]

    status, out, _ = tot("bench ask --file rows.jsonl --output schema.json --json -m cot,default")
    scores = {"fields": 0.5, "field.vendor": 1, "field.total": 0}
    assert (status, [row["scores"] for row in json.loads(out)["rows"]]) == (0, [scores] * 2)
    assert list(read_trials("tot-bench/ask"))[-1].shares.keys() <= {"vendor", "total"}
    assert "Right, by field" in tot("bench --report tot-bench/ask")[1]


def test_escalating_on_the_command_line(tot, server):
    server.models = ["scripted", "large"]
    server.reply = cheap
    flags = "--json --model scripted --price scripted=0,0 --price large=1000,1000 -m"
    for question, model in (("#1#", "scripted"), ("#4#", "large")):
        answer = json.loads(tot(f"solve ask {question} {flags}", "default k=3 escalate=large")[1])
        assert answer["answered_by"] == model
        assert (answer["usage"]["cost"] > 0) == bool(answer["escalation"]) == (model == "large")


@pytest.mark.parametrize("command", ["solve ask Why?", "bench ask --file rows.jsonl -m io"])
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-m", "default escalate=lrage"], "lrage"),
        (["-m", "cot escalate=scripted"], "no setting 'escalate'"),
        (["--output", "missing.json"], "cannot read missing.json"),
        (["--output", "bad.json"], "schema"),
        (["--output", "schema.json", "--depth", "2"], "takes no depth"),
    ],
)
def test_what_is_wrong_is_refused_before_any_call(tot, server, tmp_path, command, flags, cause):
    (tmp_path / "bad.json").write_text('{"type": "objekt"}')
    status, _, err = tot(f"{command} --model scripted", *flags)
    assert (status, server.requests) == (2, [])
    assert cause in err


def test_a_misspelt_model_stops_a_sweep_before_its_other_methods(tot, server):
    status, _, err = tot("bench ask --file rows.jsonl --model scripted -m io -m", "cot model=lrage")
    assert (status, server.requests, "lrage" in err) == (2, [], True)
