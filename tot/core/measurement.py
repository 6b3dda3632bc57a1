"""What an answer is worth, by measurements that did not choose it."""

from dataclasses import dataclass

from tot.base.stats import Estimate


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """An answer's value in the user's own units, and its gain over the start.

    Attributes:
        value: The answer's mean on the held-out examples, or in fresh repeats.
        gain: The paired difference from the start, with its 95% interval; positive is better.
            It is 0, 0, 0 if the start was kept, and None if there was nothing to compare.
        start: The start's value in the same measurements.
        count: How many held-out examples or repeats there were. With 0, `value` is the one
            by which the search chose, and may be too good.
        examples: How many examples there were to choose on.
        minimize: Lower values are better.
    """

    value: float
    gain: Estimate | None = None
    start: float | None = None
    count: int = 0
    examples: int = 0
    minimize: bool = False
