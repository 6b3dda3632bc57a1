from tests.strategies.maps import Map
from tot import BestFirst

FORK = {"S": "abc", "a": "d", "b": "e", "c": "f", "e": "G"}


async def test_it_leaves_a_path_for_a_better_state_elsewhere():
    fork = Map(FORK, {"a": 0.9, "b": 0.6, "c": 0.1, "d": 0.3})
    assert await fork.walk(BestFirst()) == ("S a? b? c? a d? b e? e", "beG")


async def test_of_equals_the_deepest_comes_first():
    assert await Map(FORK).walk(BestFirst()) == ("S a? b? c? a d? d b e? e", "beG")


async def test_b_states_are_expanded_together():
    fork = Map(FORK, {"c": 0.1, "d": 0.6})
    assert await fork.walk(BestFirst(b=2)) == ("S a? b? c? a b d? e? d e", "beG")


async def test_lazy_stops_judging_at_a_perfect_score():
    fork = Map(FORK, {"b": 1, "e": 1})
    assert await fork.walk(BestFirst(lazy=True)) == ("S a? b? b e? e", "beG")


async def test_lazy_returns_to_unjudged_siblings_before_anything_imperfect():
    fork = Map(FORK, {"a": 1, "d": 0.9, "b": 0.95, "e": 1})
    assert await fork.walk(BestFirst(lazy=True)) == ("S a? a d? b? c? b e? e", "beG")


async def test_priors_decide_which_sibling_is_judged_first():
    fork = Map(FORK, {"b": 1, "e": 1}, priors={"a": 1, "b": 7, "c": 3})
    assert await fork.walk(BestFirst(lazy=True)) == ("S b? b e? e", "beG")


async def test_a_sprint_skips_the_verdicts_before_the_last_step():
    assert await Map(FORK).walk(BestFirst(sprint=1)) == ("S a? b? c? a d b e", "beG")


async def test_only_a_tie_for_the_lead_is_judged_again():
    scores = {"a": [0.5, 0.0], "b": [0.5, 1.0], "c": [0.5], "e": [0.9]}
    assert await Map(FORK, scores, rechecks=1).walk(BestFirst()) == (
        "S a? b? c? a? b? b e? e",
        "beG",
    )


async def test_a_promising_state_is_drawn_from_again_before_a_poor_one_is_tried():
    edges = {"S": "ab", "a": "c|d", "d": "G"}
    scores = {"a": 1, "b": 0.2, "c": 0.1, "d": 0.9}
    assert await Map(edges, scores).walk(BestFirst(max_draws=2)) == ("S a? b? a c? a d? d", "adG")


async def test_draws_are_in_line_with_promise():
    barren = Map({"S": "abc"}, {"a": 1, "b": 0.5, "c": 0})
    await barren.walk(BestFirst(max_draws=16))
    assert [node.expansions for node in barren.result.nodes] == [16, 16, 2, 1]


async def test_a_hopeless_state_is_tried_before_a_tenth_draw_and_after_any_other():
    misjudged = Map({"S": "ab", "a": "G"}, {"a": 0, "b": 0.01})
    asked, path = await misjudged.walk(BestFirst(max_draws=100))
    assert (asked, path) == ("S a? b?" + " S" * 8 + " b a", "aG")


async def test_widening_draws_again_only_when_nothing_is_left():
    again = Map({"S": "ab|c", "c": "G"}, {"b": 0})
    assert await again.walk(BestFirst(widen=True)) == ("S a? b? a b S c? c", "cG")


async def test_an_unverifiable_answer_waits_until_nothing_outranks_it():
    edges = {"S": "ab", "a": "X", "b": "Y"}
    scores = {"a": 0.9, "b": 0.6, "X": 0.2, "Y": 0.7}
    for strategy in (BestFirst(), BestFirst(lazy=True)):
        plain = Map(edges, scores, depth=2, verify=None)
        assert await plain.walk(strategy) == ("S a? b? a X? b Y?", "bY")


async def test_a_sprint_still_judges_unverifiable_answers():
    plain = Map({"S": "a", "a": "XY"}, {"Y": 0.8}, depth=2, verify=None)
    assert await plain.walk(BestFirst(sprint=1)) == ("S a X? Y?", "aY")
