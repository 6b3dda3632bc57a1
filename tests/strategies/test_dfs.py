import pytest

from tests.strategies.maps import Map
from tot import DFS, FunctionModel, InputError, Task, Thought, solve

FORK = {"S": "abc", "a": "G", "b": "d", "c": "e"}
SCORES = {"a": 0.3, "b": 0.9, "c": 0.6}


async def test_the_best_child_comes_first_and_dead_ends_are_left():
    assert await Map(FORK, SCORES).walk(DFS()) == ("S a? b? c? b d? d c e? e a", "aG")


async def test_a_state_below_the_threshold_is_pruned_and_one_at_it_is_not():
    fork = Map(FORK, SCORES)
    assert await fork.walk(DFS(threshold=0.6)) == ("S a? b? c? b d? c e?", None)
    assert fork.dropped == dict.fromkeys("ade", "threshold")


async def test_no_verdict_is_no_reason_to_prune():
    assert await Map({"S": "a", "a": "G"}, {"a": None}).walk(DFS()) == ("S a? a", "aG")


async def test_only_b_children_are_tried():
    fork = Map(FORK, SCORES)
    assert await fork.walk(DFS(b=1)) == ("S a? b? c? b d? d", None)
    assert fork.dropped == dict.fromkeys("ac", "outranked")


async def test_priors_order_the_children_and_each_is_judged_on_arrival():
    fork = Map(FORK, {"c": 0}, priors={"c": 30, "a": 20, "b": 10})
    assert await fork.walk(DFS()) == ("S c? a? a", "aG")


async def test_max_visits_counts_states_below_the_root_even_while_widening():
    assert await Map(FORK, SCORES).walk(DFS(max_visits=2)) == ("S a? b? c? b d? d", None)
    widening = DFS(b=1, max_visits=3, widen=True)
    assert await Map(FORK, SCORES).walk(widening) == ("S a? b? c? b d? d c e?", None)


async def test_a_merged_state_is_visited_once():
    diamond = Map({"S": "ab", "a": "c", "b": "cd", "d": "G"}, key=True)
    assert await diamond.walk(DFS()) == ("S a? b? a c? c b d? d", "bdG")


async def test_a_state_outranked_under_one_parent_gets_its_chance_under_another():
    diamond = Map({"S": "ab", "a": "cde", "b": "e", "e": "G"}, key=True)
    assert await diamond.walk(DFS(b=2)) == ("S a? b? a c? d? e? c d b e", "aeG")


async def test_widening_returns_to_pruned_states_and_then_draws_again():
    pruned = Map({"S": "ab|c", "c": "G"}, {"a": 0, "b": 0.01})
    assert await pruned.walk(DFS(widen=True)) == ("S a? b? b a S c? c", "cG")


async def test_prefetching_draws_from_siblings_early_and_never_twice():
    assert await Map(FORK, SCORES).walk(DFS(prefetch=1)) == ("S a? b? c? b c d? d e? e a", "aG")


async def test_the_result_says_what_prefetching_wasted():
    async def generator(state, ctx):
        await ctx.sample(f"from {state}")
        return [Thought(letter, state + letter) for letter in "abc"]

    task = Task(root="", depth=2, generator=generator)
    result = await solve(task, strategy=DFS(prefetch=2), model=FunctionModel(lambda _: "ok"))
    assert (result.state, result.usage.calls) == ("aa", 4)
    assert result.notes == ["Calls that prefetching spent on states never visited: 2."]


async def test_votes_order_siblings_but_cannot_serve_a_threshold():
    assert await Map(FORK, {"a": 0, "b": 1, "c": 0}, votes=True).walk(DFS()) == (
        "S a? b? c? b d? d a",
        "aG",
    )
    with pytest.raises(InputError, match="a pruning threshold needs scores that compare"):
        await Map(FORK, votes=True).walk(DFS(threshold=0.2))


async def test_depth_is_not_limited_by_recursion():
    async def count(state, ctx):
        return [Thought("up", state + 1)]

    result = await solve(Task(root=0, depth=5_000, generator=count), strategy="dfs")
    assert (result.state, len(result.path)) == (5_000, 5_000)
