import itertools
from collections import Counter
from dataclasses import dataclass
from random import Random

import anyio
import pytest
from pydantic import BaseModel

from tot import (
    Budget,
    Direct,
    FunctionModel,
    InputError,
    Majority,
    Task,
    Thought,
    baseline,
    correct_arithmetic,
    solve,
)
from tot.vote.consistency import confidence


def saying(answers, name="function", **options):
    return FunctionModel(
        lambda r: f"Answer: {answers[r.index % len(answers)]}", name=name, **options
    )


def until(level, k=40, **options):
    return baseline("What is it?", "self_consistency", k=k, until=level, **options)


async def test_equal_answers_pool_their_votes():
    model = saying(["17", "17", "18", "$18", "18 dollars"])
    result = await solve(baseline("How much?", "self_consistency"), model=model)
    assert (result.answer, result.tally, result.share) == ("18", {"18": 3, "17": 2}, 0.6)


@pytest.mark.parametrize(
    ("by", "tally"), [("count", {"0.5": 2, "7": 1}), ("score", {"7": 0.9, "0.5": 0.5})]
)
async def test_a_majority_goes_by_count_or_by_score(by, tally):
    scores = {"Answer: 1/2": 0.2, "Answer: 0.5": 0.3, "Answer: 7": 0.9}
    task = Task(
        root="",
        depth=1,
        generator=lambda state, ctx: [Thought(text, text) for text in scores],
        evaluator=lambda states, ctx: [scores[state] for state in states],
        choose=Majority(by=by),
    )
    result = await solve(task, model=saying([]))
    assert list(result.tally.items()) == list(tally.items())
    assert result.answer == f"Answer: {next(iter(tally))}"


@pytest.mark.parametrize(("lead", "sure"), [((0, 0), 0.5), ((4, 0), 31 / 32), ((6, 1), 247 / 256)])
def test_confidence_is_the_beta_rule(lead, sure):
    assert confidence(*lead) == sure


@pytest.mark.parametrize(
    ("answers", "waves"), [("1", [4]), ("1211111", [4, 3]), ("12121211111", [4, 6, 2])]
)
async def test_each_wave_is_the_smallest_that_could_settle_the_vote(answers, waves):
    result = await solve(until(0.95), model=saying(answers.ljust(40, "1")))
    assert [call.request.n for call in result.calls] == waves
    assert f"stopped after {sum(waves)} samples of at most 40" in result.notes[0]
    assert sum(result.tally.values()) == sum(waves)


@pytest.mark.parametrize("seed", range(20))
async def test_the_vote_stops_where_one_taken_sample_by_sample_would(seed):
    answers = Random(seed).choices("1123", k=15)

    def is_over(count):
        leader, runner_up, *_ = [n for _, n in Counter(answers[:count]).most_common()] + [0]
        return confidence(leader, runner_up) >= 0.9 or leader - runner_up > 15 - count

    async def late_ones_first(request):
        await anyio.sleep((15 - request.index) / 5000)
        return f"Answer: {answers[request.index]}"

    model = FunctionModel(late_ones_first)
    model.max_samples = 1
    result = await solve(until(0.9, k=15), model=model)
    assert result.usage.completions == next(filter(is_over, range(1, 15)), 15)


async def test_unreadable_samples_count_toward_the_cap():
    result = await solve(until(0.95, k=9), model=FunctionModel(lambda request: "Hmm."))
    assert (result.answer, result.usage.completions, result.unparsed) == (None, 9, 9)


async def test_a_vote_that_runs_out_of_time_keeps_its_earlier_waves():
    async def function(request):
        await anyio.sleep(0 if request.index < 4 else 600)
        return f"Answer: {'1121'[request.index]}"

    result = await solve(until(0.95), model=FunctionModel(function), budget=Budget(seconds=2))
    assert (result.tally, result.stop_reason) == ({"1": 3, "2": 1}, "budget")


async def test_several_models_take_turns():
    models = [saying("1", "one"), saying("2", "two"), saying("1", "three")]
    result = await solve(until(1.0, k=9, models=models), model=saying([]))
    by_model = Counter(itertools.chain(*([call.model] * call.request.n for call in result.calls)))
    assert (result.answer, by_model) == ("1", {"one": 3, "two": 2, "three": 2})


@pytest.mark.parametrize(
    ("kind", "level"), [("cot", 0.9), *(("self_consistency", x) for x in (0.3, 95))]
)
def test_a_senseless_until_is_refused(kind, level):
    with pytest.raises(InputError, match="until"):
        baseline("q", kind, until=level)


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("So 6 * 8 = 42 rolls.", "So 6 * 8 = 48 rolls."),
        ("$1,200 - $300 = $800", "$1,200 - $300 = $900"),
        ("(2 + 3) x 4 = 14, and 10 / 4 = 2.1.", "(2 + 3) x 4 = 20, and 10 / 4 = 2.5."),
        ("needs 100 - 180 = 80 more", "needs 100 - 180 = -80 more"),
    ],
)
def test_a_slip_in_arithmetic_is_corrected(text, right):
    assert correct_arithmetic(text) == right


@pytest.mark.parametrize(
    "text",
    [
        *("10 / 3 = 3.33", "50/60 = 5/6", "x + 3 * 2 = 10", "1 + 2 = 2 + 1", "1 / 4 = 25%"),
        *("17 / 5 = 3 remainder 2", "half of 4 + 4 = 6", "2 1/2 + 1 = 3.5", "1 / 0 = 5"),
        *("2^3 + 1 = 9", "3 + 4 = 7", "9 ** 9 ** 9 = 1", "(" * 5000 + "1 + 1 = 3"),
    ],
)
def test_what_is_right_or_could_be_meant_otherwise_stays(text):
    assert correct_arithmetic(text) == text


@pytest.mark.parametrize("weight", [-1, float("nan")])
async def test_a_senseless_weight_is_refused(weight):
    task = baseline("q", "self_consistency").replace(choose=Majority(by=lambda node: weight))
    with pytest.raises(InputError, match="the weight of a vote"):
        await solve(task, model=saying("1"))


class Invoice(BaseModel):
    vendor: str
    total: float


@dataclass
class Point:
    x: object


class Bare:
    def __init__(self, x):
        self.x = x


def among(states, **options):
    thoughts = [Thought(str(place), state) for place, state in enumerate(states)]
    choose = Majority(lambda state: state, **options)
    return Task(root=None, depth=1, generator=lambda *_: thoughts, enough=None, choose=choose)


@pytest.mark.parametrize(
    ("odd", "one", "same"),
    [
        (Invoice(vendor="ACME", total=1), *[Invoice(vendor="Acme", total=n) for n in (1, 1.0)]),
        ({"id": "007", "n": 1}, {"id": "7", "n": 1}, {"n": 1.0, "id": "7"}),
        ([2, 1], [1, 2], [1, 2]),
        ({"ok": 1}, {"ok": True}, {"ok": True}),
        (Point(["a.txt"]), Point(["A.txt"]), Point(["A.txt"])),
        (Bare(1), Bare(2), Bare(2)),
        ([0.0], [float("nan")], [float("nan")]),
        (17, 18, "$18"),
    ],
)
async def test_what_is_not_text_is_compared_by_value(odd, one, same):
    result = await solve(among([odd, one, same]), model=saying([]))
    assert (result.answer, list(result.tally.values())) == ("1", [2, 1])


@pytest.mark.parametrize("level", [None, 0.95])
async def test_a_problem_names_what_its_answers_are_compared_by(level):
    task = among([]).replace(direct=Direct(question="Which file?", key=str))
    vote = baseline(task, "self_consistency", k=3, until=level)
    result = await solve(vote, model=saying(["a.txt", "A.txt", "A.txt"]))
    assert result.tally == {"A.txt": 2, "a.txt": 1}
