"""Limits on one search."""

import math
from dataclasses import dataclass, fields, replace

from tot.base.errors import InputError


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """When a search stops with its best result so far.

    A limit that is left out stays as the task has it, and `math.inf` lifts one. Replies from the
    cache count too, so a rerun searches exactly as the first run did. A search that a check or a
    metric starts counts against the tokens and dollars of the search around it.

    Attributes:
        calls: Model calls.
        tokens: Tokens sent and received. A call is made only if its worst case fits.
        dollars: Cost, with the same rule. The model needs a known price.
        seconds: Wall-clock time; the one limit under which a rerun may differ.
        nodes: Nodes in the tree, the root included.
        evaluations: States given to the evaluator, such as runs of a metric.
    """

    calls: int | float | None = None
    tokens: int | float | None = None
    dollars: float | None = None
    seconds: float | None = None
    nodes: int | float | None = None
    evaluations: int | float | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            limit = getattr(self, field.name)
            if limit is not None and not (isinstance(limit, int | float) and limit >= 0):
                raise InputError(
                    f"a limit on {field.name} must be a number, 0 or more, not {limit!r}"
                )


DEFAULT_BUDGET = Budget(calls=1_000, nodes=200_000)


def combine(*budgets: Budget | None) -> Budget:
    """Return the limits that apply: of each kind, the last one given. There, None is no limit."""
    limits = {
        name: None if limit == math.inf else limit
        for budget in filter(None, budgets)
        for name in Budget.__slots__
        if (limit := getattr(budget, name)) is not None
    }
    return replace(DEFAULT_BUDGET, **limits)
