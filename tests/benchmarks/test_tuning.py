"""The benchmarks of tuning, on a few seeds and with no real model."""

import pytest

from benchmarks import gains
from benchmarks.live.prompt import Job, compare
from benchmarks.replay.tuning import Draw, race
from tot import FunctionModel


async def test_the_replay_finds_the_one_good_prompt_and_grades_it_on_unseen_sentences():
    marks = {f"prompt {n}": "1110" * 150 if n == 7 else "1000" * 150 for n in range(12)}
    draw = Draw.of(marks, 0)
    assert not set(draw.given) & set(draw.unseen)
    row = await race(draw, 0, 400, holdout=0)
    assert row == {"held_out_%": draw.accuracy("prompt 7"), "candidates": 12}


@pytest.mark.parametrize(("gain", "claimed"), [(0, 0), (0.3, 100)])
async def test_the_simulation_claims_only_true_gains(gain, claimed):
    row = await gains.figures(gains.JOBS["timings, 5% noise"], gain, runs=5)
    assert (row["claimed_%"], row["interval_holds_%"]) == (claimed, 100)


async def test_the_random_examples_are_as_many_as_ours():
    rows = [(f"row {n}", "yes") for n in range(60)]
    model = FunctionModel(lambda request: "yes" if len(request.messages) > 2 else "no")
    table = await compare("job", Job("Say it.", rows[:50], rows[50:], False), model, 100)
    ours, start, random = table.values()
    assert (ours["right_%"], start["right_%"], start["our_lead"]) == (100, 0, 100)
    assert random["examples"] == ours["examples"] > 0
