"""The end of a search: the start and the winner are measured on what did not choose them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean

from tot.base.stats import Estimate, difference, mean_interval
from tot.core.measurement import Measurement
from tot.engine.search import Halt
from tot.optimize.examples import Case
from tot.optimize.meter import Meter, Pairs
from tot.optimize.metric import Probe, Reading, failed_on_the_start
from tot.optimize.race import Candidate, Race

_NO_GAIN = Estimate(0.0, 0.0, 0.0)
_HELD_OUT_AT_ONCE = 16
_FINALISTS = 8
_LOOKS = (4, 8, 16, 32)  # after so many turns we ask whether the gain is clear
_LEVEL = 1 - 0.05 / len(_LOOKS)  # so that the interval holds at whichever look we stop
_MOST_REPEATS = 4 * _FINALISTS + 2 * _LOOKS[-1]

_KEPT = "There was no measurable gain, so the start is kept."
_UNCHECKED = "Too few fresh measurements could be made to tell the gain."
_CHANGED = (
    "The metric gives other values than those stored under this run_id. "
    "If it has changed, search again under a new run_id."
)


class _Fresh:
    """Fresh readings of some candidates, by candidate and in the order of their taking."""

    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.readings = defaultdict[Candidate, list[Reading]](list)
        self.differs = False

    async def take(
        self, nodes: Sequence[Candidate], cases: Sequence[Case | None] = (None,)
    ) -> bool:
        """Measure each node on each case. Tell whether the budget covered all of that."""
        left = self.meter.search.left.evaluations
        covered = cases if left is None else cases[: int(left) // len(nodes)]
        probes = {node: [Probe(node, case, fresh=True) for case in covered] for node in nodes}
        with suppress(Halt):
            await self.meter.measure([probe for own in probes.values() for probe in own])
        done = [row for row in zip(*probes.values(), strict=True) if all(p.reading for p in row)]
        for probe in (probe for row in done for probe in row):
            assert probe.reading is not None
            self.readings[probe.node].append(probe.reading)
            self.differs |= probe.differs
        return len(done) == len(cases)

    async def take_turn(self, nodes: Sequence[Candidate]) -> bool:
        """Measure each node alone. Every other turn goes backwards, which cancels a drift."""
        for node in nodes[:: -1 if nodes and len(self.readings[nodes[-1]]) % 2 else 1]:
            if not await self.take([node]):
                return False
        return True

    def values(self, node: Candidate) -> list[float]:
        return [each.value for each in self.readings[node] if each.value is not None]

    def pairs(self, ours: Candidate, theirs: Candidate) -> Pairs:
        readings = zip(self.readings[ours], self.readings[theirs], strict=False)
        return Pairs.of(readings, self.meter.metric)

    def settle(self, winner: Candidate, gain: Estimate | None, examples: int = 0) -> None:
        """Make `winner` the answer, at its fresh value if it has one."""
        search, metric = self.meter.search, self.meter.metric
        value, start = _mean(self.values(winner)), _mean(self.values(search.root))
        value = winner.metric if value is None else value
        assert value is not None
        measurement = Measurement(
            value=value,
            gain=gain,
            start=start,
            count=len(self.values(winner)),
            examples=examples,
            minimize=metric.minimize,
        )
        search.settle(winner, measurement, solved=metric.reaches_target(value))


async def confirm_on_held_out(race: Race) -> None:
    """Keep the leader if it beats the start on the held-out examples."""
    if not race.leaders:
        return
    fresh, search, size = _Fresh(race.meter), race.meter.search, race.meter.metric.size
    winner, start = race.leaders[0], search.root
    nodes = [winner] if start.state is None or start is winner else [start, winner]
    for first in range(0, len(race.held_out), _HELD_OUT_AT_ONCE):
        if not await fresh.take(nodes, race.held_out[first : first + _HELD_OUT_AT_ONCE]):
            break
    await (spot := _Fresh(race.meter)).take([winner], race.spot_checks)
    if fresh.differs or spot.differs:
        search.note(_CHANGED)
    gain = None
    if race.held_out and start.state is not None:
        pairs = fresh.pairs(winner, start)
        if start is not winner and len(pairs.ours) < 2 and pairs.failures <= 0:
            search.note(_UNCHECKED)
        elif start is winner or not pairs.is_ahead(
            is_smaller=size(winner.state) < size(start.state)
        ):
            winner, gain = start, _NO_GAIN
            search.note(_KEPT)
        else:
            gain = _paired_gain(pairs)
    race.prune(but=winner)
    fresh.settle(winner, gain, len(race.cases))


def _paired_gain(pairs: Pairs) -> Estimate:
    """Student's interval is too narrow for a few rights and wrongs, so those get Newcombe's."""
    values, count = {*pairs.ours, *pairs.theirs}, len(pairs.ours)
    if not (values <= {0, 1} or values <= {-1, 0}):
        return mean_interval(pairs.differences)
    ours, theirs = ([value - min(0, *values) for value in side] for side in pairs[:2])
    return difference(ours, theirs, (count, count))


class Repeats:
    """With no examples, the start and the finalists are measured again, alone and in turns."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._search = meter.search
        self._start = [meter.search.root] if meter.search.root.state is not None else []
        self._fresh = _Fresh(meter)

    async def begin(self) -> None:
        """Measure the start. Under a limit, do so twice, to learn how much the end will need."""
        meter, left = self._meter, self._search.left.evaluations
        await meter.measure(probes := [Probe(node) for node in self._start])
        if probes and (reading := probes[0].reading) and reading.lost:
            raise failed_on_the_start(reading.feedback)
        if meter.is_limited and (left is None or left >= 4):
            await self._fresh.take_turn(self._start)
            meter.reserve(1 if self._repeat(self._start) else _MOST_REPEATS, 0.5)

    async def confirm(self) -> None:
        """Keep the best candidate if its values repeat, or if its gain is clear of the noise."""
        metric, fresh = self._meter.metric, self._fresh
        nodes = [node for node in self._search.nodes if node.metric is not None]
        if not nodes:
            return None
        others = [node for node in nodes if node not in self._start]
        pair = [*self._start, *([metric.best(others)] if others else [])]
        best = metric.best(pair)
        if not await fresh.take_turn([node for node in pair if not fresh.readings[node]]):
            if all(self._repeat([node]) for node in pair if fresh.readings[node]):
                self._search.note(_UNCHECKED)
                return fresh.settle(best, _NO_GAIN if best in self._start else None)
        elif self._repeat(pair):
            lead = metric.merit(best) - metric.merit(pair[0])
            return fresh.settle(best, Estimate(lead, lead, lead) if self._start else None)
        others.sort(key=metric.merit, reverse=True)
        finalist = await self._best_of(others, is_stale=await self._is_stale(pair))
        return await self._duel(finalist)

    def _repeat(self, nodes: Sequence[Candidate]) -> bool:
        return all(self._fresh.values(node) == [node.metric] for node in nodes)

    async def _is_stale(self, pair: Sequence[Candidate]) -> bool:
        """Values that agree with each other but not with the stored ones are another metric's."""
        if not self._fresh.differs:
            return False
        await self._fresh.take_turn(pair)
        if is_stale := all(len(set(self._fresh.values(node))) <= 1 for node in pair):
            self._search.note(_CHANGED)
        return is_stale

    async def _best_of(self, nodes: list[Candidate], *, is_stale: bool) -> Candidate | None:
        """Halve the finalists until one is left, by fresh values alone."""

        def fresh_merit(node: Candidate) -> float:
            readings = self._fresh.readings[node]
            if not readings or any(each.value is None and not each.lost for each in readings):
                return -math.inf
            mean = _mean(self._fresh.values(node))
            return -math.inf if mean is None else self._meter.metric.signed(mean)

        left = self._search.left.evaluations
        room = math.inf if left is None else left
        if is_stale:
            nodes = nodes[: int(max(1, min(len(nodes), room - 2 * _LOOKS[0])))]
            await self._fresh.take_turn([node for node in nodes if not self._fresh.readings[node]])
            return max(nodes, key=fresh_merit, default=None)
        nodes = nodes[: int(max(1, min(_FINALISTS, room / 8)))]
        while len(nodes) > 1:
            await self._fresh.take_turn(nodes)
            await self._fresh.take_turn(nodes)
            nodes = sorted(nodes, key=fresh_merit, reverse=True)[: len(nodes) // 2]
        return nodes[0] if nodes else None

    async def _duel(self, finalist: Candidate | None) -> None:
        """Take turns until the gain is clear or absent. Those that chose it do not count."""
        fresh, nodes = _Fresh(self._meter), [*self._start, *filter(None, [finalist])]
        start, finalist, gain = nodes[0], nodes[-1], _NO_GAIN
        for turns in _LOOKS:
            has_room = True
            while has_room and len(fresh.readings[start]) < turns:
                has_room = await fresh.take_turn(nodes)
            pairs = fresh.pairs(finalist, start)
            if start is finalist or len(pairs.ours) < 2 or pairs.failures > 0:
                break
            gain = mean_interval(pairs.differences, _LEVEL)
            is_absent = gain.high <= 0 or (gain.value <= 0 and turns > _LOOKS[0])
            if gain.low > 0 or is_absent or not has_room:
                break
        if not all(map(fresh.readings.get, nodes)):  # the budget has ended
            fresh, pairs = self._fresh, self._fresh.pairs(finalist, start)
        if not self._start:
            fresh.settle(finalist, None)
        elif gain.low > 0 and pairs.failures <= 0:
            fresh.settle(finalist, gain)
        elif gain is _NO_GAIN and start is not finalist and pairs.is_ahead(is_smaller=False):
            self._search.note(_UNCHECKED)
            fresh.settle(finalist, None)
        else:
            self._search.note(_KEPT)
            fresh.settle(start, _NO_GAIN)


def _mean(values: Sequence[float]) -> float | None:
    """Return the mean; of equal values, exactly that value."""
    if len(set(values)) > 1:
        return fmean(values)
    return values[0] if values else None
