"""Checks that the strategies share."""

from typing import Any

from tot.engine.search import Search
from tot.errors import InputError


def require_counts(*, least: int = 1, **counts: int) -> None:
    """Refuse any setting that is not a whole number from `least` up."""
    for name, count in counts.items():
        if not isinstance(count, int) or count < least:
            raise InputError(f"{name} must be a whole number, {least} or more, not {count!r}")


def require_absolute_scores(search: Search[Any], what: str) -> None:
    """Refuse to compare vote shares from different ballots."""
    if search.scores_are_relative:
        raise InputError(
            f"{what} needs scores that compare across the tree, but this task is scored by votes, "
            "whose shares compare only within one ballot. Use bfs, beam or plain dfs."
        )
