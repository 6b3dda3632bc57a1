"""Depth-first search with pruning and backtracking: Algorithm 2 of Yao et al."""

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
        require_counts(b=self.b, max_visits=self.max_visits, prefetch=self.prefetch or None)
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"threshold must be between 0 and 1, not {self.threshold}")

    async def run(self, search: Search[Any]) -> None:
        """Walk the tree on an explicit stack, so that any depth will do."""
        if self.threshold:
            require_absolute_scores(search, "a pruning threshold")
        stack = [search.root]
        visited: set[Node[Any]] = set()
        prefetched: set[Node[Any]] = set()
        try:
            while stack and (self.max_visits is None or len(visited) <= self.max_visits):
                node = stack.pop()
                if node not in visited:
                    visited.add(node)
                    if await self._survives(search, node):
                        stack += await self._visit(search, node, stack, visited, prefetched)
                while not stack and self.widen and (spare := search.widen(1)):
                    visited.add(spare[0])
                    stack += await self._visit(search, spare[0], stack, visited, prefetched)
        finally:
            if self.prefetch:
                extra = sum(call.purpose == "generate" for n in prefetched for call in n.calls)
                search.note(f"Calls that prefetching spent on states never visited: {extra}.")

    async def _survives(self, search: Search[Any], node: Node[Any]) -> bool:
        if node is not search.root and not search.scores_are_relative:
            await search.evaluate([node])
        if self._is_hopeless(search, node):
            search.prune([node], "threshold")
            return False
        return True

    def _is_hopeless(self, search: Search[Any], node: Node[Any]) -> bool:
        default = 0.0 if search.scores_are_relative else _DEFAULT_THRESHOLD
        threshold = default if self.threshold is None else self.threshold
        return node.score is not None and node.score < threshold

    async def _visit(
        self,
        search: Search[Any],
        node: Node[Any],
        stack: list[Node[Any]],
        visited: set[Node[Any]],
        prefetched: set[Node[Any]],
    ) -> list[Node[Any]]:
        """Expand `node`, and return the children to try, the most promising last."""
        if node.final:
            search.accept(node)
            return []
        if node in prefetched:
            prefetched.remove(node)
        else:
            siblings = [
                other
                for other in stack[: -self.prefetch - 1 : -1]
                if other.parent is node.parent
                and not (other.final or other.expansions or self._is_hopeless(search, other))
            ]
            prefetched.update(siblings)
            await search.expand([node, *siblings])
        children = [
            child
            for child in node.children
            if child not in visited and child.dropped in (None, "outranked")
        ]
        priors = {child: child.thought_from(node).prior for child in children}
        if None in priors.values() or search.scores_are_relative:
            children = await search.best(children, self.b)
        else:
            children.sort(key=lambda child: -(priors[child] or 0.0))
        search.prune([c for c in children if self._is_hopeless(search, c)], "threshold")
        search.prune(children[self.b :])
        return children[: self.b][::-1]
