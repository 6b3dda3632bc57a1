"""The ways to play Game of 24 that the replay and the simulation compare."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from tot import (
    BFS,
    DFS,
    MCTS,
    Beam,
    BestFirst,
    Budget,
    Context,
    Model,
    Result,
    Strategy,
    solve,
)
from tot.base.callbacks import Callback
from tot_tasks.game24 import Game24
from tot_tasks.game24.rules import Numbers


@dataclass(frozen=True)
class Method:
    """Settings for one search. What is not given is the task's default.

    Attributes:
        random_values: A control: pay for the verdicts, but use random ones in their place.
    """

    strategy: Strategy | None = None
    verdicts: int = 1
    budget: Budget | None = None
    random_values: bool = False

    async def solve(self, hand: str, model: Model, seed: int) -> Result:
        """Play one hand."""
        task = Game24(hand, verdicts=self.verdicts)
        judge = task.evaluator
        assert judge is not None

        async def at_random(states: Sequence[Numbers], ctx: Context) -> list[float]:
            await Callback(judge)(states, ctx)
            return [fmean(ctx.random.choices((0, 0.5, 1), k=self.verdicts)) for _ in states]

        if self.random_values:
            at_random.independent = True  # type: ignore[attr-defined]
            task = task.replace(evaluator=at_random)
        return await solve(task, strategy=self.strategy, model=model, budget=self.budget, seed=seed)


METHODS = {
    "default": Method(),
    "bfs": Method(BFS(b=5), verdicts=3),
    "beam": Method(Beam(b=5), verdicts=3),
    "dfs": Method(DFS(b=5)),
    "best_first": Method(BestFirst()),
    "mcts": Method(MCTS()),
    "bfs_random_values": Method(BFS(b=5), verdicts=3, random_values=True),
}
