import json
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal
from uuid import UUID, uuid4

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Json,
    PlainSerializer,
    RootModel,
    SecretStr,
    create_model,
    model_validator,
)
from typing_extensions import TypedDict

from tot import Budget, Completion, FunctionModel, InputError, Result, answer_task, baseline, solve
from tot.parsing.schema import JsonSchema


class Line(BaseModel):
    item: str
    count: int


class Invoice(BaseModel):
    vendor: str
    total: Decimal
    lines: list[Line] = []
    summary: str = ""


def giving(*replies):
    """Sample n is the n-th reply, whether or not it is sent back."""

    def reply(request):
        each = replies[request.index % len(replies)]
        return each if isinstance(each, str | Completion) else json.dumps(each)

    return FunctionModel(reply)


async def vote(output, *replies):
    """Take every reply as a sample."""
    task = baseline(answer_task("Extract.", output=output), "self_consistency", k=len(replies))
    return await solve(task, model=giving(*replies))


async def test_each_field_has_its_own_vote_and_share(tmp_path):
    result = await vote(
        Invoice,
        {"vendor": "Bank", "total": "10.50"},
        {"vendor": "Acme", "total": 12},
        {"vendor": "Acme", "total": 9},
        {"vendor": "Other", "total": 10.5},
    )
    assert result.output == Invoice(vendor="Acme", total=Decimal("10.5"))
    assert Invoice.model_validate_json(result.answer) == result.output
    assert result.shares == {"vendor": 0.5, "total": 0.5, "lines": 1, "summary": 1}
    assert (result.share, result.stop_reason) == (0.5, "solved")
    spelled = [(each.node, each.answer) for each in result.field_ballots["vendor"]]
    assert spelled == [(2, '"Acme"'), (3, '"Acme"'), (1, '"Bank"'), (4, '"Other"')]
    result.save(tmp_path / "run.json")
    loaded = Result.load(tmp_path / "run.json")
    assert (loaded.output, loaded.shares) == (json.loads(result.answer), result.shares)
    assert (loaded.field_ballots, loaded.share) == (result.field_ballots, 0.5)
    assert loaded.answered_by == "function"
    assert "Acme" in loaded.to_html()


async def test_records_in_a_list_are_matched_and_then_voted_on():
    def invoice(*lines):
        return {"vendor": "A", "total": 1, "lines": [{"item": i, "count": n} for i, n in lines]}

    result = await vote(
        Invoice,
        invoice(("pen", 9), ("ink", 1), ("tax", 1)),
        invoice(("ink", 1), ("pen", 2)),
        invoice(("pen", 2), ("ink", 7), ("cap", 1)),
        invoice(("pen", 2), ("fee", 1)),
    )
    assert result.output.lines == [Line(item="pen", count=2), Line(item="ink", count=1)]
    assert {name: share for name, share in result.shares.items() if "lines" in name} == {
        "lines": 0.75,
        "lines.0": 0.75,
        "lines.0.item": 1,
        "lines.0.count": 0.75,
        "lines.1": 0.5,
        "lines.1.item": 0.75,
        "lines.1.count": 0.5,
    }


@dataclass(frozen=True)
class Point:
    x: int
    y: int


class Aliased(BaseModel):
    model_config = ConfigDict(strict=True)
    due: date = Field(alias="Due")
    paid: bool | None = None


@pytest.mark.parametrize(
    ("output", "replies", "winner"),
    [
        (str, ['"007"', '"7"', '"7"'], "7"),
        (int, ['{"value": 3}', "It is 2 + 2.\nAnswer: 4", "4"], 4),
        (Literal["spam", "ham"], ['"ham"', "spam", '```json\n{"value": "spam"}\n```'], "spam"),
        (int | bool | None, [1, True, None, True], True),
        (int | None, [1, None, None], None),
        (list[str], [["a", "b", "x"], ["y", "a", "b"], ["a", "z"]], ["a", "b"]),
        (list[str], [["x"], ["y"], []], []),
        (list[str], [["x", "y"], ["y"]], ["y"]),
        (list[int], ["Answer: [4] (see [12, 13])"], [4]),
        (list[int], [[1, 1, 2], [1, 1], [1]], [1, 1]),
        (list[bool], [[True, True, True], [False, False, True], [True, False, False]], [1, 0, 1]),
        (tuple[int, int], [[1, 9], [2, 1], [8, 1], [1, 7]], (1, 1)),
        (tuple[str, ...], [["a", "b"], ["b", "x"], ["y", "a"]], ("a", "b")),
        (Iterable[int], [[1, 2], [1], [2]], [1, 2]),
        (set[int], [[1, 2], [2, 3], [3, 1, 4]], {1, 2, 3}),
        (set[Point], [[{"x": 1, "y": 2}], [{"x": 1, "y": 2}], []], {Point(1, 2)}),
        (dict[int, int], [{1: 1, 2: 0}, {1: 1, 3: 3}, {1: 5, 3: 3, 4: 4}], {1: 1, 3: 3}),
        (Point, [{"x": 1, "y": 5}, 'Here: {"x": 4, "y": 2}.', {"x": 1, "y": 2}], Point(1, 2)),
        (Point | None, [None, {"x": 1, "y": 2}, {"x": 1, "y": 3}], Point(1, 2)),
        (
            Aliased,
            [{"Due": f"2024-01-0{day}", "paid": paid} for day, paid in enumerate([1 > 0] * 2, 1)]
            + [{"Due": "2024-01-03"}] * 2
            + [{"Due": "2024-01-04", "paid": True}],
            Aliased(Due=date(2024, 1, 3), paid=True),
        ),
        ({"type": "array"}, [[1, "1"], [1.0, 2], [2, True]], [1, 2]),
        ({"type": "object"}, [{"a": 1}, {"b": 2}, {"a": 1, "b": 2, "c": 3}], {"a": 1, "b": 2}),
    ],
)
async def test_any_type_is_voted_on_by_its_values(output, replies, winner):
    result = await vote(output, *replies)
    assert (result.output, type(result.output), result.unparsed) == (winner, type(winner), 0)
    assert not any("nearest" in note for note in result.notes)
    assert result.calls[0].request.json_schema["type"] == "object"


async def test_free_text_does_not_keep_the_vote_from_stopping():
    texts = ["It bills for some pens.", "A bill for pens and ink.", "Pens were bought here."]
    replies = [{"vendor": "Acme", "total": 1, "summary": text} for text in texts]
    result = await solve(answer_task("Extract.", output=Invoice), model=giving(*replies))
    assert (result.usage.completions, result.share, result.shares["summary"]) == (3, 1, 1 / 3)


async def test_free_text_comes_from_the_sample_that_agrees_most():
    replies = [
        {"vendor": v, "total": 1, "summary": f"It is a bill from {v}{n}"}
        for n, v in enumerate("ABB")
    ]
    assert (await vote(Invoice, *replies)).output.summary == "It is a bill from B1"
    points = [[f"point {n} of sample {sample} here" for n in range(3)] for sample in "abc"]
    assert (await vote(list[str], *points)).output == points[0]


CHOICES = ("we need to know more", "it can be closed now")


@pytest.mark.parametrize(
    ("kind", "values", "share"),
    [
        (Literal[CHOICES], CHOICES, 0.5),
        (str, ["12 Mill Road, Leeds", "Leeds"], 0.5),
        (str, ["Bank of the West", "Bank of the East"], 0.5),
        (str, ["take it with some food", "take it on an empty stomach"], 0.5),
        (str, [f"Take {mg} mg twice daily, {'and so on ' * 12}." for mg in (1, 10)], 0.5),
        (list[str], [["the tenant pays for repairs"], ["the landlord pays for repairs"]], 0.5),
        (list[int], [[30, 17, 4], [4, 17, 30], [4, 17, 30]], 0.625),
        (str, ["acute upper airway infection"] * 2 + ["acute lower airway infection"], 5 / 7),
    ],
)
async def test_a_disputed_name_or_long_choice_keeps_the_vote_going(kind, values, share):
    task = answer_task("?", output=create_model("Record", x=kind, y=int))
    result = await solve(task, model=giving(*({"x": each, "y": 1} for each in values)))
    assert result.usage.completions > 3
    assert result.share == share


@pytest.mark.parametrize(
    "texts", [("It bills 10 pens.", "It bills 12 pens."), ("It was paid late.", "It was not paid.")]
)
async def test_summaries_that_contradict_each_other_lower_the_share(texts):
    result = await vote(Invoice, *({"vendor": "A", "total": 1, "summary": each} for each in texts))
    assert result.share == 0.5


async def test_every_item_that_was_voted_out_has_its_ballots(tmp_path):
    result = await vote(dict[str, list[str]], *({"a": ["x", *more]} for more in ("y", "z", "", "")))
    answers = [each.answer for each in result.field_ballots['a."z"']]
    assert answers == ["(absent)"] * 3 + ["(present)"]
    assert result.field_ballots.keys() - result.shares.keys() == {'a."y"', 'a."z"'}
    result.save(tmp_path / "run.json")
    assert Result.load(tmp_path / "run.json").field_ballots == result.field_ballots


class Topics(BaseModel):
    names: list[str] = []
    parts: list["Topics"] = []


class Page(BaseModel):
    title: str = ""
    topics: list[Topics] = []


@pytest.mark.parametrize(
    "reply",
    [
        '{"Page": {"title": "a"}}',
        '[{"title": "a"}]',
        'From [2] and [0, 1), I get:\n{"title": "a"}\nPut your own for {name}.\n[1]',
        'A draft: {"title": "b"}\n```json\n{"title": "a",}\n```',
        "Here is {'title': 'a'}, as asked [3].",
        '{\n  title: "a", // it\'s the first\n}',
        '{"title": "a", "remark": "An unknown key beside the known ones does no harm."}',
    ],
)
async def test_a_record_is_found_in_its_reply(reply):
    result = await vote(Page, reply)
    assert (result.output, result.usage.calls) == (Page(title="a"), 1)


@pytest.mark.parametrize(
    "reply",
    [
        '{"error": "no page"}',
        '{"title": "a", "Topics": [{"names": ["tea"]}]}',
        '{"title": "a", "data": {"topics": [{"names": ["tea"]}]}}',
        '{"topics": [{"parts": [{"Topics": {"names": ["tea"]}}]}]}',
        '{"pages": [{"title": "a"}, {"title": "b"}]}',
        '{"title": oops, "old": {"title": "b"}}',
        'A draft: {"title": "b"}\nThe answer: {"title": "a"',
    ],
)
async def test_a_reply_whose_data_would_be_lost_has_no_vote(reply):
    assert (await vote(Page, reply)).output is None


async def test_a_recursive_type_is_voted_on_at_every_depth():
    def chain(odd):
        topics = {"names": ["leaf"]}
        for depth in range(25):
            topics = {"names": [f"n{depth}", "odd" if depth == odd else "even"], "parts": [topics]}
        return topics

    result = await vote(Topics, chain(0), chain(10), chain(20))
    assert (result.output, result.share) == (Topics(**chain(None)), 2 / 3)


async def test_an_invalid_reply_goes_back_once_with_its_error():
    def reply(request):
        is_mended = "count: Input should be a valid integer" in request.prompt and request.index
        return json.dumps({"item": "pen", "count": 2 if is_mended else "two"})

    task = baseline(answer_task("Extract.", output=Line), "self_consistency", k=4)
    result = await solve(task, model=FunctionModel(reply))
    assert (result.output, result.share) == (Line(item="pen", count=2), 0.75)
    assert (result.usage.completions, result.unparsed) == (8, 1)
    assert "count: Input should be a valid integer" in result.ballots[-1].why


@pytest.mark.parametrize(
    "reply",
    [
        *("I cannot.", '{"item": "pen", "count": }', '{"item": "\\ud800", "count": 1}'),
        *("[" * 5000, Completion('{"item": "pen", "count": 2', truncated=True)),
    ],
)
async def test_without_a_valid_reply_there_is_no_output(reply):
    result = await solve(answer_task("Extract.", output=Line, k=2), model=giving(reply))
    assert (result.output, result.answer, result.stop_reason) == (None, None, "exhausted")


class Sum(BaseModel):
    a: int
    b: int
    total: int

    @model_validator(mode="after")
    def adds_up(self):
        assert self.a + self.b == self.total, "it must add up"
        return self


async def test_a_joined_record_that_fails_validation_gives_way_to_the_nearest_sample():
    sums = [(7, 7), (1, 2), (1, 3), (4, 2), (0, 4)]
    result = await vote(Sum, *({"a": a, "b": b, "total": a + b} for a, b in sums))
    assert result.output == Sum(a=1, b=2, total=3)
    assert result.shares == {"a": 0.4, "b": 0.4, "total": 0.2}
    assert "it must add up" in result.notes[0]


async def test_a_validator_that_converts_is_not_applied_twice():
    cents = dict[str, Annotated[int, AfterValidator(lambda dollars: 100 * dollars)]]
    result = await vote(
        cents, {"a": 1, "b": 5}, {"a": 1, "b": 6}, {"a": 3, "b": 2}, {"a": 4, "b": 2}
    )
    assert (result.output, result.notes) == ({"a": 100, "b": 200}, [])


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        (Annotated[list[str], BeforeValidator(lambda text: text.split(","))], "a,b", "c"),
        (Annotated[float, PlainSerializer(round)], 1.2, 1.4),
        (Annotated[int, Field(exclude=True)], 1, 2),
        (SecretStr, "one", "other"),
        (Json[list[int]], "[1, 2]", "[3]"),
        (Enum("Colour", {"RED": "red", "GREEN": "green"}), "red", "green"),
        (datetime, "2024-01-02T10:00:00+01:00", "2024-01-02T10:00:00Z"),
        (TypedDict("Size", {"width": int}), {"width": 1}, {"width": 2}),
        (RootModel[list[int]], [1, 2], [3]),
    ],
)
async def test_a_record_that_no_sample_gave_is_joined_whatever_its_fields(kind, right, wrong):
    output = create_model("Record", x=kind, a=int, b=int)
    values = [(wrong, 1, 1), (right, 2, 1), (right, 1, 2)]
    result = await vote(output, *(dict(zip("xab", each, strict=True)) for each in values))
    assert result.output == output(x=right, a=1, b=1)
    assert (result.share, result.notes) == (2 / 3, [])


async def test_a_validator_that_crashes_costs_only_its_sample():
    code = Annotated[str, AfterValidator(lambda text: {"a": "A"}[text])]
    result = await vote(code, '"b"', '"a"', '"a"')
    assert (result.output, result.share) == ("A", 2 / 3)
    assert "KeyError('b')" in result.ballots[-1].why


async def test_the_classes_of_a_union_are_not_mixed():
    cat = create_model("Cat", name=str, lives=int)
    dog = create_model("Dog", name=str, breed=str)
    dogs = [("Tom", "pug"), ("Rex", "pug"), ("Rex", "lab")]
    replies = [{"name": "Tom", "lives": 9}] * 2 + [{"name": n, "breed": b} for n, b in dogs]
    result = await vote(cat | dog, *replies)
    assert (result.output, result.notes) == (dog(name="Rex", breed="pug"), [])


async def test_a_generated_default_is_not_voted_on():
    output = create_model("Row", id=(UUID, Field(default_factory=uuid4)), n=int)
    result = await solve(answer_task("Extract.", output=output), model=giving({"n": 1}))
    assert (result.usage.completions, result.shares) == (3, {"n": 1})


async def test_a_wrapped_schema_still_refers_to_itself():
    schema = {"type": "array", "items": {"anyOf": [{"type": "integer"}, {"$ref": "#"}]}}
    sent = (await vote(schema, [1, [2]])).calls[0].request.json_schema
    assert JsonSchema(sent).fits({"value": [1, [2]]})


@pytest.mark.parametrize("kind", ["io", "cot", "refine", "best_of_k"])
async def test_the_baselines_are_typed_too(kind):
    task = baseline(answer_task("Extract.", output=Point), kind, k=1)
    assert (await solve(task, model=giving({"x": 1, "y": 2}))).output == Point(1, 2)


async def test_a_budget_ends_with_the_vote_so_far():
    model = giving(*({"x": 1, "y": n // 2} for n in range(8)))
    result = await solve(answer_task("Extract.", output=Point), model=model, budget=Budget(calls=1))
    assert (result.output, result.stop_reason) == (Point(1, 0), "budget")


class Opaque:
    pass


@pytest.mark.parametrize(
    "output",
    [
        *(Opaque, "Invoice", 3, Point(1, 2), list["Nowhere"], giving, BaseModel),  # noqa: F821
        *({"type": "record"}, {"x": int}, {"vendor": "string"}, dict[str, Iterable[int]]),
    ],
)
def test_a_bad_type_or_schema_is_refused_at_once(output):
    with pytest.raises(InputError, match=r"output must be|schema is not valid"):
        answer_task("Extract.", output=output)


@pytest.mark.slow
def test_a_type_checker_knows_the_outputs_type():
    command = [sys.executable, "-m", "mypy", "--strict", "tests/vote/typing_example.py"]
    checked = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
