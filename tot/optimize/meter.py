"""Measuring within a budget, and again at the end, on what did not choose the winner."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any, TypeAlias

from tot.base.stats import Estimate, mean_interval
from tot.core.budget import Budget
from tot.core.measurement import Measurement
from tot.core.tree import Node
from tot.engine.search import Halt, Search
from tot.optimize.metric import Case, Metric, Probe, Reading, failed_on_the_start

Candidate: TypeAlias = Node[Any]

NO_GAIN = Estimate(0.0, 0.0, 0.0)
KEPT = "There was no measurable gain, so the start is kept."
UNCHECKED = "Too few fresh measurements could be made to tell the gain."
CHANGED = (
    "The metric gives other values than those stored under this run_id. "
    "If it has changed, search again under a new run_id."
)

_LIMITS = ("calls", "tokens", "dollars", "seconds")
_MARGIN = 1.5  # the winner may cost more to measure than the start
_FINALISTS = 8
_LOOKS = (4, 8, 16, 32)  # after so many turns we ask whether the gain is clear
_LEVEL = 1 - 0.05 / len(_LOOKS)  # so that the interval holds at whichever look we stop
_MOST_REPEATS = 4 * _FINALISTS + 2 * _LOOKS[-1]


class Pairs:
    """Two candidates' values, on the same examples or in the same turns. Higher is better.

    Readings that were lost say nothing of either candidate, and are left out.

    Attributes:
        failures: How many more times `ours` failed. A failure stands as the worst of the values.
        differences: How much better ours was, in each pair.
    """

    def __init__(self, readings: Iterable[tuple[Reading, Reading]], metric: Metric) -> None:
        pairs = [(a.value, b.value) for a, b in readings if not (a.lost or b.lost)]
        self.failures = sum((a is None) - (b is None) for a, b in pairs)
        known = [metric.signed(value) for pair in pairs for value in pair if value is not None]
        worst = min(known, default=0.0)
        self.ours = [worst if a is None else metric.signed(a) for a, _ in pairs if known]
        self.theirs = [worst if b is None else metric.signed(b) for _, b in pairs if known]
        self.differences = [a - b for a, b in zip(self.ours, self.theirs, strict=True)]

    def is_ahead(self, *, is_smaller: bool) -> bool:
        """Tell whether ours is better. One that fails more often never is."""
        if self.failures > 0 or not self.ours:
            return False
        lead = fmean(self.differences)
        return lead > 0 or (lead == 0 and (self.failures < 0 or is_smaller))


class Meter:
    """Calls the metric for one search, and learns what a call takes from each of its limits.

    Attributes:
        fresh: Each candidate's fresh readings, in the order of their taking.
        differs: One of them is not what an earlier run stored.
    """

    def __init__(self, search: Search[Any], metric: Metric) -> None:
        self.search = search
        self.metric = metric
        self.calls = 0
        self.fresh = defaultdict[Candidate, list[Reading]](list)
        self.differs = False
        self._limits = search.left
        self._spent = dict.fromkeys(_LIMITS, 0.0)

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

    async def take(self, nodes: Sequence[Candidate], cases: Sequence[Case | None]) -> bool:
        """Measure each node afresh on each case. Tell whether the budget covered all of that."""
        left = self.search.left.evaluations
        covered = cases if left is None else cases[: int(left) // len(nodes)]
        probes = [[Probe(node, case, fresh=True) for case in covered] for node in nodes]
        with suppress(Halt):
            await self.measure([probe for own in probes for probe in own])
        done = [row for row in zip(*probes, strict=True) if all(probe.reading for probe in row)]
        for probe in (probe for row in done for probe in row):
            assert probe.reading is not None
            self.fresh[probe.node].append(probe.reading)
            self.differs |= probe.differs
        return len(done) == len(cases)

    def values(self, node: Candidate) -> list[float]:
        """Return a node's fresh values."""
        return [each.value for each in self.fresh[node] if each.value is not None]

    def mean(self, node: Candidate) -> float | None:
        """Return their mean; of equal values, exactly that value."""
        values = self.values(node)
        return fmean(values) if len(set(values)) > 1 else next(iter(values), None)

    def against_start(self, node: Candidate) -> Pairs:
        """Pair a node's fresh readings with the start's."""
        return Pairs(zip(self.fresh[node], self.fresh[self.search.root], strict=False), self.metric)

    def settle(
        self, winner: Candidate, gain: Estimate | None, note: str = "", examples: int = 0
    ) -> None:
        """Make `winner` the answer, at its fresh value if it has one."""
        if note:
            self.search.note(note)
        value = self.mean(winner) if self.values(winner) else winner.metric
        assert value is not None
        measurement = Measurement(
            value=value,
            gain=gain,
            start=self.mean(self.search.root),
            count=len(self.values(winner)),
            examples=examples,
            minimize=self.metric.minimize,
        )
        self.search.settle(winner, measurement, solved=self.metric.reaches_target(value))


class Repeats(Meter):
    """With no examples, the start and the finalists are measured again, alone and in turns."""

    @property
    def _start(self) -> list[Candidate]:
        return [] if self.search.root.state is None else [self.search.root]

    async def begin(self) -> None:
        """Measure the start. Under a limit, do so twice, to learn how much the end will need."""
        await self.measure(probes := [Probe(node) for node in self._start])
        if probes and (reading := probes[0].reading) and reading.lost:
            raise failed_on_the_start(reading.feedback)
        most = self._limits.evaluations
        if any(self._spent.values()) if most is None else most >= 4:
            await self._take_turn(self._start)
            self.reserve(1 if self._repeat(self._start) else _MOST_REPEATS, 0.5)

    async def confirm(self) -> None:
        """Keep the best candidate if its values repeat, or if its gain is clear of the noise."""
        self.search.reserve(Budget())
        metric, nodes = self.metric, [node for node in self.search.nodes if node.metric is not None]
        if not nodes:
            return None
        others = [node for node in nodes if node not in self._start]
        pair = [*self._start, metric.best(others)] if others else self._start
        best = metric.best(pair)
        if not await self._take_turn([node for node in pair if not self.fresh[node]]):
            if self._repeat(node for node in pair if self.fresh[node]):
                return self.settle(best, NO_GAIN if best in self._start else None, UNCHECKED)
        elif self._repeat(pair):
            lead = metric.merit(best) - metric.merit(pair[0])
            return self.settle(best, Estimate(lead, lead, lead) if self._start else None)
        others.sort(key=metric.merit, reverse=True)
        return await self._duel(self._start + await self._finalist(others, pair))

    async def _take_turn(self, nodes: Sequence[Candidate]) -> bool:
        """Measure each node alone. Every other turn goes backwards, which cancels a drift."""
        for node in nodes[:: -1 if nodes and len(self.fresh[nodes[-1]]) % 2 else 1]:
            if not await self.take([node], [None]):
                return False
        return True

    def _repeat(self, nodes: Iterable[Candidate]) -> bool:
        return all(self.values(node) == [node.metric] for node in nodes)

    def _fresh_merit(self, node: Candidate) -> float:
        has_failed = any(each.value is None and not each.lost for each in self.fresh[node])
        mean = self.mean(node)
        return -math.inf if has_failed or mean is None else self.metric.signed(mean)

    async def _finalist(self, nodes: list[Candidate], pair: list[Candidate]) -> list[Candidate]:
        """Halve the best of `nodes` until at most one is left, by fresh values alone."""
        if is_stale := self.differs:
            # Values that agree with each other, but not with the stored ones, are another metric's.
            await self._take_turn(pair)
            is_stale = all(len(set(self.values(node))) <= 1 for node in pair)
        left = self.search.left.evaluations
        room = math.inf if left is None else left
        if is_stale:
            self.search.note(CHANGED)
            nodes = nodes[: int(max(1, min(len(nodes), room - 2 * _LOOKS[0])))]
            await self._take_turn([node for node in nodes if not self.fresh[node]])
            return sorted(nodes, key=self._fresh_merit, reverse=True)[:1]
        nodes = nodes[: int(max(1, min(_FINALISTS, room / 8)))]
        while len(nodes) > 1:
            await self._take_turn(nodes)
            await self._take_turn(nodes)
            nodes = sorted(nodes, key=self._fresh_merit, reverse=True)[: len(nodes) // 2]
        return nodes

    async def _duel(self, nodes: list[Candidate]) -> None:
        """Take turns until the gain is clear or absent. Those that chose it do not count."""
        earlier, self.fresh = self.fresh, defaultdict(list)
        start, finalist, gain = nodes[0], nodes[-1], NO_GAIN
        for turns in _LOOKS:
            has_room = True
            while has_room and len(self.fresh[start]) < turns:
                has_room = await self._take_turn(nodes)
            pairs = self.against_start(finalist)
            if start is finalist or len(pairs.ours) < 2 or pairs.failures > 0:
                break
            gain = mean_interval(pairs.differences, _LEVEL)
            is_absent = gain.high <= 0 or (gain.value <= 0 and turns > _LOOKS[0])
            if gain.low > 0 or is_absent or not has_room:
                break
        if not all(self.fresh[node] for node in nodes):  # the budget has ended
            self.fresh = earlier
            pairs = self.against_start(finalist)
        if not self._start:
            self.settle(finalist, None)
        elif gain.low > 0 and pairs.failures <= 0:
            self.settle(finalist, gain)
        elif gain is NO_GAIN and pairs.is_ahead(is_smaller=False):
            self.settle(finalist, None, UNCHECKED)
        else:
            self.settle(start, NO_GAIN, KEPT)
