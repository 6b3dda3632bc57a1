"""Limits on one search."""

import math
from dataclasses import dataclass, fields

from tot.base.errors import InputError


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """When a search stops with its best result so far. None means no limit.

    Replies from the cache count too, so a rerun searches exactly as the first run did.

    Attributes:
        calls: Model calls.
        tokens: Tokens sent and received. A call is made only if its worst case fits.
        dollars: Cost, with the same rule. The model needs a known price.
        seconds: Wall-clock time; the one limit under which a rerun may differ.
        nodes: Nodes in the tree, the root included.
        evaluations: States given to the evaluator, such as runs of a metric.
    """

    calls: int | None = None
    tokens: int | None = None
    dollars: float | None = None
    seconds: float | None = None
    nodes: int | None = None
    evaluations: int | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            limit = getattr(self, field.name)
            if limit is not None and not (isinstance(limit, int | float) and 0 <= limit < math.inf):
                raise InputError(
                    f"a limit on {field.name} must be a finite number, 0 or more, not {limit!r}"
                )


DEFAULT_BUDGET = Budget(calls=1_000, nodes=200_000)
