from random import Random

import pytest

from tot.base.stats import accuracy, difference, mean_interval, student_t, wilson


@pytest.mark.parametrize(
    ("solved", "count", "low", "high"),
    # Newcombe (1998), "Two-sided confidence intervals for the single proportion", method 3.
    [
        (81, 263, 0.2553, 0.3662),
        (15, 148, 0.0624, 0.1605),
        (0, 20, 0, 0.1611),
        (1, 29, 0.0061, 0.1718),
    ],
)
def test_wilson_matches_published_values(solved, count, low, high):
    expected = pytest.approx((solved / count, low, high), abs=5e-5)
    assert wilson(solved, count) == expected
    assert accuracy([1] * solved + [0] * (count - solved), count) == expected


@pytest.mark.parametrize(
    ("both", "only_ours", "only_theirs", "neither", "low", "high"),
    # Newcombe (1998), "... binomial proportions based on paired data", method 10.
    [
        (36, 12, 2, 0, 0.0569, 0.3404),
        (20, 12, 2, 16, 0.0562, 0.3292),
        (53, 0, 0, 1, -0.0729, 0.0729),
    ],
)
def test_paired_difference_matches_published_values(
    both, only_ours, only_theirs, neither, low, high
):
    ours = [1] * (both + only_ours) + [0] * (only_theirs + neither)
    theirs = [1] * both + [0] * only_ours + [1] * only_theirs + [0] * neither
    found = difference(ours, theirs, (len(ours), len(ours)))
    assert found[1:] == pytest.approx((low, high), abs=5e-5)


@pytest.mark.parametrize(
    ("freedom", "value"), [(1, 12.706), (2, 4.303), (3, 3.182), (9, 2.262), (100, 1.984)]
)
def test_student_t(freedom, value):
    assert student_t(freedom) == pytest.approx(value, rel=2e-3)


@pytest.mark.parametrize("solved", [0, 7, 20])
def test_repeats_that_always_agree_add_nothing(solved):
    shares = [1] * solved + [0] * (20 - solved)
    assert accuracy(shares, 2000) == pytest.approx(wilson(solved, 20))


def test_repeats_that_vary_narrow_the_interval_but_not_past_independence():
    found = accuracy([0.4, 0.6] * 20, 200)
    assert wilson(20, 40).low < found.low < wilson(100, 200).low


def test_one_problem_is_one_observation():
    assert accuracy([0.5], 100) == wilson(0.5, 1)
    assert difference([1], [0], (1, 1)).low < 0


def test_intervals_cover_when_repeats_are_correlated():
    random, runs, problems, seeds = Random(0), 300, 20, 10
    clustered = naive = paired = 0
    for _ in range(runs):
        chances = [random.betavariate(0.3, 0.3) for _ in range(problems)]
        ours, theirs = (
            [sum(random.random() < p * skill for _ in range(seeds)) / seeds for p in chances]
            for skill in (1, 0.8)
        )
        trials = problems * seeds
        clustered += covers(accuracy(ours, trials), 0.5)
        naive += covers(wilson(sum(ours) * seeds, trials), 0.5)
        paired += covers(difference(ours, theirs, (trials, trials)), 0.1)
    assert min(clustered, paired) / runs > 0.92
    assert naive / runs < 0.7


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high


def test_the_paired_interval_of_students_sleep_data():
    gains = [1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4]
    assert mean_interval(gains) == pytest.approx((1.58, 0.7001, 2.4599), abs=2e-4)
    assert mean_interval([3]) == (3, float("-inf"), float("inf"))
