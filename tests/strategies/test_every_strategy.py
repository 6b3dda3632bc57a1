import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.toys import jittery, words
from tests.players import tree_of
from tests.strategies.maps import Map
from tot import (
    BFS,
    DFS,
    MCTS,
    Beam,
    BestFirst,
    Budget,
    InputError,
    Task,
    Thought,
    solve,
    solve_sync,
)
from tot.strategies import STRATEGIES, choose_strategy

every_name = pytest.mark.parametrize("name", STRATEGIES)
THRIFTY = BestFirst(b=3, lazy=True, sprint=1, max_draws=6)


@every_name
@pytest.mark.parametrize("widen", [False, True])
async def test_a_solution_at_exactly_the_depth_limit_is_returned_and_one_beyond_is_not(name, widen):
    line = {"S": "a", "a": "b", "b": "G"}
    assert (await Map(line, depth=3).walk(name, b=2, widen=widen))[1] == "abG"
    short = Map(line, depth=2)
    assert (await short.walk(name, b=2, widen=widen))[1] is None
    assert short.result.stop_reason == "exhausted"


@every_name
async def test_a_merged_state_is_judged_once(name):
    diamond = Map({"S": "ab", "a": "c", "b": "c"}, key=True)
    await diamond.walk(name)
    assert diamond.asked.count("c?") == 1


@pytest.mark.parametrize("strategy", [*STRATEGIES, THRIFTY])
async def test_it_ends_with_no_budget_though_every_draw_is_new_and_nothing_verifies(strategy):
    async def endless(state, ctx):
        return [Thought(str(ctx.random.random()), state + 1)]

    task = Task(root=0, depth=2, generator=endless, verify=lambda state: False)
    assert (await solve(task, strategy=strategy, budget=Budget())).stop_reason == "exhausted"


@pytest.mark.parametrize("strategy", [BestFirst(), MCTS()])
async def test_a_budget_leaves_the_best_answer_so_far(strategy):
    edges = {"S": "ab", "a": "XY", "b": "Z"}
    scores = {"a": 0.9, "b": 0.8, "X": 0.2, "Y": 0.3, "Z": 1}
    plain = Map(edges, scores, depth=2, verify=None)
    assert (await plain.walk(strategy, budget=Budget(nodes=5)))[1] == "aY"
    assert plain.result.stop_reason == "budget"


@pytest.mark.parametrize("strategy", [THRIFTY, MCTS(b=3, patience=3), DFS(prefetch=2)])
async def test_the_order_of_replies_does_not_change_the_tree(strategy):
    first, second = [await solve(words(), strategy=strategy, model=jittery(n)) for n in (1, 2)]
    assert tree_of(first) == tree_of(second)
    assert len(first.nodes) > 6


letters = st.text("abcdeG", max_size=3)


@given(
    st.fixed_dictionaries(dict.fromkeys("Sabcde", letters)),
    st.dictionaries(st.sampled_from("abcde"), st.sampled_from([None, 0, 0.5, 1])),
    st.sampled_from([*STRATEGIES, THRIFTY]),
    st.sampled_from([None, True]),
)
def test_with_widening_a_goal_is_found_if_and_only_if_it_is_in_reach(edges, scores, strategy, key):
    in_reach = level = {"S"}
    for _ in range(3):
        level = {child for state in level for child in edges.get(state, "")}
        in_reach = in_reach | level
    result = solve_sync(Map(edges, scores, key=key).task, strategy=strategy, b=1, widen=True)
    assert (result.answer == "G") == ("G" in in_reach)


@pytest.mark.parametrize("name", ["best_first", "mcts"])
async def test_votes_are_refused_before_any_call_where_scores_must_compare(name):
    voted = Map({"S": "ab"}, votes=True)
    with pytest.raises(InputError, match=f"{name} needs scores that compare across the tree"):
        await voted.walk(name)
    assert not voted.asked


@pytest.mark.parametrize(
    ("kind", "setting", "value"),
    [
        (BFS, "b", 0),
        (BFS, "b", None),
        (Beam, "per_parent", 0),
        (DFS, "threshold", 2),
        (DFS, "prefetch", -1),
        (BestFirst, "sprint", -1),
        (BestFirst, "max_draws", 1.5),
        (MCTS, "exploration", float("nan")),
        (MCTS, "patience", 0),
    ],
)
def test_a_senseless_setting_is_named(kind, setting, value):
    with pytest.raises(InputError, match=f"^{setting} must be"):
        kind(**{setting: value})


def test_a_name_keeps_the_tasks_settings_for_that_kind_and_only_widening_for_another():
    preferred = BestFirst(b=3, lazy=True, widen=True)
    assert choose_strategy("best-first", preferred, b=2) == BestFirst(b=2, lazy=True, widen=True)
    assert choose_strategy("bfs", preferred) == BFS(widen=True)
    assert choose_strategy("bfs", preferred, widen=False) == BFS()
    assert choose_strategy(BFS(), preferred) == BFS()
