"""A tree's events, kept without an object for each."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

from tot.core.tree import Node
from tot.events import TreeEvent


class History(Sequence[TreeEvent]):
    """A list of events that makes each one when it is read.

    As objects they would be half of what the garbage collector has to walk in a large tree.
    """

    def __init__(self, parts: Sequence[Any] = ()) -> None:
        self._parts = list(parts)  # three for each event

    @property
    def recorder(self) -> Callable[[tuple[type[TreeEvent], Node[Any], object]], None]:
        """Records `(kind, node, detail)`. With `...` as the detail, the event is `kind(node)`."""
        return self._parts.extend

    def copy(self) -> "History":
        """Return the events so far."""
        return History(self._parts)

    def __len__(self) -> int:
        return len(self._parts) // 3

    @overload
    def __getitem__(self, index: int) -> TreeEvent: ...
    @overload
    def __getitem__(self, index: slice) -> list[TreeEvent]: ...
    def __getitem__(self, index: int | slice) -> TreeEvent | list[TreeEvent]:
        starts = range(0, len(self._parts), 3)[index]
        return self._event(starts) if isinstance(starts, int) else list(map(self._event, starts))

    def __iter__(self) -> Iterator[TreeEvent]:
        return map(self._event, range(0, len(self._parts), 3))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, History | list) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))

    def _event(self, start: int) -> TreeEvent:
        kind, node, detail = self._parts[start : start + 3]
        event: TreeEvent = kind(node) if detail is ... else kind(node, detail)
        return event
