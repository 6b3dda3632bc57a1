"""Every strategy on the simulated model, each as a whole curve of accuracy against cost."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from statistics import fmean
from typing import TypeAlias

from benchmarks.game24_methods import Method
from benchmarks.simulate.paper import Outcome, papers_method
from benchmarks.simulate.player import Player
from tot import BFS, DFS, MCTS, Beam, BestFirst, Budget, FunctionModel
from tot_tasks.game24.expression import is_solution

Hands: TypeAlias = Sequence[tuple[int, str]]
"""Hands with their seeds. With a seed each, no two hands share the model's luck."""

RECORDED = range(900, 1000)
SPLITS = ("held-out", "tuning", "all")

_LONG_RUN = Budget(calls=500)
_PATIENT = Method(BestFirst(lazy=True, sprint=1, max_draws=200), budget=_LONG_RUN)

METHODS = {
    "default": Method(),
    "best_first": _PATIENT,
    "best_first_random_values": replace(_PATIENT, random_values=True),
    "bfs": Method(BFS(b=5, widen=True), budget=_LONG_RUN),
    "beam": Method(Beam(b=5, widen=True), budget=_LONG_RUN),
    "dfs": Method(DFS(b=5, widen=True), budget=_LONG_RUN),
    "mcts": Method(MCTS(), budget=_LONG_RUN),
}


def read_hands(data: Path) -> list[str]:
    """Return all 1,362 hands, from easy to hard."""
    with (data / "tree-of-thought-llm/src/tot/data/24/24.csv").open(encoding="utf-8") as file:
        return [row["Puzzles"] for row in csv.DictReader(file)]


def split(hands: Sequence[str], name: str) -> Hands:
    """Settings were tuned on every third hand, and the model was fitted on the recorded ones."""
    return [
        (row, hand)
        for row, hand in enumerate(hands)
        if name in ("all", "tuning" if row % 3 == 0 or row in RECORDED else "held-out")
    ]


@dataclass(frozen=True)
class Curve:
    """How one method did on each hand, with a cache for each hand."""

    outcomes: Sequence[Outcome]

    @property
    def points(self) -> list[tuple[float, float]]:
        """(mean completions, percent solved) if every search were stopped at 1, 2, 3, ..."""
        longest = max(outcome.completions for outcome in self.outcomes)
        return [self._stopped_at(limit) for limit in range(1, int(longest) + 2)]

    @property
    def end(self) -> tuple[float, float]:
        """The last point: every search run to its end."""
        return self._stopped_at(float("inf"))

    def solved_for(self, completions: float) -> float:
        """Return the percent solved under the highest limit whose mean cost is no more."""
        return max((solved for cost, solved in self.points if cost <= completions), default=0.0)

    def _stopped_at(self, limit: float) -> tuple[float, float]:
        cost = fmean(min(outcome.completions, limit) for outcome in self.outcomes)
        return cost, 100 * fmean(o.solved and o.completions <= limit for o in self.outcomes)


async def run_method(method: Method, player: Player, hands: Hands) -> Curve:
    """Play each hand on the real engine."""
    outcomes = []
    async with FunctionModel(player, name="simulated") as model:
        for seed, hand in hands:
            result = await method.solve(hand, model, seed)
            solved = is_solution(result.answer or "", map(int, hand.split()))
            outcomes.append(Outcome(solved, sum(call.request.n for call in result.calls)))
    return Curve(outcomes)


def run_paper(player: Player, hands: Hands) -> Curve:
    """Play each hand by the paper's method."""
    numbers = ((seed, tuple(sorted(map(Fraction, hand.split())))) for seed, hand in hands)
    return Curve([papers_method(player, hand, seed) for seed, hand in numbers])


def recorded_hands(hands: Sequence[str], repeats: int = 20) -> Hands:
    """Return the paper's 100 hands, several times over."""
    return [(turn * len(hands) + row, hands[row]) for turn in range(repeats) for row in RECORDED]
