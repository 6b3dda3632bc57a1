"""Saying why one node ranked above another. This follows `tot.core.tree.rank`."""

import re
from typing import Any, NamedTuple

from tot.core.tree import Node

_UNSCORED = 1e-9  # as in `Node.merit`


class Reason(NamedTuple):
    """An explanation, and the id of the node that it compares with."""

    text: str
    rival: int | None = None


class Standing(NamedTuple):
    """A node as it stood when it was ranked.

    Attributes:
        order: Its turn among the proposals.
        path_score: The mean score of its path, where a beam ranks by that first.
    """

    node: Node[Any]
    score: float | None
    prior: float | None
    order: int
    path_score: float | None = None

    @property
    def key(self) -> tuple[float, float, bool, float, int]:
        """A sort key, best first."""
        merit = _UNSCORED if self.score is None else self.score
        path_score, prior = self.path_score or 0.0, self.prior or 0.0
        return -path_score, -merit, not self.node.final, -prior, self.order


def read_setting(strategy: str, name: str) -> str | None:
    """Return a number from a strategy's description, such as `DFS(b=3, threshold=0.2)`."""
    setting = re.search(rf"\b{name}=(\d[\d.e-]*)", strategy)
    return setting[1] if setting else None


def last_standing(node: Node[Any]) -> Standing:
    """Return how a node stood when the search ended."""
    return Standing(node, node.score, node.thought.prior, node.id)


def contrast(own: Standing, rival: Standing, rival_name: str) -> Reason:
    """Say what set two nodes apart: their scores, or whatever broke the tie."""
    if own.path_score != rival.path_score:
        first, second = _tell_apart(own.path_score, rival.path_score)
        text = f"Its mean path score was {first}, against {second} for {rival_name}."
    elif own.score != rival.score:
        first, second = _tell_apart(own.score, rival.score)
        text = f"Its score was {first}, against {second} for {rival_name}."
    elif own.score is None:
        text = f"Neither it nor {rival_name} had a score at that point. "
        text += f"The place went to {_tiebreak(own, rival)}."
    else:
        text = f"It tied with {rival_name} at a score of {own.score:.2f}. "
        text += f"The tie went to {_tiebreak(own, rival)}."
    return Reason(text, rival.node.id)


def _tiebreak(own: Standing, rival: Standing) -> str:
    if own.node.final != rival.node.final:
        return "the finished one"
    low, high = sorted(each.prior or 0.0 for each in (own, rival))
    if low != high:
        return "the higher prior, {} against {}".format(*_tell_apart(high, low))
    return "the one proposed first"


def _tell_apart(*values: float | None) -> list[str]:
    """Show unequal numbers with as many decimals as it takes to see that."""
    for decimals in range(2, 13):
        shown = ["none" if value is None else f"{float(value):.{decimals}f}" for value in values]
        if len(set(shown)) > 1:
            break
    return shown
