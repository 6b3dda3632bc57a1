"""What a search reports as it goes.

Events about the tree come in the same order on every run, and a Result keeps them.
Events about calls come as the calls happen, and only through `stream`.
"""

import json
import re
from dataclasses import asdict, dataclass, fields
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
class _Event:
    def to_json(self) -> str:
        """Return one line of JSON: the event's `type`, such as `"call_started"`, and its fields."""
        kind = re.sub("(?<=.)(?=[A-Z])", "_", type(self).__name__).lower()
        values = {field.name: _brief(getattr(self, field.name)) for field in fields(self)}
        return json.dumps({"type": kind, **values})


def _brief(value: object) -> object:
    """A node's state and a call's prompt stay out: they may be large, or no JSON."""
    if isinstance(value, Node):
        parent = value.parent and value.parent.id
        text = str(value.thought.text)
        return {"id": value.id, "parent": parent, "depth": value.depth, "text": text}
    if isinstance(value, Call):
        names = ("purpose", "model", "cached", "seconds", "error")
        return {name: getattr(value, name) for name in names} | {"usage": asdict(value.usage)}
    return value


@dataclass(frozen=True, slots=True)
class Expanded(_Event):
    """The generator ran on a node. Its new children follow."""

    node: Node[Any]


@dataclass(frozen=True, slots=True)
class Added(_Event):
    """A thought reached a new state."""

    node: Node[Any]


@dataclass(frozen=True, slots=True)
class Merged(_Event):
    """A thought from `parent` reached a state that the tree already has."""

    node: Node[Any]
    parent: Node[Any]


@dataclass(frozen=True, slots=True)
class Scored(_Event):
    """The evaluator ran on a node."""

    node: Node[Any]
    score: float | None


@dataclass(frozen=True, slots=True)
class Dropped(_Event):
    """The search gave a node up."""

    node: Node[Any]
    reason: DropReason


@dataclass(frozen=True, slots=True)
class Restored(_Event):
    """The search returned to a node that it had dropped."""

    node: Node[Any]


@dataclass(frozen=True, slots=True)
class CallStarted(_Event):
    """A call was counted against the budget and handed to the model."""

    call: Call


@dataclass(frozen=True, slots=True)
class CallFinished(_Event):
    """A call was answered, from the cache or the model, or it failed or was cancelled."""

    call: Call


@dataclass(frozen=True, slots=True)
class Noted(_Event):
    """The task, the model or the search has something to tell the user."""

    text: str


TreeEvent: TypeAlias = Expanded | Added | Merged | Scored | Dropped | Restored
Event: TypeAlias = TreeEvent | CallStarted | CallFinished | Noted
