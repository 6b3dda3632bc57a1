"""Monte Carlo tree search with progressive widening, and the evaluator in place of rollouts."""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tot.base.checks import Count, Number, checked
from tot.core.tree import Node, rank
from tot.engine.search import Search
from tot.strategies.ranking import require_absolute_scores

# Going back to the root every time would make a deep search quadratic. So a reward goes up only
# so many levels at once, and all the way once in as many iterations as the path is long.
_BACKUP_LEVELS = 12


@checked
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

    b: Count = 2
    exploration: Number = 0.5
    max_draws: Count = 8
    patience: Count = 10
    widen: bool = False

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


class _Child(NamedTuple):
    """A heap pops its least entry, so whatever should be high is negated."""

    minus_bound: float
    minus_prior: float
    id: int
    arm: Arm


@dataclass(slots=True, eq=False)
class Arm:
    """A node's visits and rewards, and its open children by upper confidence bound.

    Each sum of rewards starts from the node's own score.
    """

    node: Node[Any]
    rewards: float
    _exploration: float
    visits: int = 1
    new_visits: int = 0  # these two have not reached the parent yet
    new_rewards: float = 0.0
    _expansion_rewards: float = field(init=False)
    _children: list[_Child] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._expansion_rewards = self.rewards

    @property
    def has_open_children(self) -> bool:
        """Whether there is a child to descend to."""
        return bool(self._children)

    @property
    def expanding_beats_children(self) -> bool:
        """Whether expanding this node again has a higher bound than its best child."""
        bound = self._upper_bound(self._expansion_rewards, self.node.expansions + 1)
        return bound > -self._children[0].minus_bound

    def pop_best_child(self) -> Arm:
        """Take out the child with the highest bound, until `take_back`."""
        return heapq.heappop(self._children).arm

    def add_children(self, children: list[Node[Any]]) -> None:
        """Record an expansion. Its reward is the best of its children's scores."""
        reward = max((child.merit for child in children), default=0.0)
        self._expansion_rewards += reward
        self._record(1, reward)
        for child in children:
            if not child.final:
                self._push(Arm(child, child.merit, self._exploration))

    def take_back(self, child: Arm, *, is_open: bool) -> None:
        """Add a child's new rewards to this node's, and offer the child again if it is open."""
        self._record(child.new_visits, child.new_rewards)
        child.new_visits, child.new_rewards = 0, 0.0
        if is_open:
            self._push(child)

    def _record(self, visits: int, rewards: float) -> None:
        self.visits += visits
        self.rewards += rewards
        self.new_visits += visits
        self.new_rewards += rewards

    def _push(self, child: Arm) -> None:
        bound, prior = self._upper_bound(child.rewards, child.visits), child.node.thought.prior
        heapq.heappush(self._children, _Child(-bound, -(prior or 0.0), child.node.id, child))

    def _upper_bound(self, rewards: float, visits: int) -> float:
        return rewards / visits + self._exploration / math.sqrt(visits)
