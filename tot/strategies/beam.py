"""Beam search: BFS that ranks whole paths."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from tot.base.checks import Count, checked
from tot.core.tree import Node, rank
from tot.engine.search import Search
from tot.strategies.bfs import BFS
from tot.strategies.ranking import BY_PATH, Ranking, keep_first

_CROWDED_OUT = "Its siblings ranked higher, and the beam had kept as many of them as it may."


@checked
@dataclass(frozen=True, kw_only=True)
class Beam(BFS):
    """Keep the `b` states whose paths have the best mean score.

    Attributes:
        per_parent: The most children of one parent to keep, so that the beam stays varied.
    """

    per_parent: Count | None = None

    def _ranking(self) -> Ranking:
        return Ranking(PathScores().sort_key, BY_PATH)

    async def _select(
        self, search: Search[Any], level: list[Node[Any]], by: Ranking
    ) -> list[Node[Any]]:
        ranked = await search.best(level, self.b, key=by.key)
        if self.per_parent:
            ranked = self._limit_siblings(search, ranked)
        return keep_first(search, ranked, self.b, by.why)

    def _limit_siblings(self, search: Search[Any], ranked: list[Node[Any]]) -> list[Node[Any]]:
        left: list[Node[Any]] = []
        siblings = defaultdict[Node[Any] | None, list[Node[Any]]](list)
        for node in ranked:
            if len(left) < self.b and len(siblings[node.parent]) == self.per_parent:
                search.prune([node], rival=siblings[node.parent][-1], why=_CROWDED_OUT)
            else:
                siblings[node.parent].append(node)
                left.append(node)
        return left


class PathScores:
    """The sum and count of the scores down to each expanded node, so that no path is walked."""

    def __init__(self) -> None:
        self._totals: dict[Node[Any] | None, tuple[float, int]] = {None: (0.0, 0)}

    def sort_key(self, node: Node[Any]) -> tuple[float, *tuple[object, ...]]:
        """Put the best path first. The key begins with its mean score, negated."""
        total, count = self._totals.get(node.parent) or self._add_up(node.parent)
        return -round((total + node.merit) / (count + 1), 12), *rank(node)  # equal means must tie

    def _add_up(self, node: Node[Any] | None) -> tuple[float, int]:
        unknown = []
        while node is not None and node not in self._totals:
            unknown.append(node)
            node = node.parent
        total, count = self._totals[node]
        for step in reversed(unknown):
            if step.score is not None:
                total, count = total + step.score, count + 1
            self._totals[step] = total, count
        return total, count
