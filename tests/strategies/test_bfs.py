from tests.strategies.maps import Map
from tot import BFS, Beam

FORK = {"S": "abc", "a": "d", "b": "e", "c": "f", "f": "G"}
SCORES = {"a": 0.9, "b": 0.8, "c": 0.1}


async def test_a_level_keeps_its_b_best():
    fork = Map(FORK, SCORES)
    assert await fork.walk(BFS(b=2)) == ("S a? b? c? a b d? e? d e", None)
    assert fork.dropped == {"c": "outranked"}


async def test_widening_returns_to_what_was_dropped():
    assert await Map(FORK, SCORES).walk(BFS(b=2, widen=True)) == (
        "S a? b? c? a b d? e? d e c f? f",
        "cfG",
    )


async def test_widening_then_draws_again():
    assert await Map({"S": "a|b", "b": "G"}).walk(BFS(b=1, widen=True)) == ("S a? a S b? b", "bG")


async def test_lazy_scores_only_a_level_that_must_be_cut():
    assert await Map(FORK, SCORES).walk(BFS(b=2, lazy=True)) == ("S a? b? c? a b d e", None)


async def test_votes_rank_a_level_in_one_ballot():
    assert await Map(FORK, {"c": 1}, votes=True).walk(BFS(b=1)) == ("S a? b? c? c f? f", "cfG")


async def test_an_early_answer_waits_while_an_unfinished_state_outranks_it():
    edges, scores = {"S": "Xa", "a": "Y"}, {"X": 0.4, "a": 0.8, "Y": 0.9}
    early = Map(edges, scores, verify=None, is_final=lambda state: state in "XY")
    assert await early.walk(BFS(b=2)) == ("S X? a? a Y?", "aY")


async def test_beam_ranks_by_the_whole_path_where_bfs_ranks_by_the_last_state():
    edges = {"S": "ab", "a": "cd", "b": "e", "d": "G", "e": "G"}
    scores = {"a": 0.9, "b": 0.2, "c": 0.7, "d": 0.5, "e": 0.6}
    assert (await Map(edges, scores).walk(BFS(b=2)))[1] == "beG"
    assert (await Map(edges, scores).walk(Beam(b=2)))[1] == "adG"


async def test_beam_can_cap_the_children_of_one_parent():
    edges, scores = {"S": "ab", "a": "cde", "b": "f", "f": "G"}, {"b": 0.1}
    assert (await Map(edges, scores).walk(Beam(b=3)))[1] is None
    assert (await Map(edges, scores).walk(Beam(b=3, per_parent=2)))[1] == "bfG"
