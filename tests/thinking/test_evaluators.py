import re

import pytest

from tests.engine.toys import on_map
from tot import Check, FunctionModel, Value, Vote, solve


async def judge(evaluator, states, reply, **options):
    task = on_map({"S": states}, depth=1).replace(evaluator=evaluator)
    result = await solve(task, model=FunctionModel(reply), **options)
    return {node.state: node.score for node in result.nodes[1:]}, result


def ballot_of(request):
    return re.findall(r"Choice \d+:\n(.*)", request.prompt)


def prefers_last_letter(request):
    ballot = ballot_of(request)
    return f"The best choice is {ballot.index(max(ballot)) + 1}"


async def test_value_is_the_mean_of_the_verdicts_that_could_be_read():
    replies = {"A": ["sure", "likely", "hm"], "B": ["hm"] * 3}
    scores, result = await judge(
        Value("{state}", n=3), "AB", lambda r: replies[r.prompt[-1]][r.index]
    )
    assert (scores, result.unparsed) == ({"A": 0.75, "B": None}, 4)
    assert result.calls[0].request.prompt.startswith("End your reply with one of: sure, likely")


async def test_value_takes_other_labels_or_a_reader():
    scores, _ = await judge(Value("Ok?", labels={"Yes": 1, "no": 0}), "A", lambda r: "YES.")
    assert scores == {"A": 1}
    scores, _ = await judge(Value("1-10?", read=lambda text: int(text) / 10), "A", lambda r: "7")
    assert scores == {"A": 0.7}


async def test_a_vote_finds_the_favourite_wherever_it_stands():
    scores, result = await judge(Vote("Which?"), "ABCDEFGHIJKL", prefers_last_letter)
    assert (scores["L"], sum(scores.values()), result.best.verdicts) == (1, 1, ("5 of 5 votes",))


async def test_position_bias_cancels_out_and_the_seed_decides_the_order():
    orders = set()
    for seed in range(4):
        scores, result = await judge(Vote("Which?"), "ABCDE", lambda r: "Best: 1", seed=seed)
        assert set(scores.values()) == {0.2}
        orders.add(tuple(ballot_of(result.calls[0].request)))
    assert len(orders) > 1


@pytest.mark.parametrize("size", [2, 3, 5])
async def test_a_large_frontier_is_split_and_the_winners_meet(size):
    vote = Vote("Which?", n=1, ballot_size=size)
    scores, result = await judge(vote, "ABCDEFGHIJK", prefers_last_letter)
    assert max(len(ballot_of(call.request)) for call in result.calls) <= size
    assert [state for state, score in scores.items() if score == max(scores.values())] == ["K"]


async def test_twins_or_a_lone_state_need_no_vote():
    scores, result = await judge(Vote("Which?"), "AA", prefers_last_letter)
    assert (scores, result.usage.calls) == ({"A": 1}, 0)


async def test_unreadable_votes_are_no_verdict():
    scores, result = await judge(Vote("Which?", n=3, orders=1), "AB", lambda r: "Both are nice")
    assert (scores, result.unparsed, result.usage.calls) == ({"A": None, "B": None}, 3, 1)


async def test_a_state_that_fails_the_check_never_reaches_the_model_or_beats_one_that_passes():
    check = Check(lambda state: state != "C", then=Vote("Which?"))
    scores, result = await judge(check, "CAB", prefers_last_letter)
    assert scores["B"] > scores["A"] > scores["C"] == 0
    assert all(sorted(ballot_of(call.request)) == ["A", "B"] for call in result.calls)


async def test_an_async_checker_gives_scores():
    async def checker(state):
        return {"A": 0.25, "B": True, "C": None}[state]

    scores, _ = await judge(Check(checker), "ABC", None)
    assert scores == {"A": 0.25, "B": 1, "C": None}
