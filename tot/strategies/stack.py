"""The stack of a depth-first search, with its widening and prefetching."""

import math
from collections.abc import Sequence
from typing import Any, Self

from tot.core.tree import Node
from tot.engine.search import Search


class Stack:
    """The states still to visit. It stands in for recursion, so that any depth will do.

    `DFS` describes the settings.
    """

    def __init__(
        self,
        search: Search[Any],
        threshold: float,
        max_visits: int | None,
        widen: bool,
        prefetch: int,
    ) -> None:
        self.visited: set[Node[Any]] = set()
        self._search = search
        self._threshold = threshold
        self._max_visits = max_visits or math.inf
        self._widen = widen
        self._prefetch = prefetch
        self._nodes = [search.root]
        self._prefetched: set[Node[Any]] = set()
        self._second_chance: Node[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._prefetch:
            calls = [call for node in self._prefetched for call in node.calls]
            wasted = sum(call.purpose == "generate" for call in calls)
            self._search.note(f"Calls that prefetching spent on states never visited: {wasted}.")

    def push(self, nodes: Sequence[Node[Any]]) -> None:
        """Add states, so that the first is visited next."""
        self._nodes += reversed(nodes)

    def pop(self) -> Node[Any] | None:
        """Return the next state to visit, or None at the end."""
        if len(self.visited) > self._max_visits:
            return None
        while self._nodes and self._nodes[-1] in self.visited:
            self._nodes.pop()
        if self._nodes:
            node, self._second_chance = self._nodes.pop(), None
        elif self._widen and (widened := self._search.widen(1)):
            node = self._second_chance = widened[0]
        else:
            return None
        self.visited.add(node)
        return node

    def is_hopeless(self, node: Node[Any]) -> bool:
        """Tell whether a state scores below the threshold, unless widening has returned to it."""
        is_low = node.score is not None and node.score < self._threshold
        return is_low and node is not self._second_chance

    async def expand(self, node: Node[Any]) -> None:
        """Expand `node` unless it was prefetched, and prefetch the siblings that come next."""
        if node not in self._prefetched:
            siblings = [
                other
                for other in self._nodes[: -self._prefetch - 1 : -1]
                if other.parent is node.parent
                and not (other.final or other.expansions or self.is_hopeless(other))
            ]
            self._prefetched.update(siblings)
            await self._search.expand([node, *siblings])
        self._prefetched.discard(node)
