"""Kinds of function as tools, and what a saved run says of each step."""

import itertools
import sqlite3
import sys
import threading
import time
import uuid
from functools import partial, update_wrapper

import anyio
import pytest

from tests.agent.players import STRATEGIES, call, one_call, scripted
from tot import Completion, InputError, OutcomeUnknown, Result, Tool, agent_task, solve


async def observed(function, /, *, arguments=None, **options):
    tool = Tool(function, **options)
    model = one_call(call(tool.name, **arguments or {}))
    task = agent_task("Go.", [tool], run_id=uuid.uuid4().hex)
    return (await solve(task, model=model)).state.messages[2]["content"]


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_a_polled_tool_runs_each_time_and_a_rerun_sees_the_same(strategy, tmp_path):
    states = iter(["queued", "running", "running", "done"])

    def status():
        return next(states)

    def script(seen):
        return [f"Answer: {len(seen)}"] if "done" in seen else [call("status")]

    task = agent_task("Wait.", [Tool(status, read_only=True)], run_id="1")
    for _ in range(2):
        result = await solve(task, model=scripted(script, cache_dir=tmp_path), strategy=strategy)
        assert result.answer == "4"


def rows():
    yield from (1, threading.current_thread() is threading.main_thread())


async def async_rows():
    yield 1


async def returns_rows():
    return rows()


def cursor():
    return sqlite3.connect(":memory:").execute("select 1")


def failing():
    yield 1
    raise OSError("disk failed")


def exits():
    sys.exit("no such flag")


async def async_exits():
    sys.exit(2)


def succeeds():
    sys.exit(0)


@pytest.mark.parametrize("read_only", [True, False])
@pytest.mark.parametrize(
    ("function", "text"),
    [
        (rows, "[1,false]"),
        (async_rows, "[1]"),
        (returns_rows, "[1,false]"),
        (cursor, "[[1]]"),
        (failing, "Error: OSError: disk failed"),
        (exits, "Error: it exited with no such flag"),
        (async_exits, "Error: it exited with 2"),
        (succeeds, "It exited with 0."),
    ],
)
async def test_yielding_and_exiting_give_observations(function, text, read_only):
    assert await observed(function, read_only=read_only) == text


async def test_an_endless_generator_is_stopped():
    closed = threading.Event()

    def slow():
        try:
            while True:
                yield time.sleep(0.01)
        finally:
            closed.set()

    async def never_waits():
        while True:
            yield time.sleep(0.01)

    def quick():
        return itertools.count()

    for function in (slow, never_waits):
        assert "timed out" in await observed(function, read_only=True, timeout=0.2)
    assert await anyio.to_thread.run_sync(closed.wait, 60)
    assert "stopped after 100,000 items" in await observed(quick, read_only=True)
    assert "unknown whether it took effect" in await observed(quick)


def stock(shelves: "Undefined", item: str, user: str = "nobody") -> str:  # noqa: F821
    """Count an item."""
    return f"{shelves[item]} for {user}"


async def async_stock(shelves: threading.Event, user: str, item: str) -> str:
    """Count an item."""
    return stock(shelves, item, user)


@pytest.mark.parametrize(
    "function",
    [
        partial(stock, {"tea": 7}, user="Ann"),
        partial(stock, shelves={"tea": 7}, user="Ann"),
        update_wrapper(partial(stock, {"tea": 7}, user="Ann"), stock),
        partial(update_wrapper(partial(stock, {"tea": 7}), stock), user="Ann"),
        partial(async_stock, {"tea": 7}, "Ann"),
    ],
)
async def test_the_model_neither_sees_nor_changes_what_a_partial_has_bound(function):
    assert await observed(function, arguments={"item": "tea"}) == "7 for Ann"
    assert "user: Unexpected" in await observed(function, arguments={"item": "tea", "user": "Bob"})
    result = await solve(
        agent_task("Go.", [function], run_id="1"), model=scripted({(): ["Answer: 1"]})
    )
    told = result.calls[0].request.tools[0]["function"]
    assert (told["description"], [*told["parameters"]["properties"]]) == (
        "Count an item.",
        ["item"],
    )


def test_a_partial_needs_a_name_and_may_have_its_own():
    with pytest.raises(InputError, match="needs a name"):
        Tool(partial(lambda a, b: 0, 1))
    with pytest.raises(InputError, match="stock have no schema"):
        Tool(partial(stock, colour="red"))
    function = partial(stock, {})
    function.__name__ = "cellar"
    assert Tool(function).name == "cellar"


async def test_a_saved_run_tells_each_steps_kind_vote_and_outcome(tmp_path):
    def pay(amount: int):
        raise OutcomeUnknown

    async def steps(amount):
        script = {0: [call("pay"), "", call("pay")], 1: ["", *[call("pay", amount=amount)] * 2]}
        model = scripted(lambda seen: script.get(len(seen), ["Answer: unsure"]))
        task = agent_task("Pay.", [pay], journal=tmp_path, run_id="1")
        (await solve(task, model=model)).save(tmp_path / "run.json")
        return [(step.kind, step.facts) for step in Result.load(tmp_path / "run.json").path]

    alone = {"samples": 3, "rivals": [], "rival_votes": []}
    vote = alone | {"voters": [1, 2], "calls": ['pay({"amount": 10})'], "effects": ["action"]}
    action = vote | {"replayed": [False], "outcomes": ["unknown"]}
    assert await steps(10) == [
        ("call", action | {"voters": [0, 2], "calls": ["pay({})"], "outcomes": ["refused"]}),
        ("planned action", vote),
        ("action", action),
        ("answer", alone | {"voters": [0, 1, 2]}),
    ]
    replayed = action | {"replayed": [True], "wanted": 'pay({"amount": 20})'}
    assert (await steps(20))[2] == ("action", replayed)


async def test_each_call_of_a_step_has_its_own_outcome(tmp_path):
    def invert(number: int):
        return 1 / number

    def pay():
        raise AssertionError

    calls = (*call("invert", number=2).tool_calls, *call("invert", number=0).tool_calls)
    both = Completion("", tool_calls=calls)
    task = agent_task("Invert.", [Tool(invert, read_only=True), pay], run_id="1")
    for replayed in ([False, False], [True, False]):
        model = scripted(
            lambda seen: ["Answer: 1"] if seen else [both, call("pay"), both],
            name="a",
            cache=True,
            cache_dir=tmp_path,
        )
        facts = (await solve(task, model=model)).path[0].facts
        assert (facts["outcomes"], facts["effects"]) == (["ran", "failed"], ["none", "none"])
        assert (facts["rivals"], facts["rival_votes"]) == (["pay({})"], [1])
        assert facts["replayed"] == replayed
