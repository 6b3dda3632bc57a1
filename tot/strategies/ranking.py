"""The orders in which strategies rank states, and the reasons that they give for pruning."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tot.base.errors import InputError
from tot.core.tree import Node, rank
from tot.engine.search import Search

BY_SCORE = "It ranked below the states that were kept, by score."
BY_PRIOR = "It ranked below the states that were kept, by the generator's prior."
BY_PATH = "It ranked below the states that were kept, by the mean score along its path."


class Ranking(NamedTuple):
    """A sort key, best first, and what to say of a node that it puts too low."""

    key: Callable[[Node[Any]], Any] = rank
    why: str = BY_SCORE


def keep_first(search: Search[Any], ranked: list[Node[Any]], b: int, why: str) -> list[Node[Any]]:
    """Return the first `b` nodes, and prune the rest in favour of the last of those."""
    if len(ranked) > b:
        search.prune(ranked[b:], rival=ranked[b - 1], why=why)
    return ranked[:b]


def require_absolute_scores(search: Search[Any], what: str) -> None:
    """Refuse to compare vote shares from different ballots."""
    if search.scores_are_relative:
        raise InputError(
            f"{what} needs scores that compare across the tree, but this task is scored by votes, "
            "whose shares compare only within one ballot. Use bfs, beam or plain dfs."
        )
