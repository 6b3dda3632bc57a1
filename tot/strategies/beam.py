"""Beam search: BFS that ranks whole paths."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import Any

from tot.engine.search import Search
from tot.strategies.bfs import BFS
from tot.strategies.settings import require_counts
from tot.tree import Node, rank


@dataclass(frozen=True, kw_only=True)
class Beam(BFS):
    """Keep the `b` states whose paths have the best mean score.

    Attributes:
        per_parent: The most children of one parent to keep, so that the beam stays varied.
    """

    per_parent: int | None = None

    def __post_init__(self) -> None:
        require_counts(b=self.b)
        if self.per_parent is not None:
            require_counts(per_parent=self.per_parent)

    async def _select(self, search: Search[Any], level: list[Node[Any]]) -> list[Node[Any]]:
        kept: list[Node[Any]] = []
        siblings: Counter[Node[Any] | None] = Counter()
        scores_to = cache(_scores_to)

        def by_path(node: Node[Any]) -> tuple[object, ...]:
            return -fmean((*scores_to(node.parent), node.merit)), rank(node)

        for node in await search.best(level, self.b, key=by_path):
            siblings[node.parent] += 1
            if len(kept) < self.b and siblings[node.parent] <= (self.per_parent or self.b):
                kept.append(node)
            else:
                search.prune([node])
        return kept


def _scores_to(node: Node[Any]) -> tuple[float, ...]:
    return tuple(step.score for step in node.lineage if step.score is not None)
