"""Monte Carlo tree search with progressive widening."""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass, field
from typing import Any

from tot.engine.search import Search
from tot.errors import InputError
from tot.strategies.settings import require_absolute_scores, require_counts
from tot.tree import Node, rank


@dataclass(slots=True)
class _Arm:
    """A node's rewards, each sum starting from its own score, and its live children in a heap."""

    node: Node[Any]
    total: float
    from_draws: float
    visits: int = 1
    live: list[tuple[float, float, int, _Arm]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class MCTS:
    """Descend by upper confidence bounds, with the evaluator in place of rollouts.

    At each state, drawing again competes with the best child, on what earlier draws there gave.
    A bound is `mean + exploration / sqrt(visits)`. It leaves out the parent's visits, so that
    choosing among many children takes no longer than among few.

    Attributes:
        b: A state may draw again while it has fewer than `b` * sqrt(visits) children.
        exploration: How much a rarely visited state is favoured.
        max_draws: The most draws from one state.
        patience: Where code cannot verify, stop when the best answer scores 1, or so many
            expansions have not bettered it.
        widen: Ignore `max_draws`, and draw from a state until it has twice given nothing new.
    """

    b: int = 2
    exploration: float = 0.5
    max_draws: int = 8
    patience: int = 10
    widen: bool = False

    def __post_init__(self) -> None:
        require_counts(b=self.b, max_draws=self.max_draws, patience=self.patience)
        if not 0 <= self.exploration < math.inf:
            raise InputError(f"exploration must be 0 or more, not {self.exploration!r}")

    async def run(self, search: Search[Any]) -> None:
        """Select, expand, evaluate, back up."""
        require_absolute_scores(search, "mcts")
        root = _Arm(search.root, 1.0, 1.0)
        answers: list[Node[Any]] = []
        best, idle = 0.0, 0
        while self._is_live(search, root) and not self._is_content(search, answers, best, idle):
            path = [root]
            while not self._draws(search, path[-1]):
                path.append(heapq.heappop(path[-1].live)[-1])
            children = await search.expand([path[-1].node], evaluate=True)
            self._back_up(search, path, children)
            idle += 1
            for answer in (child for child in children if child.final):
                if not answers or answer.merit > best:
                    best, idle = answer.merit, 0
                answers.append(answer)
        for answer in sorted(answers, key=rank):
            search.accept(answer)

    def _draws(self, search: Search[Any], arm: _Arm) -> bool:
        """Choose between drawing here and going deeper."""
        if not arm.live or search.task.evaluator is None:  # only a score can speak for a redraw
            return not arm.live
        has_room = len(arm.node.children) < self.b * math.sqrt(arm.visits)
        hope = self._bound(arm.from_draws, arm.node.expansions + 1)
        return has_room and hope > -arm.live[0][0] and self._may_draw(search, arm.node)

    def _back_up(self, search: Search[Any], path: list[_Arm], children: list[Node[Any]]) -> None:
        reward = max((child.merit for child in children), default=0.0)
        path[-1].from_draws += reward
        below = [_Arm(child, child.merit, child.merit) for child in children if not child.final]
        for arm in reversed(path):
            arm.visits += 1
            arm.total += reward
            for child in below:
                bound, prior = self._bound(child.total, child.visits), child.node.thought.prior
                heapq.heappush(arm.live, (-bound, -(prior or 0.0), child.node.id, child))
            below = [arm] if self._is_live(search, arm) else []

    def _bound(self, total: float, visits: int) -> float:
        return total / visits + self.exploration / math.sqrt(visits)

    def _may_draw(self, search: Search[Any], node: Node[Any]) -> bool:
        return search.can_draw(node) and (self.widen or node.expansions < self.max_draws)

    def _is_live(self, search: Search[Any], arm: _Arm) -> bool:
        return bool(arm.live) or self._may_draw(search, arm.node)

    def _is_content(
        self, search: Search[Any], answers: list[Node[Any]], best: float, idle: int
    ) -> bool:
        if search.task.enough is None or len(answers) < search.task.enough:
            return False
        return best == 1 or idle >= self.patience or search.task.evaluator is None
