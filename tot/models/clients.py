"""One model's clients: one for each event loop on which it is open."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tot.base.threads import Slots
from tot.models.client import Client

if TYPE_CHECKING:
    from tot.models.base import Model


class Clients:
    """A model's clients, and what they share. A client's locks belong to one event loop.

    Attributes:
        slots: The limit on calls in flight.
        learned: The quirks that the server's rejections have shown. The cache keeps them.
        on_learn: Called after `learned` has changed.
        make: Makes the client for a loop.
    """

    def __init__(self, model: Model) -> None:
        self.slots = Slots(model.concurrency)
        self.learned: Mapping[str, Any] = {}
        self.on_learn: Callable[[], None] | None = None
        self.make: Callable[[Any], Client] = Client
        self._model = model
        self._by_thread: dict[int, Client] = {}  # a thread runs one loop at a time

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_by_thread": {}}

    @property
    def current(self) -> Client:
        """The client of the running loop, on which the model must be open."""
        return self._by_thread[threading.get_ident()]

    def acquire(self) -> None:
        """Count one more user on the running loop."""
        if threading.get_ident() not in self._by_thread:
            self._by_thread[threading.get_ident()] = self.make(self._model)
        self.current.users += 1

    async def release(self) -> None:
        """Count one user less, and close the client after the last."""
        self.current.users -= 1
        if not self.current.users:
            await self._by_thread.pop(threading.get_ident()).aclose()

    def learn(self, quirks: Mapping[str, Any]) -> None:
        """Add to `learned`."""
        self.learned = {**self.learned, **quirks}
        if self.on_learn is not None:
            self.on_learn()
