"""Choosing the part of a tree that fits in a few rows."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from tot.core.tree import Node, rank

# Of a node with more children than this, only the newest compete for spare rows.
_SIBLINGS_WEIGHED = 64


class OutlineRow(NamedTuple):
    """One node in an outline, with the lines that lead to it and its count of children left out."""

    node: Node[Any]
    guide: str
    on_path: bool
    hidden: int


def outline(
    tip: Node[Any], frontier: Sequence[Node[Any]], rows: int, levels: int
) -> list[OutlineRow]:
    """Show the path to `tip`, then the frontier, then the path's rivals, as far as rows allow.

    Of a long path, only the last `levels` nodes show. The time taken depends on the rows alone.
    """
    path = [tip]
    while (parent := path[-1].parent) is not None and len(path) < min(rows, levels):
        path.append(parent)
    shown = set(path)
    for node in frontier[: rows // 3]:
        branch = _branch(node, shown, levels)
        if len(shown) + len(branch) <= rows:
            shown.update(branch)
    for turn in zip_longest(*(_best_children(node, rows) for node in path)):
        for rival in turn:
            if rival is not None and len(shown) < rows:
                shown.add(rival)

    children: dict[Node[Any] | None, list[Node[Any]]] = {}
    for node in sorted(shown, key=lambda node: (node not in path, rank(node))):
        children.setdefault(node.parent, []).append(node)

    def walk(node: Node[Any], guide: str, below: str) -> Iterator[OutlineRow]:
        own = children.get(node, [])
        yield OutlineRow(node, guide, node in path, len(node.children) - len(own))
        for child in own:
            fork, stem = ("└─", "  ") if child is own[-1] else ("├─", "│ ")
            yield from walk(child, below + fork, below + stem)

    return list(walk(path[-1], "", ""))


def _branch(node: Node[Any], shown: set[Node[Any]], levels: int) -> list[Node[Any]]:
    """Return the nodes that would join `node` to those shown; none if it is too far off."""
    branch: list[Node[Any]] = []
    while node not in shown:
        if node.parent is None or len(branch) == levels:
            return []
        branch.append(node)
        node = node.parent
    return branch


def _best_children(node: Node[Any], count: int) -> list[Node[Any]]:
    own = [child for child in node.children[-_SIBLINGS_WEIGHED:] if child.parent is node]
    return heapq.nsmallest(count, own, key=rank)
