"""Monte Carlo tree search with progressive widening, and the evaluator in place of rollouts."""

import math
from dataclasses import dataclass
from typing import Any

from tot.base.checks import require_counts, require_numbers
from tot.core.tree import Node, rank
from tot.engine.search import Search
from tot.strategies.arms import Arm
from tot.strategies.settings import require_absolute_scores

# Going back to the root every time would make a deep search quadratic. So a reward goes up only
# so many levels at once, and all the way once in as many iterations as the path is long.
_BACKUP_LEVELS = 12


@dataclass(frozen=True, kw_only=True)
class MCTS:
    """Descend by upper confidence bounds, with the evaluator in place of rollouts.

    At each state, expanding it again competes with the best child, on what it gave before.
    A bound is `mean + exploration / sqrt(visits)`. It leaves out the parent's visits, so that
    choosing among many children takes no longer than among few.

    Attributes:
        b: A state may be expanded again while it has fewer than `b` * sqrt(visits) children.
        exploration: How much a rarely visited state is favoured.
        max_draws: The most expansions of one state.
        patience: Where code cannot verify, stop when the best answer scores 1, or so many
            expansions have not bettered it.
        widen: Ignore `max_draws`, and expand a state until it has twice given nothing new.
    """

    b: int = 2
    exploration: float = 0.5
    max_draws: int = 8
    patience: int = 10
    widen: bool = False

    def __post_init__(self) -> None:
        require_counts(b=self.b, max_draws=self.max_draws, patience=self.patience)
        require_numbers(exploration=self.exploration)

    async def run(self, search: Search[Any]) -> None:
        """Select, expand, evaluate, back up."""
        require_absolute_scores(search, "mcts")
        path = [Arm(search.root, 1.0, self.exploration)]
        answers = _Answers(search, self.patience)
        since_root = 0
        while self._is_open(search, path[-1]) and not answers.are_enough:
            self._select(search, path)
            children = await search.expand([path[-1].node], evaluate=True)
            path[-1].add_children(children)
            self._back_up(search, path, to_root=since_root >= len(path))
            since_root = since_root + 1 if len(path) > 1 else 0
            answers.add([child for child in children if child.final])
        for answer in sorted(answers.nodes, key=rank):
            search.accept(answer)

    def _select(self, search: Search[Any], path: list[Arm]) -> None:
        """Extend `path` by the best child, until a state is itself the best one to expand."""
        while path[-1].has_open_children and not self._prefers_to_expand(search, path[-1]):
            path.append(path[-1].pop_best_child())

    def _back_up(self, search: Search[Any], path: list[Arm], *, to_root: bool) -> None:
        """Shorten `path`, handing each state's new rewards to its parent."""
        keep = 1 if to_root else len(path) - _BACKUP_LEVELS
        while len(path) > 1 and (len(path) > keep or not self._is_open(search, path[-1])):
            child = path.pop()
            path[-1].take_back(child, is_open=self._is_open(search, child))

    def _prefers_to_expand(self, search: Search[Any], arm: Arm) -> bool:
        if search.task.evaluator is None:  # only a score can speak for another expansion
            return False
        has_room = len(arm.node.children) < self.b * math.sqrt(arm.visits)
        return has_room and arm.expanding_beats_children and self._may_expand(search, arm.node)

    def _may_expand(self, search: Search[Any], node: Node[Any]) -> bool:
        return search.can_draw(node) and (self.widen or node.expansions < self.max_draws)

    def _is_open(self, search: Search[Any], arm: Arm) -> bool:
        return arm.has_open_children or self._may_expand(search, arm.node)


class _Answers:
    """The final nodes so far, and whether to look for better ones."""

    def __init__(self, search: Search[Any], patience: int) -> None:
        self.nodes: list[Node[Any]] = []
        self._task = search.task
        self._patience = patience
        self._best = 0.0
        self._since_best = 0

    def add(self, found: list[Node[Any]]) -> None:
        self._since_best += 1
        for node in found:
            if not self.nodes or node.merit > self._best:
                self._best, self._since_best = node.merit, 0
            self.nodes.append(node)

    @property
    def are_enough(self) -> bool:
        if self._task.enough is None or len(self.nodes) < self._task.enough:
            return False
        return self._best == 1 or self._since_best >= self._patience or self._task.evaluator is None
