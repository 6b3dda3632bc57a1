"""A running account of a search, kept from its events without ever walking the tree."""

import heapq
import time
from collections.abc import Iterable
from typing import Any

from tot import events
from tot.core.budget import Budget
from tot.core.tree import Node, rank
from tot.core.usage import Usage

_Entry = tuple[bool, int, tuple[float, bool, float, int]]


class Progress:
    """Counts, spend and the frontier: the nodes that are neither expanded nor dropped."""

    def __init__(self, root: Node[Any], budget: Budget) -> None:
        self.root = root
        self.budget = budget
        self.last_expanded = root
        self.best: Node[Any] | None = None  # of the nodes that have a metric
        self.nodes = 1
        self.dropped = 0
        self.merged = 0
        self.in_flight = 0
        self.cached = 0
        self.failed = 0
        self.usage = Usage()
        self.billed = Usage()
        self.note = ""
        self._open = {root.id: root}
        self._queue = [_entry(root)]
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        """How long the search has been watched."""
        return time.monotonic() - self._started

    @property
    def open(self) -> int:
        """The size of the frontier."""
        return len(self._open)

    def record(self, event: events.Event) -> None:
        """Take one event in."""
        match event:
            case events.Added(node):
                self.nodes += 1
                self._enqueue(node)
            case events.Scored(node):
                if node.metric is not None and (not self.best or node.merit > self.best.merit):
                    self.best = node
                if node.id in self._open:
                    self._enqueue(node)
            case events.Dropped(node):
                self.dropped += 1
                self._open.pop(node.id, None)
            case events.Expanded(node):
                self.last_expanded = node
                self._open.pop(node.id, None)
            case events.Restored(node):
                self.dropped -= 1
                if not node.expansions:
                    self._enqueue(node)
            case events.Merged():
                self.merged += 1
            case events.CallStarted():
                self.in_flight += 1
            case events.CallFinished(call):
                self.in_flight -= 1
                self.cached += call.cached
                self.failed += call.error is not None
                self.usage += call.usage
                self.billed += call.billed
            case events.Noted(text):
                self.note = text

    def frontier(self, count: int) -> list[Node[Any]]:
        """Return the most promising open nodes, best first."""
        found: dict[int, Node[Any]] = {}
        while self._queue and len(found) < count:
            entry = heapq.heappop(self._queue)
            node = self._open.get(entry[2][3])
            if node is not None and entry == _entry(node):
                found[node.id] = node
        self._requeue(found.values())
        return list(found.values())

    def _enqueue(self, node: Node[Any]) -> None:
        self._open[node.id] = node
        heapq.heappush(self._queue, _entry(node))
        # Outdated entries stay in the queue; sweep them before one frame has to skip them all.
        if len(self._queue) > 2 * len(self._open) + 1000:
            self._queue.clear()
            self._requeue(self._open.values())

    def _requeue(self, nodes: Iterable[Node[Any]]) -> None:
        for node in nodes:
            heapq.heappush(self._queue, _entry(node))


def _entry(node: Node[Any]) -> _Entry:
    """Order nodes: non-zero scores first, then the deepest, then the best."""
    return node.score == 0, -node.depth, rank(node)
