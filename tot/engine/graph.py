"""The tree as it grows. Every change to a node goes through here, and is an event."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Generic, TypeVar, overload

from tot.core.tree import DropReason, Node, Thought
from tot.engine.task import Score
from tot.events import Added, Dropped, Event, Expanded, Merged, Restored, Scored, TreeEvent

S = TypeVar("S")


class Graph(Generic[S]):
    """Nodes in their order of creation, with the log of what happened to them.

    Attributes:
        settled: How many nodes there were when the current step began.
        evaluations: How many scores have been recorded.
    """

    def __init__(self, root: S, title: str, emit: Callable[[Event], None] | None) -> None:
        self.nodes: list[Node[S]] = [Node(0, Thought(title, root))]
        self.settled = 1
        self.evaluations = 0
        self.events = History()
        self._emit = emit
        self._by_key: dict[Hashable, Node[S]] = {}
        self._scores: dict[int, list[float]] = {}
        self._metrics: dict[int, tuple[float, int]] = {}
        self._pruned: list[tuple[float, int, int]] = []

    def find(self, key: Hashable) -> Node[S] | None:
        """Return the node that has this key."""
        return self._by_key.get(key)

    def name(self, node: Node[S], key: Hashable) -> None:
        """Give a node the key under which `find` returns it."""
        self._by_key[key] = node

    def add(self, node: Node[S], key: Hashable | None) -> None:
        """Give a proposed node its id and its place."""
        assert node.parent is not None
        node.id = len(self.nodes)
        self.nodes.append(node)
        node.parent.children.append(node)
        if key is not None:
            self.name(node, key)
        self._log(Added, node)

    def merge(self, node: Node[S], parent: Node[S], thought: Thought[S]) -> None:
        """Record another way to a known node."""
        if node not in parent.children:
            parent.children.append(node)
        node.merged += ((parent, thought),)
        self._log(Merged, node, parent)

    def expanded(self, node: Node[S]) -> None:
        """Record that the generator ran on `node`."""
        node.expansions += 1
        self._log(Expanded, node)

    def score(self, node: Node[S], score: Score) -> None:
        """Record an evaluation. A node's score and metric are the means of those that gave one."""
        if score.value is not None and node.score is None:
            node.score = score.value
        elif score.value is not None and node.score is not None:
            scores = self._scores.setdefault(node.id, [node.score])
            scores.append(score.value)
            node.score = round(sum(scores) / len(scores), 12)  # equal means must tie
        if score.metric is not None:
            total, count = self._metrics.get(node.id, (0, 0))
            self._metrics[node.id] = total, count = total + score.metric, count + 1
            node.metric = total / count if count > 1 else total
        node.evaluations += 1
        self.evaluations += 1
        node.verdicts += score.verdicts
        self._log(Scored, node, node.score)
        if score.rejected:
            self.reject(node, " ".join(score.verdicts))

    def reject(self, node: Node[S], why: str) -> None:
        """Give a node up for good: it is no answer, and nothing is built on it."""
        if node.parent is None:  # the root is no answer then, but the search must start from it
            node.score = None
            return
        fallen = [node]
        for each in fallen:  # a strategy may have expanded it before it was judged
            each.final = False
            self.drop(each, "rejected", why=why)
            fallen += (child for child in each.children if child.parent is each)

    def drop(
        self, node: Node[S], reason: DropReason, rival: Node[S] | None = None, why: str = ""
    ) -> None:
        """Give a node up. The first reason stands, unless a later one is final."""
        if node.dropped is None or (reason in ("rejected", "closed") and not node.is_closed):
            node.dropped, node.rival, node.why = reason, rival, why
            if reason in ("outranked", "threshold"):
                heapq.heappush(self._pruned, (-node.merit, -node.depth, node.id))
            self._log(Dropped, node, reason)

    def restore(self, node: Node[S]) -> None:
        """Take a dropped node back, unless it was closed for good."""
        if node.dropped is not None and not node.is_closed:
            node.dropped, node.rival, node.why = None, None, ""
            self._log(Restored, node)

    def restore_best(self, count: int) -> list[Node[S]]:
        """Take back up to `count` of the best pruned nodes, all of one depth."""
        restored: list[Node[S]] = []
        while self._pruned and len(restored) < count:
            node = self.nodes[self._pruned[0][2]]
            if restored and node.depth != restored[0].depth:
                break
            heapq.heappop(self._pruned)
            if node.dropped in ("outranked", "threshold"):
                self.restore(node)
                restored.append(node)
        return restored

    def _log(self, kind: type[TreeEvent], node: Node[S], detail: object = ...) -> None:
        self.events.parts += kind, node, detail
        if self._emit is not None:
            self._emit(self.events[-1])


class History(Sequence[TreeEvent]):
    """A list of events that makes each one when it is read.

    As objects they would be half of what the garbage collector has to walk in a large tree.
    """

    def __init__(self, parts: Sequence[Any] = ()) -> None:
        self.parts = list(parts)  # `kind, node, detail` for each; `...` is no detail

    def copy(self) -> History:
        """Return the events so far."""
        return History(self.parts)

    def __len__(self) -> int:
        return len(self.parts) // 3

    @overload
    def __getitem__(self, index: int) -> TreeEvent: ...
    @overload
    def __getitem__(self, index: slice) -> list[TreeEvent]: ...
    def __getitem__(self, index: int | slice) -> TreeEvent | list[TreeEvent]:
        starts = range(0, len(self.parts), 3)[index]
        return self._event(starts) if isinstance(starts, int) else list(map(self._event, starts))

    def __iter__(self) -> Iterator[TreeEvent]:
        return map(self._event, range(0, len(self.parts), 3))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, History | list) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))

    def _event(self, start: int) -> TreeEvent:
        kind, node, detail = self.parts[start : start + 3]
        event: TreeEvent = kind(node) if detail is ... else kind(node, detail)
        return event
