"""Depth-first search with pruning and backtracking: Algorithm 2 of Yao et al."""

from dataclasses import dataclass
from typing import Any

from tot.base.checks import require_counts, require_numbers
from tot.core.tree import Node
from tot.engine.search import Search
from tot.strategies.settings import require_absolute_scores
from tot.strategies.stack import Stack

DEFAULT_THRESHOLD = 0.05


@dataclass(frozen=True, kw_only=True)
class DFS:
    """Visit the most promising child first, prune the hopeless, and backtrack.

    Where the generator gives priors, they order the children and each is scored only when visited.

    Attributes:
        b: How many children of a state to try.
        threshold: A state that scores below it is pruned. By default 0.05, and none for votes.
        max_visits: Stop after so many states.
        widen: When the stack is empty, go back to dropped nodes, then sample again.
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
        if self.threshold is not None:
            require_numbers(most=1, threshold=self.threshold)

    async def run(self, search: Search[Any]) -> None:
        """Evaluate a state; then prune it, accept it, or go on to its best children."""
        with Stack(
            search, self._threshold(search), self.max_visits, self.widen, self.prefetch
        ) as stack:
            while node := stack.pop():
                if node is not search.root and not search.scores_are_relative:
                    await search.evaluate([node])
                if stack.is_hopeless(node):
                    search.prune([node], "threshold")
                elif node.final:
                    search.accept(node)
                else:
                    await stack.expand(node)
                    stack.push(await self._select(search, stack, node))

    async def _select(self, search: Search[Any], stack: Stack, node: Node[Any]) -> list[Node[Any]]:
        """Return the `b` most promising children, best first, and prune the rest."""
        priors = {
            child: child.thought_from(node).prior
            for child in node.children
            if child not in stack.visited and child.dropped in (None, "outranked")
        }
        if None in priors.values() or search.scores_are_relative:
            children = await search.best(priors, self.b)
        else:
            children = sorted(priors, key=lambda child: -(priors[child] or 0.0))
        search.prune(filter(stack.is_hopeless, children), "threshold")
        search.prune(children[self.b :])
        return children[: self.b]

    def _threshold(self, search: Search[Any]) -> float:
        if self.threshold is None:
            return 0.0 if search.scores_are_relative else DEFAULT_THRESHOLD
        if self.threshold:
            require_absolute_scores(search, "a pruning threshold")
        return self.threshold
