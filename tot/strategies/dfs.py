"""Depth-first search with pruning and backtracking: Algorithm 2 of Yao et al."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from tot.base.checks import Count, Share, Whole, checked
from tot.core.tree import Node
from tot.engine.search import Search
from tot.strategies.ranking import BY_PRIOR, BY_SCORE, keep_first, require_absolute_scores

DEFAULT_THRESHOLD = 0.05


@checked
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

    b: Count = 5
    threshold: Share | None = None
    max_visits: Count | None = None
    widen: bool = False
    prefetch: Whole = 0

    async def run(self, search: Search[Any]) -> None:
        """Evaluate a state; then prune it, accept it, or go on to its best children."""
        with _Stack(search, self, self._threshold(search)) as stack:
            while node := stack.pop():
                if node is not search.root and not search.scores_are_relative:
                    await search.evaluate([node])
                if stack.is_hopeless(node):
                    search.prune([node], "threshold", why=stack.why_hopeless)
                elif node.final:
                    search.accept(node)
                else:
                    await stack.expand(node)
                    stack.push(await self._select(search, stack, node))

    async def _select(self, search: Search[Any], stack: _Stack, node: Node[Any]) -> list[Node[Any]]:
        """Return the `b` most promising children, best first, and prune the rest."""
        priors = {
            child: child.thought_from(node).prior
            for child in node.children
            if child not in stack.visited and child.dropped in (None, "outranked")
        }
        if None in priors.values() or search.scores_are_relative:
            children, why = await search.best(priors, self.b), BY_SCORE
        else:
            children, why = sorted(priors, key=lambda child: -(priors[child] or 0.0)), BY_PRIOR
        search.prune(filter(stack.is_hopeless, children), "threshold", why=stack.why_hopeless)
        return keep_first(search, children, self.b, why)

    def _threshold(self, search: Search[Any]) -> float:
        if self.threshold is None:
            return 0.0 if search.scores_are_relative else DEFAULT_THRESHOLD
        if self.threshold:
            require_absolute_scores(search, "a pruning threshold")
        return self.threshold


class _Stack:
    """The states still to visit. It stands in for recursion, so that any depth will do."""

    def __init__(self, search: Search[Any], settings: DFS, threshold: float) -> None:
        self.visited: set[Node[Any]] = set()
        self.why_hopeless = f"Its score was below the threshold, {threshold}."
        self._search = search
        self._settings = settings
        self._threshold = threshold
        self._nodes = [search.root]
        self._prefetched: set[Node[Any]] = set()
        self._second_chance: Node[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._settings.prefetch:
            calls = [call for node in self._prefetched for call in node.calls]
            wasted = sum(call.purpose == "generate" for call in calls)
            self._search.note(f"Calls that prefetching spent on states never visited: {wasted}.")

    def push(self, nodes: Sequence[Node[Any]]) -> None:
        """Add states, so that the first is visited next."""
        self._nodes += reversed(nodes)

    def pop(self) -> Node[Any] | None:
        """Return the next state to visit, or None at the end."""
        if len(self.visited) > (self._settings.max_visits or math.inf):
            return None
        while self._nodes and self._nodes[-1] in self.visited:
            self._nodes.pop()
        if self._nodes:
            node, self._second_chance = self._nodes.pop(), None
        elif self._settings.widen and (widened := self._search.widen(1)):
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
                for other in self._nodes[: -self._settings.prefetch - 1 : -1]
                if other.parent is node.parent
                and not (other.final or other.expansions or self.is_hopeless(other))
            ]
            self._prefetched.update(siblings)
            await self._search.expand([node, *siblings])
        self._prefetched.discard(node)
