"""The statistics that Monte Carlo tree search keeps for a node."""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tot.core.tree import Node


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
