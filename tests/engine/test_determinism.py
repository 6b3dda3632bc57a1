"""Same replies, same tree: whatever the timing, the cache or an interruption."""

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.toys import dice, jittery, reply_to, spell, words
from tests.players import perfect_game24, tree_of
from tot import Budget, ModelError, Price, Thought, Value, events, solve, solve_sync, stream
from tot_tasks import Game24

STRATEGIES = ["bfs", "beam", "dfs", "best_first", "mcts"]


async def spell_sorted(word, ctx):
    return [Thought(t.text, "".join(sorted(t.state))) for t in await spell(word, ctx)]


async def has_b_and_d(word):
    return "b" in word and "d" in word


SHAPES = {
    "no key": {},
    "own key": {"key": True, "generator": spell_sorted},
    "coarse key": {"key": frozenset},
    "verified": {"key": True, "generator": spell_sorted, "verify": has_b_and_d},
    "rechecked": {"evaluator": Value("Judge {state}", rechecks=2, max_tokens=8)},
}
budgets = st.one_of(
    st.builds(Budget, calls=st.integers(0, 60)),
    st.builds(Budget, tokens=st.integers(0, 1500)),
    st.builds(Budget, dollars=st.floats(0, 0.002)),
    st.builds(Budget, nodes=st.integers(1, 30)),
)


@pytest.mark.parametrize("strategy", STRATEGIES)
@settings(max_examples=40)
@given(shape=st.sampled_from(list(SHAPES)), budget=budgets, b=st.integers(1, 4))
def test_any_order_of_replies_gives_one_tree_within_the_budget(strategy, shape, budget, b):
    trees = []
    for timing in range(3):
        sent = []
        model = jittery(timing, sent, price=Price(1, 2))
        task = words(**SHAPES[shape])
        result = solve_sync(task, strategy=strategy, b=b, model=model, budget=budget)
        trees.append((tree_of(result), result.answer, result.stop_reason))
        assert budget.calls is None or len(sent) <= result.usage.calls <= budget.calls
        assert budget.tokens is None or result.usage.tokens <= budget.tokens
        assert budget.dollars is None or result.usage.cost <= budget.dollars
        assert budget.nodes is None or len(result.nodes) <= budget.nodes
    assert trees[0] == trees[1] == trees[2]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("limit", [13, 1000])
async def test_random_delays_over_http_give_one_tree(server, strategy, limit):
    server.reply = perfect_game24
    trees = []
    for timing in range(2):
        server.delay = lambda prompt, timing=timing: dice(timing, prompt).random() / 100
        before = len(server.requests)
        result = await solve(
            Game24("4 9 10 13"),
            strategy=strategy,
            model=server.model(cache=False),
            budget=Budget(calls=limit),
        )
        assert len(server.requests) - before <= limit
        trees.append(tree_of(result))
    assert trees[0] == trees[1]


async def test_a_second_run_sends_nothing_though_the_first_cancelled_calls(server):
    server.reply = perfect_game24
    # The last level's calls for states that cannot win never come back.
    server.delay = lambda p: 60 * (len(p.split(": ")[-1].split()) == 2 and is_lost_proposal(p))
    options = {"strategy": "bfs", "b": 5}
    first = await solve(Game24("4 9 10 13"), model=server.model(), **options)
    assert first.verified
    assert any(not call.completions for call in first.calls)

    for offline in (False, True):
        again = await solve(Game24("4 9 10 13"), model=server.model(offline=offline), **options)
        assert again.billed.calls == 0
        assert (tree_of(again), again.usage) == (tree_of(first), first.usage)
    assert len(server.requests) <= first.billed.calls


def is_lost_proposal(prompt):
    judged = prompt.replace("Numbers left", "Numbers to judge")
    return judged != prompt and perfect_game24(judged) == "impossible"


async def test_an_offline_miss_is_a_clear_error(server):
    with pytest.raises(ModelError, match=r"offline.*does not hold"):
        await solve(words(), model=server.model(offline=True))
    assert server.requests == []


@pytest.mark.parametrize("stop_after", [1, 4, 9])
async def test_a_stopped_run_resumes_to_the_same_tree(server, stop_after):
    server.reply = reply_to
    unbroken = await solve(words(), model=server.model(cache=False))
    finished = 0
    async with stream(words(), model=server.model()) as run:
        async for event in run:
            finished += isinstance(event, events.CallFinished)
            if finished == stop_after:
                break
    resumed = await solve(words(), model=server.model())
    assert tree_of(resumed) == tree_of(unbroken)
    assert resumed.usage == unbroken.usage
    assert resumed.billed.calls == unbroken.billed.calls - sum(
        bool(call.completions) for call in run.result.calls
    )


async def test_another_seed_draws_other_samples(server):
    server.reply = reply_to
    await solve(words(), model=server.model(), seed=0)
    other = await solve(words(), model=server.model(), seed=1)
    assert other.billed == other.usage


def test_the_engine_runs_under_trio():
    async def search():
        return await solve(words(), model=jittery(0), budget=Budget(calls=12))

    assert tree_of(anyio.run(search, backend="trio")) == tree_of(anyio.run(search))
