import math

import anyio
import pytest

from tests.engine.toys import jittery, on_map, reply_to, words
from tot import (
    Budget,
    Check,
    Direct,
    FunctionModel,
    InputError,
    Price,
    Task,
    Thought,
    Traits,
    answer_task,
    solve,
    solve_sync,
)
from tot.engine import batch
from tot.engine.cap import SpendCap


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


async def test_the_default_budget_is_finite_and_only_a_limit_of_its_kind_changes_it():
    async def generator(state, ctx):
        await ctx.sample("more")
        return [Thought("on", state + 1)]

    task = Task(root=0, depth=1_100, generator=generator)
    model = FunctionModel(lambda request: "ok")
    assert (await solve(task, model=model)).usage.calls == 1_000
    assert (await solve(task, model=model, budget=Budget(seconds=200))).usage.calls == 1_000
    lifted = await solve(task, model=model, budget=Budget(calls=math.inf))
    assert (lifted.stop_reason, lifted.budget.calls) == ("solved", None)


@pytest.mark.parametrize("method", ["default", "bfs seconds=99", "self_consistency k=9"])
async def test_adding_a_limit_lifts_none_of_the_tasks(method):
    task = words(budget=Budget(calls=3), direct=Direct(question="Why?"))
    model = jittery(0)
    model.max_samples = 1
    result = await solve(task, strategy=method, model=model, budget=Budget(tokens=10**6))
    assert result.usage.calls == 3


@pytest.mark.parametrize("budget", [Budget(tokens=3_000), Budget(dollars=0.003)])
async def test_a_call_for_many_samples_is_split_to_fit(budget):
    task = words(direct=Direct(question="Find one.", check=lambda answer: False))
    model = FunctionModel(lambda request: "Answer: no", price=Price(1, 1))
    result = await solve(task, strategy="best_of_k k=100", model=model, budget=budget)
    assert result.usage.completions == 100
    assert result.usage.tokens <= 3_000
    assert {call.request.max_tokens for call in result.calls} == {1_024}


def checks_that_search(model):
    def question(state):
        return answer_task(f"Is {state} good?", k=1)

    async def awaiting(state):
        return float(bool((await solve(question(state), model=model)).answer))

    def in_a_thread(state):
        return float(bool(solve_sync(question(state), model=model).answer))

    async def twice_removed(state):
        task = on_map({"S": state}, depth=1).replace(evaluator=Check(in_a_thread))
        return (await solve(task, model=model)).best.score

    return {"async": awaiting, "sync": in_a_thread, "deeper": twice_removed}


@pytest.mark.parametrize("kind", ["async", "sync", "deeper"])
@pytest.mark.parametrize("limit", [None, Budget(dollars=0.003), Budget(tokens=3_000)])
async def test_searches_inside_a_check_count_against_the_search_around_them(kind, limit):
    sent = []
    model = FunctionModel(lambda r: sent.append(r) or "x " * 600 + "Answer: 1", price=Price(1, 1))
    task = on_map({"S": "ABCDEFGHIJKL"}, depth=1)
    check = Traits(independent=True)(Check(checks_that_search(model)[kind]).__call__)
    task = task.replace(evaluator=check, budget=Budget(calls=1))
    result = await solve(task, model=model, budget=limit)
    assert result.billed.calls == len(sent) > 3
    assert {node.score for node in result.nodes} == {None, 1}  # no check saw half a search
    if limit is None:
        assert (len(sent), result.stop_reason) == (12, "solved")
    else:
        assert result.stop_reason == "budget"
        assert result.billed.tokens <= 3_000


async def test_a_search_that_would_block_its_own_budget_is_refused():
    async def check(state):
        return bool(solve_sync("Why?", model=jittery(0)))

    task = on_map({"S": "A"}, depth=1).replace(evaluator=Check(check))
    with pytest.raises(InputError, match="await solve"):
        await solve(task, model=jittery(0), budget=Budget(tokens=9_000))


async def test_the_time_limit_ends_a_strategys_own_work():
    class Dawdling:
        async def run(self, search):
            await search.expand([search.root])
            await anyio.sleep_forever()

    task = on_map({"S": "A"}, depth=1)
    result = await solve(task, strategy=Dawdling(), budget=Budget(seconds=0.5))
    assert (result.stop_reason, result.answer) == ("budget", "A")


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


@pytest.mark.parametrize("limit", [-1, float("nan"), "9"])
def test_a_senseless_limit_is_refused(limit):
    with pytest.raises(InputError, match="a limit on calls"):
        Budget(calls=limit)


async def test_no_budget_allows_a_tree_past_the_hard_limit(monkeypatch):
    monkeypatch.setattr("tot.engine.search.MAX_NODES", 20)
    monkeypatch.setattr("tot.engine.state.MAX_NODES", 20)
    result = await solve(words(), model=jittery(0), budget=Budget(nodes=10**9))
    assert (result.stop_reason, len(result.nodes)) == ("budget", 20)
    assert "the most that any budget allows" in result.notes[0]


@pytest.mark.parametrize(("part", "answer"), [("choose", "A"), ("answer", None)])
def test_searches_that_conclude_a_search_count_against_it(part, answer):
    sent = []
    model = FunctionModel(lambda r: sent.append(r) or "x " * 600 + "Answer: 1")

    def ask_often(given):
        for number in range(20):
            solve_sync(answer_task(f"Is {number} good?", k=1), model=model)

    task = on_map({"S": "A"}, depth=1).replace(**{part: ask_often})
    result = solve_sync(task, model=model, budget=Budget(tokens=3_000))
    assert (result.stop_reason, result.answer) == ("budget", answer)
    assert result.billed.calls == len(sent) > 3
    assert result.billed.tokens <= 3_000


def test_a_cap_may_be_infinite():
    assert SpendCap(Budget(calls=math.inf, dollars=math.inf)).left == SpendCap(Budget()).left
