"""The optimisation benchmark's metrics and its baseline, with no real model."""

import re
from itertools import product

import pytest

from benchmarks.live.optimize import figures, run_job
from benchmarks.live.optimize.jobs import acrostic, patterns, short_words, story, worksheet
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


def test_an_easy_sentence_counts_once_and_only_among_the_first_four():
    easy, hard = "The cat sat on a mat. ", "The kitten sat on a mat. "
    assert short_words(0).metric(f"{easy}{easy}{hard}It sat. A dog ran to the barn.") == 1


def test_every_worksheet_can_be_written_and_a_false_sum_earns_nothing():
    sums = {a * b + c: f"{a} * {b} + {c}" for a, b, c in product(range(2, 10), repeat=3)}
    for job in map(worksheet, range(12)):
        answers = re.findall(r"\d+", job.goal.rpartition(":")[2])
        assert job.metric("\n".join(f"{sums[int(n)]} = {n}" for n in answers))[0] == job.target
        assert job.metric(f"{sums[int(answers[0])]} = {answers[1]}")[0] == 0


async def test_best_of_k_gets_the_trees_tokens():
    model = FunctionModel(lambda r: f"An anchor fell {r.index} times. " * 9 + "It sank.")
    ours, theirs = figures("story", *await run_job("story", [0, 1], model)).values()
    tokens = [row["prompt_tokens"] + row["output_tokens"] for row in (ours, theirs)]
    assert tokens[1] == pytest.approx(tokens[0], rel=0.1)
