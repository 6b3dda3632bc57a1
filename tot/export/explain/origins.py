"""Which reply each node was made from, and what had been spent by then.

A record ties a call to the node that it expanded, and not to the children that came of it.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from tot import events
from tot.core.calls import Call
from tot.core.tree import Node
from tot.engine.record import SearchRecord
from tot.export.explain.changes import CANDIDATE_KINDS

Origin: TypeAlias = tuple[int, int | None]
"""The number of a call, and the place of a reply in it if that is known."""


def find_origins(result: SearchRecord) -> dict[Node[Any], Origin]:
    """Trace the nodes that are a whole reply, or that an expansion of just one call gave."""
    calls = _calls_by_node(result, "generate")
    origins: dict[Node[Any], Origin] = {}
    for node, turn in _turns(result):
        # Only a candidate is sure to come of one call; other generators may make two, then none.
        own, is_candidate = calls[node.parent], node.thought.kind in CANDIDATE_KINDS
        if node.parent and is_candidate and len(own) == node.parent.expansions > turn >= 0:
            origins[node] = own[turn], None
    for parent in result.nodes:
        replies = defaultdict[str, deque[Origin]](deque)
        for number in calls[parent]:
            for place, reply in enumerate(result.calls[number].completions):
                replies[reply.finished_text.strip()].append((number, place))
        for node in parent.children:
            if node.parent is parent and (same := replies.get(str(node.thought.text))):
                origins[node] = same.popleft()
    return origins


def spent_by_node(result: SearchRecord, cost: Callable[[Call], float]) -> dict[Node[Any], float]:
    """Return the running total of `cost` when each node was made, its own judging included."""

    def sum_of(numbers: list[int]) -> float:
        return sum(cost(call := result.calls[n]) / len(call.nodes) for n in numbers)

    writing, judging = (_calls_by_node(result, purpose) for purpose in ("generate", "evaluate"))
    # A node's calls are its expansions' in turn, as evenly as they divide.
    done = Counter[Node[Any]]()
    total = sum_of(judging[result.nodes[0]])
    spent = {result.nodes[0]: total}
    for event in result.events:
        node = event.node
        if isinstance(event, events.Expanded):
            own, turns = writing[node], max(node.expansions, 1)
            start, stop = (-(-len(own) * (done[node] + n) // turns) for n in (0, 1))
            total += sum_of(own[start:stop])
            done[node] += 1
        elif isinstance(event, events.Added):
            total += sum_of(judging[node])
            spent[node] = total
    return spent


def _calls_by_node(result: SearchRecord, purpose: str) -> dict[Node[Any] | None, list[int]]:
    calls = defaultdict[Node[Any] | None, list[int]](list)
    for number, call in enumerate(result.calls):
        for node_id in call.nodes if call.purpose == purpose else ():
            calls[result.nodes[node_id]].append(number)
    return calls


def _turns(result: SearchRecord) -> Iterator[tuple[Node[Any], int]]:
    """Yield each node with the number of its parent's expansion that gave it."""
    expansions = Counter[Node[Any] | None]()
    for event in result.events:
        if isinstance(event, events.Expanded):
            expansions[event.node] += 1
        elif isinstance(event, events.Added):
            yield event.node, expansions[event.node.parent] - 1
