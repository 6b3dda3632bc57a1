"""Best-first search, in which evaluating a state and expanding one again compete with going on."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from tot.base.checks import Count, Whole, checked
from tot.core.tree import Node
from tot.engine.search import Search
from tot.strategies.ranking import require_absolute_scores

# Verdicts err, so a state scored 0 still ranks above expanding a good one again and again.
_LOWEST_PRIORITY = 0.1
# A high power keeps repeated expansions to the states that score best.
_REPEAT_POWER = 3


@checked
@dataclass(frozen=True, kw_only=True)
class BestFirst:
    """Always work on the most promising state anywhere in the tree; of equals, the deepest.

    If the evaluator allows rechecks, a state that ties with a rival is judged again first.

    Attributes:
        b: How many states to work on at once. More is quicker and costs more.
        lazy: Judge siblings `b` at a time, in the order of their priors, and go on at once from
            one that scores 1. That saves calls and takes longer.
        sprint: Expand states within so many steps of full depth without judging them. It pays
            when code verifies answers and an expansion costs no more than a verdict.
        max_draws: The most expansions of one state. Expansion k of a state with score s ranks as
            s³ / k, and is made only if that is at least 1 / `max_draws`. The root scores 1.
        widen: When nothing else is left, expand every state again in turn.
    """

    b: Count = 1
    lazy: bool = False
    sprint: Whole = 0
    max_draws: Count = 1
    widen: bool = False

    async def run(self, search: Search[Any]) -> None:
        """Pop the best states; evaluate, accept or expand them; push what comes of that."""
        require_absolute_scores(search, "best_first")
        frontier = _Frontier(search, self.sprint, self.widen)
        while nodes := frontier.pop(self.b):
            if undecided := frontier.unscored(nodes) or frontier.tied(nodes):
                await search.evaluate(undecided, again=True)
                frontier.push(nodes)
            elif nodes[0].final:
                for node in nodes:
                    search.accept(node)
            else:
                children = await search.expand(nodes, evaluate=not (self.lazy or self.sprint))
                if not self.lazy:
                    await search.evaluate(frontier.unscored(children))
                frontier.push(children)
                frontier.push(node for node in nodes if priority(node) >= 1 / self.max_draws)


def priority(node: Node[Any]) -> float:
    """Return what working on a node may be worth. An unscored one counts as perfect."""
    value = max(node.merit, _LOWEST_PRIORITY + node.merit / 2)
    if node.expansions:
        return (value**_REPEAT_POWER if node.depth else 1.0) / (node.expansions + 1)
    return value if node.evaluations else 1.0


class _Action(IntEnum):
    ACCEPT = 0
    EXPAND = 1
    EVALUATE = 2


class _Queued(NamedTuple):
    """A heap pops its least entry, so whatever should be high is negated."""

    minus_priority: float
    unfinished: bool
    minus_depth: int
    action: _Action
    minus_prior: float
    id: int


class _Frontier:
    """The open nodes, best first. `BestFirst` describes the settings."""

    def __init__(self, search: Search[Any], sprint: int, widen: bool) -> None:
        self._search = search
        self._sprint = sprint
        self._widen = widen
        self._heap: list[_Queued] = []
        self.push([search.root])

    def push(self, nodes: Iterable[Node[Any]]) -> None:
        """Add nodes, at the priority that they have now."""
        for node in nodes:
            action, prior = self._next_action(node), node.thought.prior or 0.0
            is_at_end = action is _Action.EXPAND and node.depth >= self._search.task.depth
            if node.is_closed or is_at_end:
                continue
            entry = _Queued(-priority(node), not node.final, -node.depth, action, -prior, node.id)
            heapq.heappush(self._heap, entry)

    def pop(self, count: int) -> list[Node[Any]]:
        """Take the best node and those right behind it that need the same, up to `count`."""
        if not self._heap:
            return self._search.widen(count) if self._widen else []
        action = self._heap[0].action
        nodes: list[Node[Any]] = []
        while self._heap and self._heap[0].action is action and len(nodes) < count:
            nodes.append(self._search.nodes[heapq.heappop(self._heap).id])
        return nodes

    def unscored(self, nodes: list[Node[Any]]) -> list[Node[Any]]:
        """Return those of `nodes` that must be evaluated before anything else."""
        return [node for node in nodes if self._next_action(node) is _Action.EVALUATE]

    def tied(self, nodes: list[Node[Any]]) -> list[Node[Any]]:
        """Return those of `nodes` that tie with the next in line, and may be evaluated again."""
        rechecks = self._search.traits.rechecks
        if not (rechecks and self._heap):
            return []
        rival = -self._heap[0].minus_priority
        fresh = (node for node in nodes if not (node.final or node.expansions))
        tied = (node for node in fresh if priority(node) == rival < 1)
        return [node for node in tied if node.score and node.evaluations <= rechecks]

    def _next_action(self, node: Node[Any]) -> _Action:
        task = self._search.task
        is_ready = node.evaluations or node.expansions or not node.depth or task.evaluator is None
        if node.final:
            return _Action.ACCEPT if is_ready else _Action.EVALUATE
        sprints = 0 < task.depth - node.depth <= self._sprint
        return _Action.EXPAND if is_ready or sprints else _Action.EVALUATE
