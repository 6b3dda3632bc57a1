"""Best-first search, in which evaluating a state and expanding one again compete with going on."""

from dataclasses import dataclass
from typing import Any

from tot.base.checks import require_counts
from tot.engine.search import Search
from tot.strategies.frontier import Frontier, priority
from tot.strategies.settings import require_absolute_scores


@dataclass(frozen=True, kw_only=True)
class BestFirst:
    """Always work on the most promising state anywhere in the tree; of equals, the deepest.

    If the evaluator allows rechecks, a state that ties with a rival is judged again first.

    Attributes:
        b: How many states to work on at once. More is quicker and costs more.
        lazy: Judge siblings `b` at a time, in the order of their priors, and go on at once from
            one that scores 1. That saves calls and takes longer.
        sprint: Expand states within so many steps of full depth without judging them. It pays
            when code verifies answers and an expansion costs no more than a verdict.
        max_draws: The most expansions of one state. Expansion k of a state with score s ranks as
            s³ / k, and is made only if that is at least 1 / `max_draws`. The root scores 1.
        widen: When nothing else is left, expand every state again in turn.
    """

    b: int = 1
    lazy: bool = False
    sprint: int = 0
    max_draws: int = 1
    widen: bool = False

    def __post_init__(self) -> None:
        require_counts(b=self.b, max_draws=self.max_draws)
        require_counts(least=0, sprint=self.sprint)

    async def run(self, search: Search[Any]) -> None:
        """Pop the best states; evaluate, accept or expand them; push what comes of that."""
        require_absolute_scores(search, "best_first")
        frontier = Frontier(search, self.sprint, self.widen)
        while nodes := frontier.pop(self.b):
            if undecided := frontier.unscored(nodes) or frontier.tied(nodes):
                await search.evaluate(undecided, again=True)
                frontier.push(nodes)
            elif nodes[0].final:
                for node in nodes:
                    search.accept(node)
            else:
                children = await search.expand(nodes, evaluate=not (self.lazy or self.sprint))
                if not self.lazy:
                    await search.evaluate(frontier.unscored(children))
                frontier.push(children)
                frontier.push(node for node in nodes if priority(node) >= 1 / self.max_draws)
