"""Breadth-first search: Algorithm 1 of Yao et al."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from tot.base.checks import Count, checked
from tot.core.tree import Node
from tot.engine.search import Search
from tot.strategies.ranking import Ranking, keep_first


@checked
@dataclass(frozen=True, kw_only=True)
class BFS:
    """Expand a whole level, then keep its `b` best states by their own score.

    Attributes:
        b: How many states a level keeps.
        widen: When the frontier dies, go back to dropped nodes, then sample again.
        lazy: Do not score a level that has no more than `b` states and no final one.
    """

    b: Count = 5
    widen: bool = False
    lazy: bool = False

    async def run(self, search: Search[Any]) -> None:
        """Generate, evaluate, select; level by level."""
        by = self._ranking()
        frontier, answers = [search.root], list[Node[Any]]()
        while frontier:
            level = await search.expand(frontier, evaluate=not self.lazy)
            frontier = await self._select(search, level, by) if self._must_rank(level) else level
            answers = _accept_leaders(search, frontier, answers, by)
            if not frontier and self.widen:
                frontier = search.widen(self.b)
                answers = _accept_leaders(search, frontier, answers, by)

    def _ranking(self) -> Ranking:
        return Ranking()

    def _must_rank(self, level: list[Node[Any]]) -> bool:
        return not self.lazy or len(level) > self.b or any(node.final for node in level)

    async def _select(
        self, search: Search[Any], level: list[Node[Any]], by: Ranking
    ) -> list[Node[Any]]:
        ranked = await search.best(level, self.b, key=by.key)
        return keep_first(search, ranked, self.b, by.why)


def _accept_leaders(
    search: Search[Any], frontier: list[Node[Any]], earlier: list[Node[Any]], by: Ranking
) -> list[Node[Any]]:
    """Accept the answers that no unfinished state outranks; return those that must wait."""
    ranked = frontier + earlier
    # Votes compare only within a level, and there an earlier answer has already lost.
    if earlier and not search.scores_are_relative:
        if any(not node.evaluations and not node.final for node in frontier):
            return earlier + [node for node in frontier if node.final]
        ranked.sort(key=by.key)
    leaders = list(takewhile(lambda node: node.final, ranked))
    for node in leaders:
        search.accept(node)
    return [node for node in ranked[len(leaders) :] if node.final]
