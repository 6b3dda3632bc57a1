"""Racing on examples: a candidate gets more of them only while it could still be the best."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from random import Random
from statistics import fmean
from typing import Any

from tot.base.stats import Estimate, difference, mean_interval
from tot.core.budget import Budget
from tot.engine.search import Halt, Search
from tot.optimize.meter import CHANGED, KEPT, NO_GAIN, UNCHECKED, Candidate, Meter, Pairs
from tot.optimize.metric import Case, Metric, Probe, Reading, failed_on_the_start

FIRST_EXAMPLES = 4
_SHORTEST = 16
_SPOT_CHECKS = 8
_LENGTH_SHARE = 0.1  # the race is as long as this share of all evaluations so far
_OPTIMISM, _MORE_OPTIMISM, _MOST_OPTIMISM = 0.6, 0.2, 2.0  # in standard errors
_CLEAR_LEAD = 2.0
_RIVALS_AT_ONCE = 4
_NEWCOMERS_SHARE = 0.125  # however many rivals there are, newcomers get this share of evaluations
_PRIOR_PAIRS = 2
_HOLDOUT_SHARE = 0.25
_HELD_OUT_AT_ONCE = 16


class _Duel(Pairs):
    """A candidate's `lead` over the leader, whose mean is `usual`, on their `shared` examples.

    The leader is a control variate: its values tell how hard these few examples are, as far as
    the two candidates go together. `squares` is the sum of the squared errors that remain.
    """

    def __init__(self, shared: list[tuple[Reading, Reading]], metric: Metric, usual: float) -> None:
        super().__init__(shared, metric)
        self.shared = len(shared)
        self.lead = self.squares = 0.0
        if not self.ours:
            return
        mean, theirs = fmean(self.ours), fmean(self.theirs)
        points = [(x - theirs, y - mean) for x, y in zip(self.theirs, self.ours, strict=True)]
        spread = sum(x * x for x, _ in points)
        slope = min(1.0, max(0.5, sum(x * y for x, y in points) / spread if spread else 0.0))
        self.squares = sum((y - slope * x) * (y - slope * x) for x, y in points)
        self.lead = mean - slope * (theirs - usual) - usual

    def standard_error(self, usual_variance: float) -> float:
        """A few examples may agree by chance, so the other candidates' variance counts too."""
        count = len(self.ours)
        variance = (self.squares + _PRIOR_PAIRS * usual_variance) / (count - 1 + _PRIOR_PAIRS)
        return math.sqrt(variance / count)


class Race(Meter):
    """Compares each candidate with the leader, on examples in one order for all.

    The distance grows with what has been spent, so there is a sound leader whenever the budget
    ends, and a larger budget goes on from where a smaller one stopped.

    Attributes:
        cases: The examples to choose on.
        held_out: The others.
        spot_checks: With none held out, those on which to look whether stored values still hold.
        leaders: Each candidate that has led, the present leader first.
        length: How many examples it takes to overtake the leader.
    """

    def __init__(self, search: Search[Any], metric: Metric) -> None:
        super().__init__(search, metric)
        cases = Random(f"examples {search.seed}").sample(metric.cases, len(metric.cases))
        self.cases, self.held_out = cases[metric.held_out :], cases[: metric.held_out]
        is_unchecked = metric.run_id and not self.held_out
        self.spot_checks = self.cases[:_SPOT_CHECKS] if is_unchecked else []
        self.leaders: list[Candidate] = []
        self.length = min(_SHORTEST, len(self.cases))
        self._optimism = _OPTIMISM
        self._places = {case.key: place for place, case in enumerate(self.cases)}
        self._readings: dict[Candidate, dict[int, Reading]] = {}
        self._duels: dict[Candidate, _Duel] = {}

    async def begin(self) -> None:
        """Measure the start, if there is one."""
        self._reserve()
        if (root := self.search.root).state is not None:
            await self.admit([root])
            if not self.leaders:
                raise failed_on_the_start(self._readings[root][0].feedback)

    async def admit(self, newcomers: Sequence[Candidate]) -> None:
        """Race until it is time for more newcomers. With none, the others get more chances."""
        if not newcomers:
            self._lengthen(1.25)
            self._optimism = min(self._optimism + _MORE_OPTIMISM, _MOST_OPTIMISM)
        self._readings |= {node: {} for node in newcomers}
        await self._advance(newcomers)
        while await self._advance_leader() or (
            FIRST_EXAMPLES * len(self._readings) >= _NEWCOMERS_SHARE * self.calls
            and await self._advance(self._rivals())
        ):
            pass

    async def run_ahead(self, count: int) -> bool:
        """Give the leader up to `count` more examples, and tell whether it got any."""
        readings = self._readings[leader := self.leaders[0]]
        new = (place for place in self._order(leader) if place not in readings)
        places = list(islice(new, max(0, count)))
        await self._measure((leader, place) for place in places)
        return bool(places)

    async def confirm(self) -> None:
        """End the race, and keep the leader if it beats the start on the held-out examples."""
        with suppress(Halt):
            await self._finish()
        self.search.reserve(Budget())
        if not self.leaders:
            return
        winner, start, size = self.leaders[0], self.search.root, self.metric.size
        nodes = [winner] if start.state is None or start is winner else [start, winner]
        await self.take([winner], self.spot_checks)
        if self.differs:  # its stored value may be another metric's
            await self.take([winner], self.cases[len(self.spot_checks) :])
        else:
            self.fresh.clear()  # those examples chose the winner
        for first in range(0, len(self.held_out), _HELD_OUT_AT_ONCE):
            if not await self.take(nodes, self.held_out[first : first + _HELD_OUT_AT_ONCE]):
                break
        if self.differs:
            self.search.note(CHANGED)
        gain, note, pairs = None, "", self.against_start(winner)
        if self.held_out and start.state is not None:
            if start is not winner and len(pairs.ours) < 2 and pairs.failures <= 0:
                note = UNCHECKED
            elif pairs.is_ahead(is_smaller=size(winner.state) < size(start.state)):
                gain = _paired_gain(pairs)
            else:
                winner, gain, note = start, NO_GAIN, KEPT
        self._prune_losers()
        self.settle(winner, gain, note, len(self.cases))

    async def _finish(self) -> None:
        """With no more newcomers to come, go the whole distance, while any rival remains."""
        nodes = self.search.nodes[1:]
        if waiting := [node for node in nodes if node not in self._readings]:  # each is paid for
            await self.admit(waiting)
        while self.leaders:
            while await self._advance_leader() or await self._advance(self._rivals()):
                pass
            if self.length == len(self.cases):
                return
            self._lengthen(2)
            if self.held_out and not self._rivals():
                return

    @property
    def is_won(self) -> bool:
        """Whether the leader has reached the target on all the examples."""
        return self.length == len(self.cases) and self._is_on_target()

    def worst(self, node: Candidate) -> list[tuple[Case, Reading]]:
        """Return what a candidate has been measured on: the worst first, and then in order."""

        def badness(place: int) -> tuple[float, int]:
            value = readings[place].value
            return -math.inf if value is None else self.metric.signed(value), place

        readings = self._readings.get(node, {})
        places = sorted((place for place in readings if not readings[place].lost), key=badness)
        return [(self.cases[place], readings[place]) for place in places]

    def _prune_losers(self) -> None:
        """Record how each of the others stood against the leader."""
        for node in self._readings:
            if node not in (self.leaders[0], self.search.root) and (duel := self._duel(node)).ours:
                ours, theirs = (self.metric.signed(fmean(x)) for x in (duel.ours, duel.theirs))
                why = f"It had {ours:.4g} against {theirs:.4g}, on {len(duel.ours)} examples."
                if duel.failures > 0:
                    why = f"It failed on more of the same {len(duel.ours)} examples."
                self.search.prune([node], rival=self.leaders[0], why=why)

    def _is_on_target(self) -> bool:
        value = self.leaders[0].metric if self.leaders else None
        return value is not None and self.metric.reaches_target(value)

    def _lengthen(self, factor: float) -> None:
        self.length = min(len(self.cases), math.ceil(self.length * factor))

    async def _advance_leader(self) -> bool:
        if not self.leaders:
            return False
        readings = self._readings[self.leaders[0]]
        is_due = _LENGTH_SHARE * self.calls >= 1.25 * self.length
        if is_due or (len(readings) >= self.length and self._is_on_target()):
            self._lengthen(1.25)
        return await self.run_ahead(self.length - len(readings))

    def _rivals(self) -> list[Candidate]:
        """Return those who may still be better than the leader, the likeliest first."""
        hopes = {}
        others = [node for node in self._readings if self.leaders and node is not self.leaders[0]]
        variance = self._usual_variance(others)
        for node in others:
            duel = self._duel(node)
            if duel.ours and duel.failures <= 0 and duel.shared < self._distance(node):
                hope = duel.lead + self._optimism * duel.standard_error(variance)
                if hope > 0 or self._is_ahead(node):
                    hopes[node] = hope
        return sorted(hopes, key=hopes.__getitem__, reverse=True)[:_RIVALS_AT_ONCE]

    async def _advance(self, nodes: Sequence[Candidate]) -> bool:
        """Give each of `nodes` its next examples, and the leader the same. One may overtake it."""
        wanted: list[tuple[Candidate, int]] = []
        for node in nodes:
            both = [*self.leaders[:1], node]
            had = self._duel(node).shared if self.leaders else 0
            count = min(max(FIRST_EXAMPLES, had // 2), self._distance(node) - had)
            known = self._readings[both[0]].keys() & self._readings[node].keys()
            new = (place for place in self._order(*both) if place not in known)
            wanted += [(each, place) for place in islice(new, count) for each in both]
        try:
            await self._measure(wanted)
        finally:
            for node in nodes:
                if self._overtakes(node):
                    self.leaders = [node, *(each for each in self.leaders if each is not node)]
                    self._duels.clear()
                    self.search.settle(node)
        return bool(nodes)

    def _overtakes(self, node: Candidate) -> bool:
        if not self.leaders:
            return node.metric is not None
        if not self._is_ahead(node):
            return False
        duel = self._duel(node)
        if duel.shared >= self._distance(node):
            return 2 * len(duel.ours) >= duel.shared  # the others were lost
        error = duel.standard_error(self._usual_variance(self._duels))
        return len(duel.ours) >= 2 * FIRST_EXAMPLES and duel.lead > _CLEAR_LEAD * error

    def _is_ahead(self, node: Candidate) -> bool:
        duel, size = self._duel(node), self.metric.size
        is_tied = not math.fsum(duel.differences)  # only then is the size worth working out
        return duel.is_ahead(is_smaller=is_tied and size(node.state) < size(self.leaders[0].state))

    async def _measure(self, wanted: Iterable[tuple[Candidate, int]]) -> None:
        probes = {
            (node, place): Probe(node, self.cases[place])
            # One candidate after another, so that a server can reuse each prompt's beginning.
            for node, place in sorted(wanted, key=lambda each: each[0].id)
            if place not in self._readings[node]
        }
        try:
            await self.measure(list(probes.values()))
        finally:
            for (node, place), probe in probes.items():
                if probe.reading is not None:
                    self._readings[node][place] = probe.reading
                    self._duels.pop(node, None)
                    if node in self.leaders[:1]:
                        self._duels.clear()
        self._reserve()

    def _reserve(self) -> None:
        self.reserve(2 * len(self.held_out) + len(self.spot_checks), _HOLDOUT_SHARE)

    def _seen(self, *nodes: Candidate) -> set[int]:
        return {self._places[key] for node in nodes for key in self.metric.seen(node.state)}

    def _distance(self, node: Candidate) -> int:
        return min(self.length, len(self.cases) - len(self._seen(node, *self.leaders[:1])))

    def _order(self, *nodes: Candidate) -> Iterator[int]:
        """Begin after the last example that any of `nodes` was made from.

        Mistakes are what candidates are made from, so the examples between them favour the parent.
        """
        seen = self._seen(*nodes)
        first = max(seen, default=-1) + 1
        places = chain(range(first, len(self.cases)), range(first))
        return (place for place in places if place not in seen)

    def _duel(self, node: Candidate) -> _Duel:
        if node not in self._duels:
            own, leaders = self._readings[node], self._readings[self.leaders[0]]
            shared = [(own[place], leaders[place]) for place in own if place in leaders]
            self._duels[node] = _Duel(shared, self.metric, self.metric.merit(self.leaders[0]))
        return self._duels[node]

    def _usual_variance(self, nodes: Iterable[Candidate]) -> float:
        duels = [duel for node in nodes if (duel := self._duel(node)).ours]
        freedom = sum(len(duel.ours) - 1 for duel in duels)
        return sum(duel.squares for duel in duels) / max(1, freedom)


def _paired_gain(pairs: Pairs) -> Estimate:
    """Student's interval is too narrow for a few rights and wrongs, so those get Newcombe's."""
    values, count = {*pairs.ours, *pairs.theirs}, len(pairs.ours)
    if not (values <= {0, 1} or values <= {-1, 0}):
        return mean_interval(pairs.differences)
    ours, theirs = ([x - min(0, *values) for x in side] for side in (pairs.ours, pairs.theirs))
    return difference(ours, theirs, (count, count))
