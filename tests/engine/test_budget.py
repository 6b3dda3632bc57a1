import anyio
import pytest

from tests.engine.toys import jittery, on_map, reply_to, words
from tot import Budget, FunctionModel, InputError, Price, Task, Thought, solve
from tot.engine import batch


@pytest.mark.parametrize("limit", [0, 1, 2, 7, 19])
async def test_a_call_limit_is_exact(server, limit):
    server.reply = reply_to
    result = await solve(words(), model=server.model(), budget=Budget(calls=limit))
    assert (result.stop_reason, result.usage.calls, len(server.requests)) == (
        "budget",
        limit,
        limit,
    )


async def test_a_budget_ends_with_the_best_path_so_far():
    task = on_map({"S": "AB", "A": "C", "B": "D"}, {"A": 0.2, "B": 0.9})
    result = await solve(task, budget=Budget(nodes=3))
    assert (result.stop_reason, result.answer) == ("budget", None)
    assert [thought.text for thought in result.path] == ["B"]


async def test_a_time_limit_cancels_slow_calls_and_keeps_finished_ones():
    async def generator(state, ctx):
        if state == "A":
            await anyio.sleep_forever()
        return [Thought(child, child) for child in {"S": "AB", "B": "C"}[state]]

    result = await solve(Task(root="S", depth=2, generator=generator), budget=Budget(seconds=0.5))
    assert (result.stop_reason, result.answer) == ("budget", "C")


async def test_cache_hits_count_against_the_budget(tmp_path):
    await solve(words(), model=jittery(0, cache_dir=tmp_path))
    warm = await solve(words(), model=jittery(0, cache_dir=tmp_path), budget=Budget(calls=5))
    assert (warm.stop_reason, warm.usage.calls, warm.billed.calls) == ("budget", 5, 0)


async def test_a_dollar_limit_without_a_price_is_refused_before_any_call():
    sent = []
    with pytest.raises(InputError, match="needs a price"):
        await solve(words(), model=jittery(0, sent), budget=Budget(dollars=1))
    assert sent == []


async def test_a_limit_below_one_calls_worst_case_says_so():
    result = await solve(words(), model=jittery(0, price=Price(1, 1)), budget=Budget(tokens=10))
    assert (result.stop_reason, result.usage.calls) == ("budget", 0)
    assert "max_tokens" in result.notes[0]


async def test_the_default_budget_is_finite_and_a_given_one_replaces_it():
    async def generator(state, ctx):
        await ctx.sample("more")
        return [Thought("on", state + 1)]

    task = Task(root=0, depth=1_100, generator=generator)
    model = FunctionModel(lambda request: "ok")
    assert (await solve(task, model=model)).usage.calls == 1_000
    assert (await solve(task, model=model, budget=Budget(nodes=5_000))).stop_reason == "solved"


async def test_a_lock_of_the_users_own_cannot_deadlock_the_budget(monkeypatch):
    monkeypatch.setattr(batch, "PATIENCE", 0.01)
    lock = anyio.Lock()

    async def generator(state, ctx):
        async with lock:
            await ctx.sample(f"from {state}")
        return [Thought(letter, state + letter) for letter in "abcde"]

    task = Task(root="", depth=3, generator=generator)
    result = await solve(task, model=jittery(0), budget=Budget(calls=4))
    assert (result.stop_reason, result.usage.calls) == ("budget", 4)


@pytest.mark.parametrize("limit", [-1, float("nan"), float("inf"), "9"])
def test_a_senseless_limit_is_refused(limit):
    with pytest.raises(InputError, match="a limit on calls"):
        Budget(calls=limit)


async def test_no_budget_allows_a_tree_past_the_hard_limit(monkeypatch):
    monkeypatch.setattr("tot.engine.search.MAX_NODES", 20)
    monkeypatch.setattr("tot.engine.state.MAX_NODES", 20)
    result = await solve(words(), model=jittery(0), budget=Budget(nodes=10**9))
    assert (result.stop_reason, len(result.nodes)) == ("budget", 20)
    assert "the most that any budget allows" in result.notes[0]
