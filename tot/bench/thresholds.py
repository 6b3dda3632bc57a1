"""From a vote's share to a promise: how accurate the answers at or above each share are.

A share is not a probability, so a threshold is chosen from graded answers. The promise is that as
many new answers again will be that accurate, which asks more than accuracy in the long run: a new
batch has luck of its own. Each candidate gets Fisher's exact test against the best batch that would
break the promise. Wiens's (2003) fallback procedure divides the risk among the candidates, so the
promise holds although several were tried.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from tot.base.errors import InputError
from tot.core.usage import plural

_RISK = 0.1
_FIRST_RISK = 0.08  # the highest share is the likeliest to pass, and hands its risk on if it does
_MOST_PROBLEMS = 1_000_000
_SLACK = 1e-9  # for sums of fractions


@dataclass(frozen=True)
class Cutoff:
    """What comes of accepting only the answers whose share is at least `share`.

    Attributes:
        share: The lowest share that is accepted.
        answered: The part of all problems that then get an answer.
        accuracy: The part of those answers that are right.
    """

    share: float
    answered: float
    accuracy: float


@dataclass(frozen=True)
class Promise:
    """Whether a method's answers can be promised an accuracy, with 90% confidence.

    Attributes:
        method: The method's label.
        accuracy: The accuracy that was asked for.
        threshold: The lowest share from which answers are that accurate; None if there is none.
        answered: The part of the sweep's problems that reach the threshold.
        reason: All this in words; with no threshold, whether more problems could give one.
    """

    method: str
    accuracy: float
    threshold: float | None
    answered: float
    reason: str

    def __str__(self) -> str:
        return f"{self.method}: {self.reason}"


def cutoffs(answers: Iterable[tuple[float, bool, float]], problems: int) -> list[Cutoff]:
    """Add up `(share, is right, weight)` from the highest share down. A problem weighs 1 in all."""
    by_share: dict[float, list[tuple[bool, float]]] = defaultdict(list)
    for share, is_right, weight in answers:
        by_share[share].append((is_right, weight))
    found, count, right = [], 0.0, 0.0
    for share in sorted(by_share, reverse=True):
        count += math.fsum(weight for _, weight in by_share[share])
        right += math.fsum(weight for is_right, weight in by_share[share] if is_right)
        found.append(Cutoff(share, min(count / problems, 1.0), right / count))
    return found


def require_accuracy(accuracy: object) -> None:
    """Refuse what no threshold could be asked for."""
    if not (isinstance(accuracy, int | float) and 0 < accuracy < 1):
        raise InputError(f"accuracy must be above 0 and below 1, such as 0.9, not {accuracy!r:.60}")


def promise(method: str, curve: Sequence[Cutoff], problems: int, accuracy: float) -> Promise:
    """Find the lowest share whose answers are `accuracy` right, or say why there is none."""
    require_accuracy(accuracy)
    goal = f"{100 * accuracy:g}%"
    if (best := _lowest_passing(curve, problems, accuracy)) is None:
        reason = f"{goal} cannot be promised. {_outlook(curve, problems, accuracy)}"
        return Promise(method, accuracy, None, 0.0, reason)
    reason = (
        f"answers with a share of at least {show_share(best.share)} are {goal} right or better, "
        f"with {1 - _RISK:.0%} confidence. That passes {best.answered * problems:,.0f} of "
        f"{plural(problems, 'problem')} ({best.answered:.0%}), and {best.accuracy:.1%} of those "
        "were right."
    )
    return Promise(method, accuracy, best.share, best.answered, reason)


def show_share(share: float) -> str:
    """Round down, so that a threshold copied from the text accepts the answers that it names."""
    return f"{math.floor(share * 1000 + _SLACK) / 1000:g}"


def _lowest_passing(curve: Sequence[Cutoff], problems: int, accuracy: float) -> Cutoff | None:
    # A share with too few answers to pass, were all of them right, would only use up risk.
    tried = [cut for cut in curve if _chance(cut.answered * problems, 1, accuracy) <= _FIRST_RISK]
    lowest, carried = None, 0.0
    for place, cut in enumerate(tried):
        risk = carried + ((_RISK - _FIRST_RISK) / (len(tried) - 1) if place else _FIRST_RISK)
        passes = _chance(cut.answered * problems, cut.accuracy, accuracy) <= risk
        lowest, carried = (cut, risk) if passes else (lowest, 0.0)
    return lowest


def _chance(count: float, measured: float, goal: float) -> float:
    """Return the p-value of `count` answers against as many that just miss the `goal`.

    Repeats of a problem make the counts fractions, and those are rounded against the promise.
    """
    right = math.floor(count * measured + _SLACK)
    size = right + math.ceil(count * (1 - measured) - _SLACK)
    missing = math.ceil(goal * size - _SLACK) - 1
    if right <= missing or not size:
        return 1.0
    # The hypergeometric tail: so many of both batches' right answers fall in the first.
    both, ways = right + missing, _log_choose(2 * size, size)
    terms = (
        math.exp(_log_choose(both, n) + _log_choose(2 * size - both, size - n) - ways)
        for n in range(right, min(size, both) + 1)
    )
    large = takewhile(lambda term: term > _SLACK, terms)
    return math.fsum(large)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _outlook(curve: Sequence[Cutoff], problems: int, accuracy: float) -> str:
    """Say whether more problems could give a threshold."""
    if not curve:
        return "No trial has a vote's share, and more problems will not change that: use a vote."

    def evidence(cut: Cutoff) -> float:  # in proportion to standard errors above the goal
        return (cut.accuracy - accuracy) * math.sqrt(cut.answered)

    best = max(curve, key=evidence)
    seen = (
        f"From a share of {show_share(best.share)} up, {best.accuracy:.1%} of "
        f"{plural(round(best.answered * problems), 'answer')} were right"
    )
    if best.accuracy > accuracy + _SLACK:
        needed = problems + 1
        while needed < _MOST_PROBLEMS and _lowest_passing([best], needed, accuracy) is None:
            needed = math.ceil(needed * 1.2)
        rounded = round(needed, 2 - len(str(needed)))
        return f"{seen}. More problems could change that: about {rounded:,} in all, if it holds."
    if _chance(best.answered * problems, 1 - best.accuracy, 1 - accuracy) > _RISK:
        return f"{seen}. More problems could change that, but only if this was bad luck."
    return f"{seen}, and no share does clearly better. More problems will not change that."
