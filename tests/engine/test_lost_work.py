"""What was paid for, or found, is in the result."""

import itertools
from types import SimpleNamespace

import pytest

from tot import (
    Budget,
    FunctionModel,
    ModelError,
    Sample,
    Task,
    Thought,
    Value,
    Vote,
    baseline,
    solve,
)

IDLE = FunctionModel(lambda request: "x")


def tree(children, scores, **fields):
    return Task(
        root="root",
        depth=3,
        generator=lambda state, ctx: [Thought(name, name) for name in children[state]],
        evaluator=lambda states, ctx: [scores[state] for state in states],
        is_final=lambda state: state not in children,
        **fields,
    )


def one_at_a_time(function, **options):
    model = FunctionModel(function, **options)
    model.max_samples = 1
    return model


def failing(index, reply):
    def function(request):
        if request.index == index:
            raise ModelError("filtered", kind="request")
        return reply(request)

    return one_at_a_time(function)


@pytest.mark.parametrize("strategy", ["bfs", "beam"])
@pytest.mark.parametrize(("later", "winner"), [(0.1, "early"), (1.0, "late")])
async def test_an_answer_that_was_kept_competes_with_later_ones(strategy, later, winner):
    children = {"root": ["open", "early"], "open": ["on"], "on": ["late"]}
    scores = {"open": 0.95, "early": 0.9, "on": 0.95, "late": later}
    assert (await solve(tree(children, scores), strategy=strategy, model=IDLE)).state == winner


async def test_a_kept_answer_ends_the_search_once_nothing_open_outranks_it():
    children = {"root": ["open", "early"], "open": ["poor"], "poor": ["never"]}
    result = await solve(tree(children, {"open": 0.95, "early": 0.9, "poor": 0.2}), model=IDLE)
    assert (result.state, len(result.nodes)) == ("early", 4)


async def test_one_failed_ballot_keeps_the_others():
    polls = itertools.count()

    def vote(request):
        if next(polls) == 0:
            raise ModelError("filtered", kind="request")
        return "Best choice: 1"

    task = tree({"root": "abcd"}, {}).replace(evaluator=Vote("Which?", n=4))
    result = await solve(task, model=FunctionModel(vote))
    assert sorted(node.score for node in result.nodes[1:]) == [0, 1 / 3, 1 / 3, 1 / 3]
    assert "filtered" in result.notes[0]


async def test_one_failed_verdict_keeps_the_others():
    task = tree({"root": "a"}, {}).replace(evaluator=Value("Good?", n=3))
    result = await solve(task, model=failing(1, lambda request: "sure"))
    assert (result.best.verdicts, result.failed) == (("sure", "sure"), 1)


async def test_one_failed_sample_keeps_the_others():
    task = Task(root="", depth=1, generator=Sample("Go", k=3))
    result = await solve(task, model=failing(0, lambda request: str(request.index)))
    assert (result.candidates, result.nodes[0].dropped) == (["1", "2"], None)


async def test_samples_that_the_budget_paid_for_still_vote():
    model = one_at_a_time(lambda request: "Answer: 1")
    task = baseline("q", "self_consistency", k=100_000)
    result = await solve(task, model=model, budget=Budget(calls=3))
    assert (result.answer, result.tally, result.stop_reason) == ("1", {"1": 3}, "budget")


class Box:
    def __init__(self, number):
        self.number = number


@pytest.mark.parametrize("wrap", [lambda number: SimpleNamespace(number=number), Box])
@pytest.mark.parametrize(("numbers", "nodes"), [([0, 1, 2], 4), ([0, 0, 0], 2)])
async def test_expanding_again_keeps_a_new_state_whose_text_was_seen(wrap, numbers, nodes):
    states = map(wrap, numbers)
    task = Task(
        root=None,
        depth=1,
        generator=lambda state, ctx: [Thought("retry", next(states))],
        verify=lambda state: state.number == 2,
    )
    result = await solve(task, widen=True, model=IDLE)
    assert (len(result.nodes), result.verified) == (nodes, 2 in numbers)


@pytest.mark.parametrize(("score", "reason"), [(0.0, "exhausted"), (0.5, "solved")])
async def test_an_answer_that_the_judge_refuted_is_given_but_not_called_solved(score, reason):
    result = await solve(tree({"root": "a"}, {"a": score}), model=IDLE)
    assert (result.answer, result.stop_reason) == ("a", reason)
    assert any("scored this answer 0" in note for note in result.notes) == (score == 0)
