"""Breadth-first search: Algorithm 1 of Yao et al."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from tot.engine.search import Search
from tot.strategies.settings import require_counts
from tot.tree import Node


@dataclass(frozen=True, kw_only=True)
class BFS:
    """Expand a whole level, then keep its `b` best states by their own score.

    Attributes:
        b: How many states a level keeps.
        widen: When the frontier dies, go back to dropped nodes, then draw again.
        lazy: Do not score a level that has no more than `b` states and no final one.
    """

    b: int = 5
    widen: bool = False
    lazy: bool = False

    def __post_init__(self) -> None:
        require_counts(b=self.b)

    async def run(self, search: Search[Any]) -> None:
        """Generate, evaluate, select; level by level."""
        frontier = [search.root]
        while frontier:
            level = await search.expand(frontier, evaluate=not self.lazy)
            frontier = await self._select(search, level) if self._must_rank(level) else level
            if not frontier and self.widen:
                frontier = search.widen(self.b)
            # An answer counts once no unfinished state outranks it.
            for node in takewhile(lambda node: node.final, frontier):
                search.accept(node)

    def _must_rank(self, level: list[Node[Any]]) -> bool:
        return not self.lazy or len(level) > self.b or any(node.final for node in level)

    async def _select(self, search: Search[Any], level: list[Node[Any]]) -> list[Node[Any]]:
        ranked = await search.best(level, self.b)
        search.prune(ranked[self.b :])
        return ranked[: self.b]
