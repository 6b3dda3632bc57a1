"""A running account of a search, kept from its events without ever walking the tree."""

import time
from bisect import bisect_left, insort
from typing import Any

from tot import events
from tot.core.budget import Budget
from tot.core.tree import Node, rank
from tot.core.usage import Usage


class Progress:
    """Counts, spend and the frontier: the nodes that are neither expanded nor dropped."""

    def __init__(self, root: Node[Any], budget: Budget) -> None:
        self.root = self.last_expanded = root
        self.budget = budget
        self.best: Node[Any] | None = None  # of the nodes that have a metric
        self.frontier: list[Node[Any]] = []  # the most promising first
        self.nodes, self.dropped, self.merged = 1, 0, 0
        self.in_flight = self.cached = self.failed = 0
        self.usage = self.billed = Usage()
        self.note = ""
        self._keys: dict[Node[Any], tuple[object, ...]] = {}
        self._started = time.monotonic()
        self._open(root)

    @property
    def seconds(self) -> float:
        """How long the search has been watched."""
        return time.monotonic() - self._started

    def record(self, event: events.Event) -> None:
        """Take one event in."""
        match event:
            case events.Added(node):
                self.nodes += 1
                self._open(node)
            case events.Scored(node):
                if node.metric is not None and (not self.best or node.merit > self.best.merit):
                    self.best = node
                if node in self._keys:
                    self._open(node)
            case events.Dropped(node):
                self.dropped += 1
                self._close(node)
            case events.Expanded(node):
                self.last_expanded = node
                self._close(node)
            case events.Restored(node):
                self.dropped -= 1
                if not node.expansions:
                    self._open(node)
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

    def _open(self, node: Node[Any]) -> None:
        """Give a node its place: non-zero scores first, then the deepest, then the best."""
        self._close(node)
        self._keys[node] = node.score == 0, -node.depth, rank(node)
        insort(self.frontier, node, key=self._keys.__getitem__)

    def _close(self, node: Node[Any]) -> None:
        if key := self._keys.get(node):
            del self.frontier[bisect_left(self.frontier, key, key=self._keys.__getitem__)]
            del self._keys[node]
