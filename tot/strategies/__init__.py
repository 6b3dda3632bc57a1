"""The strategies, and their names."""

import dataclasses
from typing import Any

from tot.base.errors import InputError
from tot.base.text import snake_case
from tot.engine.search import Strategy
from tot.engine.task import require_strategy
from tot.strategies.beam import Beam
from tot.strategies.best_first import BestFirst
from tot.strategies.bfs import BFS
from tot.strategies.dfs import DFS
from tot.strategies.mcts import MCTS

__all__ = ["BFS", "DFS", "MCTS", "STRATEGIES", "Beam", "BestFirst", "choose_strategy"]

STRATEGIES: dict[str, type[BFS | DFS | BestFirst | MCTS]] = {
    "bfs": BFS,
    "beam": Beam,
    "dfs": DFS,
    "best_first": BestFirst,
    "mcts": MCTS,
}


def choose_strategy(
    asked: Strategy | str | None, preferred: Strategy | str, **settings: object
) -> Strategy:
    """Resolve a name, keeping the task's own settings if it prefers that kind of strategy.

    A task that prefers to widen may depend on it, so every strategy asked for by name does too.
    """
    strategy: Any = preferred if asked is None else asked
    require_strategy(strategy)
    if isinstance(strategy, str):
        kind = STRATEGIES.get(snake_case(strategy))
        if kind is None:
            raise InputError(f"unknown strategy {strategy!r}; use one of {', '.join(STRATEGIES)}")
        widens = getattr(preferred, "widen", False)
        strategy = preferred if type(preferred) is kind else kind(widen=widens)
    known = dataclasses.fields(strategy) if dataclasses.is_dataclass(strategy) else ()
    if unknown := settings.keys() - {field.name for field in known}:
        raise InputError(f"{type(strategy).__name__} has no setting {min(unknown)!r}")
    chosen: Strategy = dataclasses.replace(strategy, **settings) if settings else strategy
    return chosen
