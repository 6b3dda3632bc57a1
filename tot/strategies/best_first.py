"""Best-first search."""

import heapq
from dataclasses import dataclass
from typing import Any

from tot.engine.search import Search
from tot.strategies.settings import require_absolute_scores, require_counts
from tot.tree import Node


@dataclass(frozen=True, kw_only=True)
class BestFirst:
    """Always expand the best open state anywhere in the tree; of equals, the deepest.

    Attributes:
        b: How many states to expand at once. More is quicker and costs more.
        widen: When no state is open, draw again.
    """

    b: int = 1
    widen: bool = False

    def __post_init__(self) -> None:
        require_counts(b=self.b)

    async def run(self, search: Search[Any]) -> None:
        """Pop, expand, push."""
        require_absolute_scores(search, "best_first")
        queue: list[tuple[float, int, int]] = []
        chosen: list[Node[Any]] = [search.root]
        while chosen:
            for node in await search.expand(chosen, evaluate=True):
                heapq.heappush(queue, (-node.merit, -node.depth, node.id))
            chosen = []
            while queue and len(chosen) < self.b:
                node = search.nodes[queue[0][2]]
                if node.final and chosen:
                    break
                heapq.heappop(queue)
                search.accept(node) if node.final else chosen.append(node)
            if not chosen and self.widen:
                chosen = search.widen(self.b)
