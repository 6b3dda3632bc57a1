"""What a search reports as it goes.

Events about the tree come in the same order on every run, and a Result keeps them.
Events about calls come as the calls happen, and only through `stream`.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

from tot.core.calls import Call
from tot.core.tree import DropReason, Node

__all__ = [
    "Added",
    "CallFinished",
    "CallStarted",
    "Dropped",
    "Event",
    "Expanded",
    "Merged",
    "Noted",
    "Restored",
    "Scored",
    "TreeEvent",
]


@dataclass(frozen=True, slots=True)
class Expanded:
    """The generator ran on a node. Its new children follow."""

    node: Node[Any]


@dataclass(frozen=True, slots=True)
class Added:
    """A thought reached a new state."""

    node: Node[Any]


@dataclass(frozen=True, slots=True)
class Merged:
    """A thought from `parent` reached a state that the tree already has."""

    node: Node[Any]
    parent: Node[Any]


@dataclass(frozen=True, slots=True)
class Scored:
    """The evaluator ran on a node."""

    node: Node[Any]
    score: float | None


@dataclass(frozen=True, slots=True)
class Dropped:
    """The search gave a node up."""

    node: Node[Any]
    reason: DropReason


@dataclass(frozen=True, slots=True)
class Restored:
    """The search returned to a node that it had dropped."""

    node: Node[Any]


@dataclass(frozen=True, slots=True)
class CallStarted:
    """A call was counted against the budget and handed to the model."""

    call: Call


@dataclass(frozen=True, slots=True)
class CallFinished:
    """A call was answered, from the cache or the model, or it failed or was cancelled."""

    call: Call


@dataclass(frozen=True, slots=True)
class Noted:
    """The task, the model or the search has something to tell the user."""

    text: str


TreeEvent: TypeAlias = Expanded | Added | Merged | Scored | Dropped | Restored
Event: TypeAlias = TreeEvent | CallStarted | CallFinished | Noted
