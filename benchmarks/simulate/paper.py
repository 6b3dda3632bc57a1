"""The paper's method as the paper ran it, to check the simulated model against the recording.

Unlike our BFS it trusts the model's account of what is left, merges no states, judges the last
step, has the model word the answer, and counts a hand as solved if any of five answers is right.
"""

from random import Random
from typing import NamedTuple

from benchmarks.simulate.kinds import WON
from benchmarks.simulate.player import Player
from tot_tasks.game24.rules import Numbers, show

_WEIGHTS = {"sure": 20.0, "likely": 1.0, "impossible": 0.001}
_BREADTH = 5
_VERDICTS = 3


class Outcome(NamedTuple):
    """How one hand went, with a cache of its own."""

    solved: bool
    completions: float


def papers_method(player: Player, hand: Numbers, seed: int) -> Outcome:
    """Run BFS with b=5 and three verdicts."""
    frontier = [(hand, True)]
    draws: dict[Numbers, int] = {}
    values: dict[Numbers, float] = {}
    for _ in range(len(hand) - 1):
        level = []
        for numbers, sound in frontier:
            draws[numbers] = draws.get(numbers, 0) + 1
            lines = player.propose(numbers, seed, draws[numbers] - 1)
            level += [(line.left, sound and line.sound) for line in lines]
        for numbers, _ in level:
            verdicts = (player.judge(numbers, seed, draw) for draw in range(_VERDICTS))
            values[numbers] = sum(_WEIGHTS.get(verdict, 0.0) for verdict in verdicts)
        frontier = sorted(level, key=lambda path: -values[path[0]])[:_BREADTH]
    chance, rates = Random(f"answer {show(hand)} {seed}"), player.rates
    solved = any(
        chance.random() < rates.answering[sound] for left, sound in frontier if left == WON
    )
    searching = sum(draws.values()) + _VERDICTS * len(values)
    return Outcome(solved, searching + rates.answer_completions)
