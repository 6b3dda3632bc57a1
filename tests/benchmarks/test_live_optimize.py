"""The optimisation benchmark's metrics and its baseline, with no real model."""

import re

import pytest

from benchmarks.live.optimize import figures, run_job
from benchmarks.live.optimize.jobs import acrostic, patterns, story
from tot import FunctionModel


def test_a_story_earns_nothing_by_a_list_or_a_fifth_sentence():
    job = story(0)
    words = re.findall(r"\w+", job.goal.partition(":")[2])
    assert job.metric(", ".join(words) + ".")[0] == 0
    assert job.metric(" ".join(f"I saw the {word}." for word in words))[0] == 4


def test_an_acrostic_earns_a_point_for_each_first_letter_and_each_length():
    job = acrostic(0)
    rules = re.findall(r"letter (\w) and has (\d)", job.goal)
    sentences = [
        f"{n}. {letter}a{' word' * (int(size) - 1)}." for n, (letter, size) in enumerate(rules)
    ]
    assert job.metric(" ".join(sentences)) == (job.target, "")
    assert job.metric(f"{rules[0][0]}a word.")[0] == 1


def test_ignoring_everything_is_worse_than_ignoring_nothing():
    assert patterns(0).metric("*")[0] < patterns(0).metric("*.bak")[0] == 0


@pytest.mark.parametrize("tokens", ["completion_tokens", "tokens"])
async def test_best_of_k_stops_at_the_first_draft_that_reaches_the_trees_tokens(tokens):
    model = FunctionModel(lambda r: f"An anchor fell {r.index} times. " * 9 + "It sank.")
    pairs = await run_job("story", [0, 1], model, all_tokens=tokens == "tokens")
    for tree, (*_, last_but_one, last) in pairs:
        used = [getattr(result.usage, tokens) for result in (last_but_one, tree, last)]
        assert used[0] < used[1] <= used[2]
    assert figures("story", pairs)["story, one draft"]["samples"] == 1
