"""Depth-first search with pruning and backtracking: Algorithm 2 of Yao et al."""

import math
from dataclasses import dataclass
from typing import Any

from tot.engine.search import Search
from tot.errors import InputError
from tot.strategies.settings import require_absolute_scores, require_counts
from tot.tree import Node

_DEFAULT_THRESHOLD = 0.05


@dataclass(frozen=True, kw_only=True)
class DFS:
    """Visit the most promising child first, prune the hopeless, and backtrack.

    Where the generator gives priors, they order the children and each is scored only when visited.

    Attributes:
        b: How many children of a state to try.
        threshold: A state that scores below it is pruned. By default 0.05, and none for votes.
        max_visits: Stop after so many states.
        widen: When the stack is empty, go back to dropped nodes, then draw again.
        prefetch: Expand so many waiting siblings along with each state. That saves time on
            backtracking and costs calls, which the result's notes count.
    """

    b: int = 5
    threshold: float | None = None
    max_visits: int | None = None
    widen: bool = False
    prefetch: int = 0

    def __post_init__(self) -> None:
        require_counts(b=self.b)
        if self.max_visits is not None:
            require_counts(max_visits=self.max_visits)
        require_counts(least=0, prefetch=self.prefetch)
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"threshold must be between 0 and 1, not {self.threshold}")

    async def run(self, search: Search[Any]) -> None:
        """Search, then say what prefetching cost."""
        if self.threshold:
            require_absolute_scores(search, "a pruning threshold")
        prefetched: set[Node[Any]] = set()
        try:
            await self._walk(search, prefetched)
        finally:
            if self.prefetch:
                extra = sum(call.purpose == "generate" for n in prefetched for call in n.calls)
                search.note(f"Calls that prefetching spent on states never visited: {extra}.")

    async def _walk(self, search: Search[Any], prefetched: set[Node[Any]]) -> None:
        """Visit, prune, expand; on an explicit stack, so that any depth will do."""
        stack = [search.root]
        visited: set[Node[Any]] = set()
        while len(visited) <= (self.max_visits or math.inf):
            widening = not stack
            if widening and not (self.widen and (stack := search.widen(1))):
                return
            node = stack.pop()
            if node in visited and not widening:
                continue
            visited.add(node)
            if node is not search.root and not search.scores_are_relative:
                await search.evaluate([node])
            if self._is_hopeless(search, node) and not widening:
                search.prune([node], "threshold")
            elif node.final:
                search.accept(node)
            else:
                if node not in prefetched:
                    siblings = self._waiting_siblings(search, node, stack)
                    prefetched.update(siblings)
                    await search.expand([node, *siblings])
                prefetched.discard(node)
                stack += reversed(await self._children_to_try(search, node, visited))

    async def _children_to_try(
        self, search: Search[Any], node: Node[Any], visited: set[Node[Any]]
    ) -> list[Node[Any]]:
        """Return the `b` most promising children, best first, and prune the rest."""
        priors = {
            child: child.thought_from(node).prior
            for child in node.children
            if child not in visited and child.dropped in (None, "outranked")
        }
        if None in priors.values() or search.scores_are_relative:
            children = await search.best(priors, self.b)
        else:
            children = sorted(priors, key=lambda child: -(priors[child] or 0.0))
        search.prune([child for child in children if self._is_hopeless(search, child)], "threshold")
        search.prune(children[self.b :])
        return children[: self.b]

    def _waiting_siblings(
        self, search: Search[Any], node: Node[Any], stack: list[Node[Any]]
    ) -> list[Node[Any]]:
        return [
            other
            for other in stack[: -self.prefetch - 1 : -1]
            if other.parent is node.parent
            and not (other.final or other.expansions or self._is_hopeless(search, other))
        ]

    def _is_hopeless(self, search: Search[Any], node: Node[Any]) -> bool:
        default = 0.0 if search.scores_are_relative else _DEFAULT_THRESHOLD
        threshold = default if self.threshold is None else self.threshold
        return node.score is not None and node.score < threshold
