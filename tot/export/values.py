"""How a search with a metric got better, in the user's own units; `assets/curve.js` plots it."""

import math
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

from tot import events
from tot.core.calls import Call
from tot.core.tree import Node
from tot.core.usage import format_dollars, plural
from tot.engine.record import SearchRecord
from tot.export.labels import (
    CANDIDATE_KINDS,
    Reason,
    describe_effort,
    describe_gain,
    describe_value,
    format_value,
)


class Metrics:
    """A run's measured nodes.

    Attributes:
        measured: The nodes that have a metric, in the order in which they were made.
        failed: The candidates on which the metric failed.
        sign: 1 if a higher value is better, and -1 if a lower one is.
    """

    def __init__(self, result: SearchRecord) -> None:
        self._result = result
        self._value = {
            node: node.metric
            for node in result.nodes
            if node.metric is not None and math.isfinite(node.metric)
        }
        self.measured = list(self._value)
        self.failed = [node for node in result.nodes[1:] if self.has_failed(node)]
        if result.measurement:
            self.sign = -1 if result.measurement.minimize else 1
        else:  # only the scores tell which way is better
            ranked = sorted(self.measured, key=lambda node: (node.merit, node is result.best))
            self.sign = -1 if ranked and self._value[ranked[-1]] < self._value[ranked[0]] else 1

    @cached_property
    def rises(self) -> dict[Node[Any], Node[Any] | None]:
        """Each node that was the best so far, with the one that it beat."""
        rises: dict[Node[Any], Node[Any] | None] = {}
        best = None
        for node in self._contenders():
            if best is None or self._standing(node) > self._standing(best):
                rises[node], best = best, node
        return rises

    def _contenders(self) -> list[Node[Any]]:
        """Leave out lucky values: from few examples, or above the answer's and not confirmed."""
        best, measurement = self._result.best, self._result.measurement
        if measurement is None or best not in self._value:
            return self.measured
        enough = min(best.evaluations - measurement.count, measurement.examples) / 2
        return [
            node
            for node in self.measured
            if node.parent is None
            or (node.evaluations >= enough and self._standing(node) <= self._standing(best))
        ]

    def label(self, node: Node[Any]) -> str | None:
        """Return a node's value as text; None if the metric did not run on it."""
        if node in self._value:
            return format_value(node.metric)
        return format_value(None) if self.has_failed(node) else None

    def explain_best(self) -> Reason:
        """Say why the best node is the answer."""
        best, root = self._result.best, self._result.nodes[0]
        count = sum(self.label(node) is not None for node in self._result.nodes)
        if count == 1:
            return Reason(f"It is the only candidate. Its value is {self.label(best)}.")
        among = f"It is the best of {count:,} candidates."
        if gain := describe_gain(self._result):
            return Reason(f"{gain}." if best is root else f"{among} {gain}.")
        return Reason(f"{among} Its value is {describe_value(best, root)}.")

    def explain(self, node: Node[Any]) -> Reason:
        """Compare a node with its parent, and with the best before it."""
        if node not in self._value:
            return Reason("The metric failed on it.")
        own, parent = self.label(node), node.parent
        if parent is None:
            return Reason(f"The search started from it, at a value of {own}.")
        if (measurement := self._result.measurement) and measurement.examples:
            # Means over different examples do not compare; the race gives its own reason.
            return Reason(f"Its mean is {own}, on {describe_effort(self._result, node)}.")
        text = f"Its value is {own}."
        if parent in self._value:
            new, old = self._standing(node), self._standing(parent)
            verdict = "better than" if new > old else "worse than" if new < old else "the same as"
            text = f"Its value is {own}, {verdict} its parent's {self.label(parent)}."
        if node not in self.rises:
            best = self._result.best
            if best not in self._value:
                return Reason(text)
            if self._standing(node) > self._standing(best):
                return Reason(f"{text} It was not confirmed as better than the answer.", best.id)
            return Reason(f"{text} The best has {self.label(best)}.", best.id)
        beaten = self.rises[node]
        if beaten is None or beaten is parent:
            return Reason(f"{text} It was the best so far.")
        return Reason(f"{text} It beat the best so far, {self.label(beaten)}.", beaten.id)

    def has_failed(self, node: Node[Any]) -> bool:
        """Tell whether the metric ran on a node and gave no value."""
        if node in self._value or node.score or not node.evaluations:
            return False
        if self.measured:
            return True
        # With no value at all, only the candidates and the lack of an answer tell of a metric.
        is_checked = node.verified is not None or node.dropped == "rejected"
        is_candidate = node.thought.kind in CANDIDATE_KINDS and not is_checked
        return is_candidate and node.score == 0 and self._result.answer is None

    def _standing(self, node: Node[Any]) -> tuple[float, float]:
        return 0.0 if self._result.measurement else node.merit, self.sign * self._value[node]


def curve_detail(result: SearchRecord, values: Metrics) -> dict[str, object] | None:
    """Describe each measured node as `[item, cost, value]`. With no price, cost is in tokens."""
    if not values.measured:
        return None
    dollars = result.usage.cost

    def cost(call: Call) -> float:
        return (call.usage.cost or 0.0) if dollars else call.usage.tokens

    def spell(amount: float) -> str:
        return format_dollars(amount) if dollars else plural(round(amount), "token")

    changes = {
        node: (node.metric or 0) - (beaten.metric or 0)
        for node, beaten in values.rises.items()
        if beaten
    }
    largest = max(changes, key=lambda node: values.sign * changes[node], default=None)
    spent, total = spent_by_node(result, cost), dollars or result.usage.tokens
    return {
        **_headline(result, values),
        "isLowerBetter": values.sign < 0,
        "total": total,
        "axis": ["$0" if dollars else "0", spell(total)],
        "points": [
            [node.id, round(spent.get(node, total), 9), float(node.metric or 0)]
            for node in values.measured
        ],
        "rises": [[node.id, spell(spent.get(node, total))] for node in values.rises],
        "changes": {node.id: f"{change:+,.8g}" for node, change in changes.items()},
        "largest": largest and largest.id,
    }


def _headline(result: SearchRecord, values: Metrics) -> dict[str, object]:
    """Give the answer's value and the start's, from the fresh measurements if there are any."""
    first, last = next(iter(values.rises)), next(reversed(values.rises))
    value, start, remark = last.metric, None if first is last else first.metric, None
    if measurement := result.measurement:
        value = measurement.value
        if measurement.count:
            first, start = result.nodes[0], measurement.start if result.best.parent else None
        if measurement.count and (measurement.examples or value != result.best.metric):
            remark = "That was measured after the search. The plot has the search's own values."
    where = " at the start" if first.parent is None else ""
    return {
        "value": format_value(value),
        "origin": None if start is None else f"from {format_value(start)}{where}",
        "remark": remark,
    }


def spent_by_node(result: SearchRecord, cost: Callable[[Call], float]) -> dict[Node[Any], float]:
    """Return the running total of `cost` when each node was made, its own judging included."""

    def costs(node: Node[Any], purpose: str) -> list[float]:
        return [cost(call) / len(call.nodes) for call in node.calls if call.purpose == purpose]

    writing = {node: costs(node, "generate") for node in result.nodes}
    done = Counter[Node[Any]]()
    total = sum(costs(result.nodes[0], "evaluate"))
    spent = {result.nodes[0]: total}
    for event in result.events:
        node = event.node
        if isinstance(event, events.Expanded):
            # A node's calls are its expansions' in turn, as evenly as they divide.
            own, turns = writing[node], max(node.expansions, 1)
            start, stop = (math.ceil(len(own) * (done[node] + n) / turns) for n in (0, 1))
            total += sum(own[start:stop])
            done[node] += 1
        elif isinstance(event, events.Added):
            spent[node] = total = total + sum(costs(node, "evaluate"))
    return spent
