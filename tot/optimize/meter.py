"""Measuring within a budget, and comparing two candidates pair by pair."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from tot.core.budget import Budget
from tot.engine.search import Search
from tot.optimize.metric import Metric, Probe, Reading

_LIMITS = ("calls", "tokens", "dollars", "seconds")
_MARGIN = 1.5  # the winner may cost more to measure than the start


class Meter:
    """Calls the metric for one search, and learns what a call takes from each of its limits."""

    def __init__(self, search: Search[Any], metric: Metric) -> None:
        self.search = search
        self.metric = metric
        self.calls = 0
        self._limits = search.left
        self._spent = dict.fromkeys(_LIMITS, 0.0)

    @property
    def is_limited(self) -> bool:
        """Whether measuring uses up any limit."""
        return self._limits.evaluations is not None or any(self._spent.values())

    async def measure(self, probes: Sequence[Probe]) -> None:
        """Make the calls at once. The budget may end the search with some of them made."""
        before = self.search.left
        await self.search.evaluate([probe.node for probe in probes], again=True, orders=probes)
        after = self.search.left
        self.calls += len(probes)
        for name in _LIMITS:
            self._spent[name] += (getattr(before, name) or 0) - (getattr(after, name) or 0)

    def reserve(self, calls: int, share: float) -> None:
        """Keep back enough for so many calls at the end, but at most this share of any limit."""
        needs = {name: _MARGIN * calls * self._spent[name] / (self.calls or 1) for name in _LIMITS}
        kept = {
            name: min(need, share * (getattr(self._limits, name) or 0))
            for name, need in (needs | {"evaluations": calls}).items()
        }
        self.search.reserve(Budget(**kept))


class Pairs(NamedTuple):
    """Two candidates' values, on the same examples or in the same turns. Higher is better.

    Attributes:
        failures: How many more times `ours` failed. A failure stands as the worst of the values.
    """

    ours: list[float]
    theirs: list[float]
    failures: int

    @classmethod
    def of(cls, readings: Iterable[tuple[Reading, Reading]], metric: Metric) -> "Pairs":
        """Pair readings. Those that say nothing of either candidate are left out."""
        pairs = [(a.value, b.value) for a, b in readings if not (a.lost or b.lost)]
        failures = sum((a is None) - (b is None) for a, b in pairs)
        known = [metric.signed(value) for pair in pairs for value in pair if value is not None]
        if not known:
            return cls([], [], failures)
        worst = min(known)
        ours, theirs = (
            [worst if value is None else metric.signed(value) for value in side]
            for side in zip(*pairs, strict=True)
        )
        return cls(ours, theirs, failures)

    @property
    def differences(self) -> list[float]:
        """How much better ours was, in each pair."""
        return [a - b for a, b in zip(self.ours, self.theirs, strict=True)]

    def is_ahead(self, *, is_smaller: bool) -> bool:
        """Tell whether ours is better. One that fails more often never is."""
        if self.failures > 0 or not self.ours:
            return False
        lead = fmean(self.differences)
        return lead > 0 or (lead == 0 and (self.failures < 0 or is_smaller))
