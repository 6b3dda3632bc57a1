import subprocess
import sys
import uuid
from functools import partial
from pathlib import Path
from random import Random

import anyio
import pytest

from tests.agent.players import STRATEGIES, call, one_call, results, scripted
from tests.players import tree_of
from tot import (
    BFS,
    DFS,
    MCTS,
    BestFirst,
    Budget,
    Check,
    FunctionModel,
    ModelError,
    Tool,
    Value,
    agent_task,
    solve,
    stream,
)
from tot.models.cache import clear_cache

EVERY = [
    *STRATEGIES,
    "rollouts",
    BFS(b=9, lazy=True, widen=True),
    DFS(prefetch=2, widen=True),
    BestFirst(lazy=True, sprint=99),
    BestFirst(b=4, max_draws=8, widen=True),
    MCTS(b=9, exploration=5),
]
PAY = call("pay", amount=10)


class Bank:
    def __init__(self):
        self.paid = []
        self.during = None
        self.tools = [self.pay, Tool(self.look, read_only=True)]

    async def pay(self, amount: int):
        self.paid.append(amount)
        if self.during:
            await self.during()
        return f"paid {amount}"

    async def look(self, at: str):
        return f"{at}{len(self.paid)}"

    def task(self, **options):
        return agent_task("Pay the bill.", self.tools, **{"run_id": "May"} | options)


def bills(seen):
    """Three branches, each of which wants to pay. The likeliest pays 10."""
    if not seen:
        return [call("look", at=at) for at in "baaca"]
    if seen[-1] in ("a0", "b0", "c0"):
        amount = {"a0": 10, "b0": 20, "c0": 30}[seen[-1]]
        return [call("pay", amount=99), "Answer: unpaid", *[call("pay", amount=amount)] * 3]
    return [f"Answer: {seen[-1]}"] if seen[-1] == "a1" else [call("look", at="a")]


@pytest.mark.parametrize("strategy", EVERY, ids=str)
@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_an_action_runs_once_and_a_resume_does_not_repeat_it(strategy, backend, tmp_path):
    bank = Bank()
    model = scripted(bills, cache_dir=tmp_path)
    run = partial(solve, bank.task(samples=5), model=model, strategy=strategy)
    first, second = anyio.run(run, backend=backend), anyio.run(run, backend=backend)
    assert (bank.paid, first.answer, second.billed.calls) == ([10], "a1", 0)
    assert tree_of(first) == tree_of(second)
    assert any("earlier run called pay" in note for note in second.notes)


MOVES = [call("look", at="a"), call("look", at="b"), PAY, call("pay", amount=20), "Answer: done"]


@pytest.mark.parametrize("strategy", EVERY, ids=str)
@pytest.mark.parametrize("calls", [4, 9, 20])
def test_whatever_the_model_does_the_actions_are_one_path_in_any_order_of_replies(strategy, calls):
    random, script = Random(f"{strategy} {calls}"), {}

    async def reply(request):
        for _ in range(random.randrange(5)):
            await anyio.lowlevel.checkpoint()
        move = random.choices(MOVES, [3, 2, 3, 1, 1])[0]
        return script.setdefault((results(request), request.index), move)

    trees = []
    for backend in ("asyncio", "trio"):
        bank = Bank()
        options = {"strategy": strategy, "budget": Budget(calls=calls)}
        run = partial(
            solve, bank.task(steps=4, run_id=backend), model=FunctionModel(reply), **options
        )
        result = anyio.run(run, backend=backend)
        last = max(result.nodes, key=lambda node: node.state.actions)
        for state in [last.state, *[result.state] * (result.answer is not None)]:
            told = [turn["content"] for turn in state.messages if "paid" in turn["content"]]
            assert told == [f"paid {amount}" for amount in bank.paid]
        trees.append(tree_of(result))
    assert trees[0] == trees[1]


@pytest.mark.parametrize("strategy", EVERY, ids=str)
@pytest.mark.parametrize("minority", [PAY, call("look", at="a")])
async def test_a_minority_of_samples_or_of_branches_never_acts(strategy, minority):
    bank = Bank()
    script = {(): [minority, "Answer: not due", "Answer: none due"], ("a0",): [PAY]}
    result = await solve(bank.task(), model=scripted(script), strategy=strategy)
    assert (bank.paid, result.answer) == ([], "not due")


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("other", ["Answer: not due", call("refund"), call("look", at="a"), ""])
async def test_half_of_the_samples_is_no_majority(strategy, other):
    bank = Bank()

    def refund():
        bank.paid.append("refund")

    model = scripted(lambda seen: ["Answer: not due"] if seen else [PAY, PAY, other, other])
    task = agent_task("Pay the bill.", [*bank.tools, refund], samples=4, run_id="1")
    result = await solve(task, model=model, strategy=strategy)
    assert (bank.paid, any(node.state.pending for node in result.nodes)) == ([], False)


@pytest.mark.parametrize("strategy", EVERY, ids=str)
async def test_an_answer_from_before_an_action_is_never_the_result(strategy):
    bank = Bank()
    script = {(): ["Answer: early", *[call("look", at="a")] * 2], ("a0",): [PAY]}
    model = scripted(lambda seen: script.get(seen, [""]))
    result = await solve(bank.task(), model=model, strategy=strategy)
    assert (bank.paid, result.answer) == ([10], None)


async def test_equal_branches_pool_their_votes():
    bank = Bank()
    script = {(): [call("look", at=at) for at in "abc"], ("a0",): [call("pay", amount=99)]}
    model = scripted(lambda seen: script.get(seen, [PAY] if len(seen) == 1 else ["Answer: ok"]))
    await solve(bank.task(), model=model)
    assert bank.paid == [10]


async def test_equal_branches_that_all_differ_do_not_act():
    bank, amounts = Bank(), {"a0": 10, "b0": 20, "c0": 30}
    script = {(seen,): [call("pay", amount=amount)] for seen, amount in amounts.items()}
    model = scripted(script | {(): [call("look", at=at) for at in "abc"]})
    result = await solve(bank.task(), model=model)
    assert (bank.paid, "argument amount" in result.notes[0]) == ([], True)


@pytest.mark.parametrize("strategy", EVERY, ids=str)
async def test_a_call_that_a_check_rejects_does_not_run(strategy):
    bank = Bank()
    task = bank.task().replace(evaluator=Check(lambda state: state.pending is None))
    result = await solve(task, model=one_call(PAY), strategy=strategy)
    assert (result.answer, bank.paid) == (None, [])


class NeverEvaluates:
    async def run(self, search):
        nodes = [search.root]
        while nodes:
            nodes = await search.expand(nodes[:1])


@pytest.mark.parametrize("strategy", [*EVERY, NeverEvaluates()], ids=lambda s: f"{s!s:.40}")
@pytest.mark.parametrize("verdict", ["Verdict: impossible", "Hm.", "", "Verdict: sure"])
async def test_with_a_judge_only_a_call_that_it_approves_runs(strategy, verdict):
    bank, judge = Bank(), FunctionModel(lambda _: verdict, name="judge")
    task = bank.task().replace(evaluator=Value("On track?\n{state}"))
    await solve(task, model=one_call(PAY), evaluator_model=judge, strategy=strategy)
    assert bank.paid == ([10] if "sure" in verdict else [])


async def test_a_strategy_that_starts_over_stops_paying_when_nothing_new_comes():
    class Stubborn:
        async def run(self, search):
            for _ in range(20):
                await search.expand([search.root])

    result = await solve(Bank().task(), model=one_call(PAY), strategy=Stubborn())
    assert result.usage.calls == 3


async def test_a_task_that_is_built_twice_has_the_rule_once():
    bank, model = Bank(), one_call(PAY)
    async with stream(bank.task(), model=model, strategy="dfs b=2") as run:
        pass
    result = await solve(run.task, model=model, b=4)
    assert (result.strategy, result.answer) == (repr(DFS(b=4, widen=True)), "paid 10")


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("calls", [1, 2, 4])
async def test_the_end_of_a_budget_does_not_repeat_an_action(strategy, calls, tmp_path):
    bank, model = Bank(), scripted(bills, cache_dir=tmp_path)
    for budget in (Budget(calls=calls), None):
        result = await solve(bank.task(samples=5), model=model, strategy=strategy, budget=budget)
    assert (bank.paid, result.answer) == ([10], "a1")


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("returns", [True, False])
@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_cancelled_action_is_recorded_as_done_or_as_unknown(
    strategy, returns, backend, tmp_path, monkeypatch
):
    monkeypatch.setattr("tot.agent.journal.GRACE_SECONDS", 60 if returns else 0)
    bank, model = Bank(), one_call(PAY, cache_dir=tmp_path)

    async def cancel_and_resume():
        async def cancel():
            scope.cancel()
            await anyio.sleep(0.01 if returns else 3600)

        bank.during = cancel
        with anyio.CancelScope() as scope:
            async with stream(bank.task(), model=model, strategy=strategy) as run:
                await anyio.sleep_forever()
        assert scope.cancelled_caught
        return run.result, await solve(bank.task(), model=model, strategy=strategy)

    cancelled, resumed = anyio.run(cancel_and_resume, backend=backend)
    assert (bank.paid, cancelled.state.actions, resumed.answer == "paid 10") == ([10], 1, returns)
    for result in (cancelled, resumed):
        assert any("unknown whether pay" in note for note in result.notes) != returns


KILLED = """
import os, sys
from tests.agent.players import call, one_call
from tot import solve_sync
from tot import agent_task

def pay(amount: int):
    os._exit(9)

model = one_call(call("pay", amount=10), cache_dir=sys.argv[1])
solve_sync(agent_task("Pay the bill.", [pay], run_id="May"), model=model)
"""


async def test_after_a_kill_the_resume_says_so_and_does_not_run_the_tool(tmp_path):
    root = Path(__file__).parents[2]
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path], cwd=root).returncode == 9
    bank = Bank()
    retrying = [PAY, call("pay", amount=11), "Answer: unsure"]
    model = scripted(lambda seen: [retrying[len(seen)]], cache_dir=tmp_path)
    for strategy in STRATEGIES:
        result = await solve(bank.task(), model=model, strategy=strategy)
        assert (bank.paid, result.answer) == ([], "unsure")
    [entry] = tmp_path.glob("actions/*/*.json")
    [note] = result.notes
    assert note.startswith('It is unknown whether pay({"amount": 10}) took effect')
    assert f"delete {entry}" in note
    entry.unlink()
    await solve(bank.task(steps=1), model=model)
    assert bank.paid == [10]


async def test_an_action_that_timed_out_is_not_tried_again():
    bank = Bank()
    bank.during = anyio.sleep_forever
    model = scripted(lambda seen: [PAY] if len(seen) < 3 else ["Answer: unsure"])
    result = await solve(
        agent_task("Pay.", [Tool(bank.pay, timeout=0.05)], run_id="1"), model=model
    )
    assert (bank.paid, result.answer) == ([10], "unsure")


async def test_wrong_arguments_are_no_action_and_a_second_action_is_a_new_one(tmp_path):
    bank, replies = Bank(), [call("pay", amount="lots"), PAY, PAY, "Answer: ok"]
    model = scripted(lambda seen: [replies[len(seen)]], cache_dir=tmp_path)
    for _ in range(2):
        result = await solve(bank.task(), model=model)
    assert (bank.paid, result.state.actions) == ([10, 10], 2)


async def test_a_small_model_that_repeats_its_call_is_made_to_answer():
    bank = Bank()
    model = FunctionModel(
        lambda request: '{"answer": "ok"}' if "No more" in request.prompt else PAY
    )
    model.small = True
    result = await solve(bank.task(), model=model)
    assert (bank.paid, result.answer, result.usage.calls) == ([10], "ok", 3)


async def test_another_seed_or_a_cleared_cache_is_told_what_was_done_and_a_new_id_acts(tmp_path):
    bank = Bank()
    await solve(bank.task(), model=one_call(PAY, cache_dir=tmp_path))
    clear_cache(tmp_path)
    other = one_call(call("pay", amount=20), cache_dir=tmp_path)
    result = await solve(bank.task(), model=other, seed=1)
    assert (bank.paid, result.answer) == ([10], "paid 10")
    assert 'Call: pay({"amount": 10})' in str(result.state)
    await solve(bank.task(run_id="March"), model=other)
    assert bank.paid == [10, 20]


async def test_searches_of_one_goal_at_once_act_once(tmp_path):
    bank = Bank()
    async with anyio.create_task_group() as group:
        for _ in range(4):
            group.start_soon(partial(solve, bank.task(journal=tmp_path), model=one_call(PAY)))
    assert bank.paid == [10]


async def test_the_journal_stays_where_it_is_when_the_cache_is_off_or_moves(tmp_path):
    bank = Bank()
    for cache in (None, tmp_path / "one", tmp_path / "two", None):
        assert (await solve(bank.task(), model=one_call(PAY, cache_dir=cache))).answer == "paid 10"
    assert bank.paid == [10]


async def test_an_action_that_cannot_be_recorded_is_not_taken(tmp_path):
    (tmp_path / "file").touch()
    bank = Bank()
    with pytest.raises(ModelError, match="no action was taken"):
        await solve(bank.task(journal=tmp_path / "file"), model=one_call(PAY))
    assert bank.paid == []


async def test_a_damaged_record_is_an_unknown_outcome(tmp_path):
    bank = Bank()
    await solve(bank.task(journal=tmp_path), model=one_call(PAY))
    next(tmp_path.glob("*/*.json")).write_text('{"call": ')
    result = await solve(bank.task(journal=tmp_path), model=one_call(PAY))
    assert (bank.paid, "damaged" in result.notes[0]) == ([10], True)


async def test_offline_replays_an_action_and_never_takes_one(tmp_path):
    bank, model = Bank(), one_call(PAY, cache_dir=tmp_path)
    await solve(bank.task(), model=model)
    model.offline = True
    assert (await solve(bank.task(), model=model)).answer == "paid 10"
    with pytest.raises(ModelError, match="offline, and no earlier run"):
        await solve(bank.task(run_id="March"), model=model)
    assert (bank.paid, len(list(tmp_path.glob("actions/*/*.json")))) == ([10], 1)


@pytest.mark.parametrize("strategy", EVERY, ids=str)
async def test_the_branches_that_an_action_closes_say_why(strategy):
    script = {(): ["Answer: early", *[call("look", at="a")] * 2], ("a0",): [PAY]}
    model = scripted(lambda seen: script.get(seen, ["Answer: late"]))
    result = await solve(Bank().task(), model=model, strategy=strategy)
    early, late = (node for node in result.nodes if node.state.answer)
    assert (early.dropped, "took an action" in early.why, late.dropped) == ("closed", True, None)


async def test_a_strategy_of_ones_own_cannot_order_a_second_action():
    class Everything:
        async def run(self, search):
            for _ in range(6):
                nodes = [*search.nodes, *search.nodes]
                await search.expand(nodes, evaluate=True, orders=["act"] * len(nodes))

    bank = Bank()
    result = await solve(bank.task(samples=5), model=scripted(bills), strategy=Everything())
    assert (bank.paid, result.answer) == ([10], "a1")


async def test_the_rules_on_acting_hold_under_rollouts():
    async def paid(replies, *, judge=None, fails=False, runs=1):
        """Give what is paid when a model makes these calls, whatever came of its first."""
        bank = Bank()

        async def fail():
            raise RuntimeError

        bank.during = fail if fails else None
        task = bank.task(run_id=uuid.uuid4().hex).replace(**{"evaluator": judge} if judge else {})
        model = scripted(lambda seen: replies if len(seen) <= fails else ["Answer: done"])
        silent = FunctionModel(lambda _: "Hm.", name="judge")
        for _ in range(runs):
            await solve(task, model=model, evaluator_model=silent, strategy="rollouts")
        return bank.paid

    other = call("pay", amount=99)
    assert await paid([other, PAY, PAY], runs=2) == [10]
    assert await paid([PAY, "Answer: not due", "Answer: not due"]) == []
    assert await paid([PAY, other, call("pay", amount=20)]) == []
    assert await paid([PAY], fails=True) == [10]
    assert await paid([PAY], judge=Check(lambda state: True)) == [10]
    assert await paid([PAY], judge=Check(lambda state: state.pending is None)) == []
    assert await paid([PAY], judge=Value("On track?\n{state}")) == []
