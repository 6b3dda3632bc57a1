"""Fit the simulated model's rates to the recording."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from pathlib import Path
from statistics import NormalDist, fmean
from typing import Any

from benchmarks.replay.game24_recording import (
    NO_VERDICT,
    Recording,
    State,
    numbers_left,
    read_log,
    state_of,
)
from benchmarks.simulate.kinds import TARGET, WON, can_win, state_kind, step_kind, steps_from
from tot_tasks.game24.rules import Numbers, read_step

VERDICTS = ("sure", "likely", "impossible", NO_VERDICT)

_NORMAL = NormalDist()
_GRID = [_NORMAL.inv_cdf((point + 0.5) / 200) for point in range(200)]
_PRIOR_WEIGHT = 5  # so many observations pull a rare kind's rate towards its wider kind's


@dataclass(frozen=True)
class Rates:
    """How GPT-4 behaved. A size is the count of numbers left.

    Attributes:
        proposing: The chance that a reply has a step, by (size, kind of step, whether it wins).
        habit: By size, how much of that is settled once for a state: the correlation between two
            replies, in a Gaussian copula.
        place: Where in a reply a kind of step stands on average, from 0 to 1.
        place_spread: The standard deviation around that.
        slips: By (size, whether the step makes 24), how many lines were `illegal` or a `repeat`,
            and in how many the list of what is left was `right`, `long`, `short` or `wrong`.
        judging: By kind of state, the Dirichlet weights of `VERDICTS`. Small weights mean that
            the verdicts on one state agree, right or wrong.
        answering: The chance of a right answer from a path that claims 24, by whether it is sound.
        answer_completions: What the paper's fourth step, which words the answer, took for a hand.
    """

    proposing: dict[tuple[int, str, bool], float]
    habit: dict[int, float]
    place: dict[str, float]
    place_spread: float
    slips: dict[tuple[int, bool], Counter[str]]
    judging: dict[str, list[float]]
    answering: dict[bool, float]
    answer_completions: float


def fit(data: Path) -> Rates:
    """Measure every rate. Nothing is set by hand, or by how many hands get solved."""
    recording = Recording.read(data)
    exact = _exact_states(recording)
    replies = {exact[s]: texts for s, texts in recording.proposals.items() if s in exact}
    offered = {
        numbers: [_successors(text, numbers) for text in texts]
        for numbers, texts in replies.items()
    }
    proposing = _proposing(offered)
    habit = {size: _habit(offered, proposing, size) for size in (2, 3)}
    places = defaultdict(list)
    for numbers, lists in offered.items():
        for afters in lists:
            for position, after in enumerate(afters):
                places[step_kind(steps_from(numbers)[after])].append((position + 0.5) / len(afters))
    place = {kind: fmean(found) for kind, found in places.items()}
    verdicts = defaultdict(list)
    for state, words in recording.verdicts.items():
        if state in exact:
            verdicts[state_kind(exact[state])].append(words)
    log = read_log(data, "tot")
    return Rates(
        proposing=proposing,
        habit=habit | {4: habit[3]},  # no hand was recorded twice
        place=place,
        place_spread=math.sqrt(fmean((x - place[k]) ** 2 for k in places for x in places[k])),
        slips=_slips(replies),
        judging={kind: dirichlet_weights(groups) for kind, groups in verdicts.items()},
        answering=_answering(log),
        answer_completions=fmean(map(_answer_completions, log)),
    )


def _exact_states(recording: Recording) -> dict[State, Numbers]:
    """Find the fractions behind the recorded states, by playing every hand out."""
    exact: dict[State, Numbers] = {}
    level = [tuple(map(Fraction, hand.split())) for hand in recording.hands]
    while level:
        known = [numbers for numbers in level if state_of(numbers) in recording.verdicts]
        for numbers in level if len(level[0]) == 4 else known:
            exact.setdefault(state_of(numbers), numbers)
        expanded = (numbers for numbers in level if state_of(numbers) in recording.proposals)
        level = list(dict.fromkeys(after for numbers in expanded for after in steps_from(numbers)))
    return exact


def _successors(reply: str, numbers: Numbers) -> list[Numbers]:
    steps = (read_step(line, numbers) for line in reply.splitlines())
    return list(dict.fromkeys(step.apply(numbers) for step in steps if step))


def _proposing(offered: dict[Numbers, list[list[Numbers]]]) -> dict[tuple[int, str, bool], float]:
    """Each state counts once, however often it was recorded."""
    shares: dict[tuple[int, str], dict[bool, list[float]]] = {}
    for numbers, lists in offered.items():
        for after, step in steps_from(numbers).items():
            both = shares.setdefault((len(numbers), step_kind(step)), {False: [], True: []})
            both[can_win(after)].append(fmean(after in afters for afters in lists))
    return {
        (size, kind, wins): (sum(found) + _PRIOR_WEIGHT * fmean(both[False] + both[True]))
        / (len(found) + _PRIOR_WEIGHT)
        for (size, kind), both in shares.items()
        for wins, found in both.items()
    }


def _habit(
    offered: dict[Numbers, list[list[Numbers]]],
    proposing: dict[tuple[int, str, bool], float],
    size: int,
) -> float:
    rates, disagreements = [], []
    for numbers, lists in offered.items():
        if len(numbers) == size and len(lists) > 1:
            for after, step in steps_from(numbers).items():
                rates.append(proposing[size, step_kind(step), can_win(after)])
                pairs = combinations([after in afters for afters in lists], 2)
                disagreements.append(fmean(first != second for first, second in pairs))
    return copula_correlation(rates, fmean(disagreements))


def copula_correlation(rates: Sequence[float], disagreement: float) -> float:
    """Find the correlation at which two draws of events with these rates differ so often."""

    def expected(rate: float, correlation: float) -> float:
        if rate in (0, 1):
            return 0.0
        bar, settled = _NORMAL.inv_cdf(rate), math.sqrt(correlation)
        chances = (_NORMAL.cdf((bar - settled * z) / math.sqrt(1 - correlation)) for z in _GRID)
        return fmean(2 * chance * (1 - chance) for chance in chances)

    counts = Counter(rates)
    low, high = 0.0, 1.0
    while high - low > 1e-4:
        middle = (low + high) / 2
        mean = fmean([expected(rate, middle) for rate in counts], list(counts.values()))
        low, high = (middle, high) if mean > disagreement else (low, middle)
    return low


def dirichlet_weights(groups: Iterable[Sequence[str]]) -> list[float]:
    """Fit a Dirichlet-multinomial to groups of verdicts, by Minka's fixed-point iteration."""
    tallies = Counter(tuple(map(group.count, VERDICTS)) for group in groups)

    def rise(weight: float, count: int) -> float:  # digamma(weight + count) - digamma(weight)
        return sum(1 / (weight + step) for step in range(count))

    weights = [1.0] * len(VERDICTS)
    for _ in range(200):
        whole = sum(times * rise(sum(weights), sum(tally)) for tally, times in tallies.items())
        weights = [
            weight * sum(times * rise(weight, tally[i]) for tally, times in tallies.items()) / whole
            for i, weight in enumerate(weights)
        ]
    return weights


def _slips(replies: dict[Numbers, list[str]]) -> dict[tuple[int, bool], Counter[str]]:
    slips: dict[tuple[int, bool], Counter[str]] = defaultdict(Counter)
    for numbers, texts in replies.items():
        seen: set[Numbers | None] = set()
        for line in dict.fromkeys(texts[0].splitlines()):
            step = read_step(line, numbers)
            after = step.apply(numbers) if step else None
            slip = "illegal" if not after else "repeat" if after in seen else _claim(line, after)
            slips[len(numbers), after == WON][slip] += 1
            seen.add(after)
    return dict(slips)


def _claim(line: str, after: Numbers) -> str:
    claimed = state_of(numbers_left(line, ""))
    if len(claimed) != len(after):
        return "long" if len(claimed) > len(after) else "short"
    return "right" if math.dist(claimed, after) < 0.1 else "wrong"


def _answering(log: list[dict[str, Any]]) -> dict[bool, float]:
    """Each hand counts once, however many of its paths claim 24."""
    shares: dict[bool, list[float]] = {False: [], True: []}
    for game in log:
        hand = game["steps"][0]["x"]
        right = [path for path, info in zip(game["ys"], game["infos"], strict=True) if info["r"]]
        grades = defaultdict(list)
        for path in game["steps"][3]["ys"]:
            if numbers_left(path, hand) == str(TARGET):
                grades[_is_sound(path, hand)].append(any(y.startswith(path) for y in right))
        for sound, found in grades.items():
            shares[sound].append(fmean(found))
    return {sound: fmean(found) for sound, found in shares.items()}


def _is_sound(path: str, hand: str) -> bool:
    numbers = tuple(map(Fraction, hand.split()))
    for line in path.splitlines():
        if (step := read_step(line, numbers)) is None:
            return False
        numbers = step.apply(numbers)
    return numbers == WON


def _answer_completions(game: dict[str, Any]) -> int:
    *before, last = ({numbers_left(path, "") for path in step["new_ys"]} for step in game["steps"])
    return len(game["steps"][3]["ys"]) + 3 * len(last.difference(*before))
