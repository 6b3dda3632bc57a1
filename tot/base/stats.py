"""95% intervals: for a mean, and for accuracies whose repeats are not independent."""

import math
from collections.abc import Sequence
from statistics import NormalDist, covariance, fmean, pvariance, stdev
from typing import NamedTuple

_Z = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    """A measured value with its 95% interval."""

    value: float
    low: float
    high: float


def mean_interval(values: Sequence[float], level: float = 0.95) -> Estimate:
    """Estimate a mean by Student's t. Given each pair's difference, this is the paired interval.

    One value says nothing about the spread, so its interval has no ends.
    """
    mean, count = fmean(values), len(values)
    half = student_t(count - 1, level) * stdev(values) / math.sqrt(count) if count > 1 else math.inf
    return Estimate(mean, mean - half, mean + half)


def wilson(solved: float, count: float) -> Estimate:
    """Estimate a share from `count` independent problems, by Wilson's score interval."""
    share = solved / count
    pull = _Z**2 / count
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Estimate(share, min(share, max(0, centre - half)), max(share, min(1, centre + half)))


def accuracy(shares: Sequence[float], trials: int) -> Estimate:
    """Estimate accuracy from each problem's share of right answers, over `trials` in all.

    This is Wilson's interval at the effective sample size of Korn and Graubard (1998): repeats
    that always agree count once, and repeats that vary freely count nearly in full.
    """
    problems, mean = len(shares), fmean(shares)
    size = float(problems)
    if trials > problems > 1 and 0 < mean < 1:
        spread = pvariance(shares)
        effective = min(trials, problems * mean * (1 - mean) / spread) if spread else trials
        size = max(size, effective * (student_t(trials - 1) / student_t(problems - 1)) ** 2)
    return wilson(mean * size, size)._replace(value=mean)


def difference(ours: Sequence[float], theirs: Sequence[float], trials: tuple[int, int]) -> Estimate:
    """Estimate `ours` - `theirs` on the same problems, by Newcombe's (1998) paired method 10."""
    a, b = accuracy(ours, trials[0]), accuracy(theirs, trials[1])
    correlation = 0.0
    if spread := math.sqrt(pvariance(ours) * pvariance(theirs)):
        shared = covariance(ours, theirs) * (len(ours) - 1) / len(ours)
        if shared > 0:  # without this correction, equal results would give an empty interval
            shared = max(0, shared - 1 / (2 * min(trials)))
        correlation = shared / spread

    def reach(x: float, y: float) -> float:
        return math.sqrt(max(0, x * x + y * y - 2 * correlation * x * y))

    value = a.value - b.value
    return Estimate(
        value,
        value - reach(a.value - a.low, b.high - b.value),
        value + reach(a.high - a.value, b.value - b.low),
    )


def student_t(freedom: int, level: float = 0.95) -> float:
    """Return the t that bounds a two-sided interval (Abramowitz and Stegun, 26.7.5)."""
    if freedom == 1:
        return math.tan(level / 2 * math.pi)
    if freedom == 2:
        return level * math.sqrt(2 / (1 - level**2))
    z = NormalDist().inv_cdf((1 + level) / 2)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + math.fsum(term / freedom**power for power, term in enumerate(terms, 1))
