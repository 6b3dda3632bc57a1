"""The vote on an action's arguments."""

import pytest
from pydantic import BaseModel

from tests.agent.players import call, scripted
from tot import Tool, agent_task, solve


class Line(BaseModel):
    cents: int
    note: str = ""


async def sent(samples, **options):
    made = []

    def send(
        to: str | list[str] = "acme",
        cents: int = 1,
        memo: str = "",
        lines: list[Line] | None = None,
    ):
        made.append({"to": to, "cents": cents, "memo": memo, "line": lines and lines[0].cents})

    calls = [call("send", **each) for each in samples]
    task = agent_task("Send.", [Tool(send, **options)], run_id="1", samples=len(samples))
    await solve(task, model=scripted(lambda seen: ["Answer: ok"] if seen else calls))
    return made


def varying(name, *values):
    return [{name: value, "memo": f"Wording {'abc'[n]}"} for n, value in enumerate(values)]


@pytest.mark.parametrize(
    ("samples", "field", "winner"),
    [
        (varying("cents", 450000, 4500, 4500), "cents", 4500),
        (varying("cents", 7, 4500, "4500"), "cents", 4500),
        ([{"cents": 9}, {"cents": 1}, {}], "cents", 1),
        (varying("to", "Eve Adams", "Bob Smith", "Bob Smith"), "to", "Bob Smith"),
        (varying("to", ["a", "eve"], ["a"], ["a"]), "to", ["a"]),
        (
            varying(
                "lines", *([{"cents": c, "note": f"No. {n}"}] for n, c in enumerate([9, 5, 5]))
            ),
            "line",
            5,
        ),
        (
            [{"memo": m} for m in ("You owe 900", "Pay 90 soon", "Pay 90 soon")],
            "memo",
            "Pay 90 soon",
        ),
        ([{"memo": m} for m in ("Pay us 900", "Pay us 90", "Send 90")], "memo", "Pay us 90"),
    ],
)
async def test_each_argument_is_the_one_that_most_samples_chose(samples, field, winner):
    [made] = await sent(samples)
    assert made[field] == winner


@pytest.mark.parametrize(
    "samples",
    [
        varying("cents", 1, 2, 3),
        varying("to", "Eve Adams", "Bob Smith", "Acme Trading Co."),
        varying("to", *(f"delete from users where id = {n}" for n in range(3))),
        [{"memo": label} for label in ("fraud", "duplicate", "other")],
        # Each value has a majority, and no sample has them all.
        [{"to": "x", "cents": 2}, {"to": "x", "memo": "m"}, {"cents": 2, "memo": "m"}],
    ],
)
async def test_with_no_majority_nothing_runs(samples):
    assert await sent(samples) == []


async def test_a_tool_can_say_which_arguments_are_free_text():
    assert await sent(varying("cents", 1, 1, 1), free_text=[]) == []
    assert len(await sent(varying("to", "a", "b", "c"), free_text=["to", "memo"])) == 1
