"""Freeing a tree as soon as nobody can reach it.

A node and its children refer to each other. Left alone, only a full garbage collection would free
them, and that stops every thread for longer the more trees have piled up.
"""

import asyncio
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any

from tot.core.tree import Node

_children, _merged = attrgetter("children"), attrgetter("merged")
(_COUNT_IN_ONE_CONTAINER,) = map(sys.getrefcount, [object()])


class TreeOwner:
    """Stands for a search and its results. When the last is freed, it unlinks their nodes.

    A caller may keep a node without its result, and walk the tree from there. So if anything else
    refers to any part of the tree, it stays whole, and is left to the garbage collector.
    """

    def __init__(self, nodes: list[Node[Any]]) -> None:
        self._tree = [nodes]  # in a container, for `_other_references`

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing() and not _unlink(self._tree):
            # A function that is returning may not have let go of its variables yet.
            with suppress(RuntimeError):
                asyncio.get_running_loop().call_soon(_unlink, self._tree)


def _unlink(tree: list[list[Node[Any]]]) -> bool:
    """Take every node's children, unless someone could notice. Tell whether that was done."""
    if _other_references(tree):
        return False
    (nodes,) = tree
    merged = list(filter(None, map(_merged, nodes)))
    # Each node but the root names a parent, and so does each later way to a node.
    links = sum(map(len, map(_children, nodes))) + len(nodes) - 1 + sum(map(len, merged))
    if (
        _other_references(nodes) != links
        or _other_references(map(_children, nodes))
        or _other_references(merged) != len(merged)
        or _other_references(chain.from_iterable(merged))
    ):
        return False
    for node in nodes:
        node.children.clear()
    return True


def _other_references(objects: Iterable[object]) -> int:
    """Count the references to some objects, besides that of one container for each."""
    counts = list(map(sys.getrefcount, objects))
    return sum(counts) - len(counts) * _COUNT_IN_ONE_CONTAINER
