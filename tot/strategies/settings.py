"""Checks that the strategies share."""

from typing import Any

from tot.base.errors import InputError
from tot.engine.search import Search


def require_absolute_scores(search: Search[Any], what: str) -> None:
    """Refuse to compare vote shares from different ballots."""
    if search.scores_are_relative:
        raise InputError(
            f"{what} needs scores that compare across the tree, but this task is scored by votes, "
            "whose shares compare only within one ballot. Use bfs, beam or plain dfs."
        )
