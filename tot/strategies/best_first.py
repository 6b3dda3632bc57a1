"""Best-first search, which pays for a verdict or a draw only when it is the best buy."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from tot.engine.search import Search
from tot.strategies.settings import require_absolute_scores, require_counts
from tot.tree import Node

_LEAST_HOPE = 0.1


class _Need(IntEnum):
    ACCEPT = 0
    EXPAND = 1
    JUDGE = 2


@dataclass(frozen=True, kw_only=True)
class BestFirst:
    """Always work on the most promising state anywhere in the tree; of equals, the deepest.

    If the evaluator allows rechecks, a state that ties with a rival is judged again first.

    Attributes:
        b: How many states to work on at once. More is quicker and costs more.
        lazy: Judge siblings `b` at a time, in the order of their priors, and go on at once from
            one that scores 1. That saves calls and takes longer.
        sprint: Expand states within so many steps of full depth without judging them. It pays
            when code verifies answers and a draw costs no more than a verdict.
        max_draws: The most draws from one state. Draw k from a state with score s ranks as
            s³ / k, and is made only if that is at least 1 / `max_draws`. The root scores 1.
        widen: When nothing else is left, draw again from every state in turn.
    """

    b: int = 1
    lazy: bool = False
    sprint: int = 0
    max_draws: int = 1
    widen: bool = False

    def __post_init__(self) -> None:
        require_counts(b=self.b, max_draws=self.max_draws)
        require_counts(least=0, sprint=self.sprint)

    async def run(self, search: Search[Any]) -> None:
        """Pop the best; accept, judge or expand it; push what comes of that."""
        require_absolute_scores(search, "best_first")
        agenda = _Agenda(self, search)
        need, nodes = _Need.EXPAND, [search.root]
        while nodes:
            if need is _Need.ACCEPT:
                for node in nodes:
                    search.accept(node)
            elif unsure := nodes if need is _Need.JUDGE else agenda.tied(nodes):
                await search.evaluate(unsure, again=True)
                agenda.push(nodes)
            else:
                children = await search.expand(nodes, evaluate=not (self.lazy or self.sprint))
                if not self.lazy:
                    await search.evaluate(c for c in children if agenda.need(c) is _Need.JUDGE)
                agenda.push(children)
                agenda.push(node for node in nodes if _promise(node) >= 1 / self.max_draws)
            need, nodes = agenda.pop()
            if not nodes and self.widen:
                need, nodes = _Need.EXPAND, search.widen(self.b)


def _promise(node: Node[Any]) -> float:
    """What working on a node may be worth. Until it is judged, it may be perfect."""
    # Verdicts err, so even a hopeless state is a better buy than endless draws from a good one.
    hope = max(node.merit, _LEAST_HOPE + node.merit / 2)
    if node.expansions:
        return (hope**3 if node.depth else 1.0) / (node.expansions + 1)
    return hope if node.evaluations else 1.0


class _Agenda:
    """The open nodes, in a heap."""

    def __init__(self, settings: BestFirst, search: Search[Any]) -> None:
        self._settings = settings
        self._search = search
        self._heap: list[tuple[float, bool, int, _Need, float, int]] = []

    def need(self, node: Node[Any]) -> _Need:
        task = self._search.task
        settled = node.evaluations or node.expansions or task.evaluator is None
        if node.final:
            return _Need.ACCEPT if settled else _Need.JUDGE
        sprints = task.depth - node.depth <= self._settings.sprint
        return _Need.EXPAND if settled or sprints else _Need.JUDGE

    def push(self, nodes: Iterable[Node[Any]]) -> None:
        for node in nodes:
            prior = node.thought.prior or 0.0
            entry = -_promise(node), not node.final, -node.depth, self.need(node), -prior, node.id
            heapq.heappush(self._heap, entry)

    def pop(self) -> tuple[_Need, list[Node[Any]]]:
        """Take the best node, and those right behind it that need the same."""
        need = self._heap[0][3] if self._heap else _Need.EXPAND
        nodes: list[Node[Any]] = []
        while self._heap and self._heap[0][3] is need and len(nodes) < self._settings.b:
            nodes.append(self._search.nodes[heapq.heappop(self._heap)[-1]])
        return need, nodes

    def tied(self, nodes: list[Node[Any]]) -> list[Node[Any]]:
        """Return those of `nodes` that won their turn by luck, if another verdict may settle it."""
        rechecks = getattr(self._search.task.evaluator, "rechecks", 0)
        rival = -self._heap[0][0] if self._heap else 0.0
        tied = (node for node in nodes if _promise(node) == rival < 1 and not node.expansions)
        return [node for node in tied if node.score and node.evaluations <= rechecks]
