"""Monte Carlo tree search with progressive widening."""

import math
from dataclasses import dataclass, field
from typing import Any

from tot.engine.search import Search
from tot.strategies.settings import require_absolute_scores, require_counts
from tot.tree import Node


@dataclass(slots=True)
class _Tally:
    visits: int = 0
    total: float = 0.0
    live: list[Node[Any]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class MCTS:
    """Descend by upper confidence bounds, with the evaluator in place of rollouts.

    Attributes:
        b: A state is drawn from again while it has fewer than `b` * sqrt(visits) children.
        exploration: How much a rarely visited state is favoured.
    """

    b: int = 2
    exploration: float = 0.5

    def __post_init__(self) -> None:
        require_counts(b=self.b)

    async def run(self, search: Search[Any]) -> None:
        """Select, expand, evaluate, back up."""
        require_absolute_scores(search, "mcts")
        tallies = {search.root: _Tally()}
        while search.can_draw(search.root) or tallies[search.root].live:
            node = search.root
            while tallies[node].live and not self._widens(search, node, tallies[node]):
                scale = self.exploration * math.sqrt(math.log1p(tallies[node].visits))
                node = max(tallies[node].live, key=lambda n: _bound(tallies[n], scale))
            if node.final:
                search.accept(node)
            children = await search.expand([node], evaluate=True)
            tallies[node].live += children
            tallies.update((child, _Tally(1, child.merit)) for child in children)
            reward = max((child.merit for child in children), default=0.0)
            for step in reversed([search.root, *node.lineage]):
                tallies[step].visits += 1
                tallies[step].total += reward
                if step.parent and not (tallies[step].live or search.can_draw(step)):
                    tallies[step.parent].live.remove(step)

    def _widens(self, search: Search[Any], node: Node[Any], tally: _Tally) -> bool:
        return search.can_draw(node) and len(node.children) < self.b * math.sqrt(tally.visits)


def _bound(tally: _Tally, scale: float) -> float:
    return tally.total / tally.visits + scale / math.sqrt(tally.visits)
