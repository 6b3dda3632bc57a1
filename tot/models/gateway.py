"""How a search reaches its models: what a name stands for, and who sends each request."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import anyio

from tot.base.threads import current_loop
from tot.models.base import Model
from tot.models.client import Client, Send
from tot.models.default import find_model
from tot.models.shared import ModelLike, as_model


@dataclass
class _Named:
    """The model of a name, for as long as a search holds it."""

    finding: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))
    model: Model | None = None


_named = WeakValueDictionary[object, _Named]()


@dataclass(frozen=True, slots=True)
class Gateway:
    """What a command, a sweep or a server hands to each of its searches.

    Attributes:
        find: Gives the model for a name, with the run's settings. By default, `find_model`.
        send: Sends each request that misses the cache, to whichever model. A cap goes here.
    """

    find: Callable[[str | None], Awaitable[Model]] | None = None
    send: Send = Client.complete

    async def resolve(self, given: ModelLike | str | None, *, offline: bool = False) -> Model:
        """Return the Model for whatever `solve` takes as one. `offline` applies to a name."""
        if not isinstance(given, str | None):
            return as_model(given)
        return await (self.find(given) if self.find else find_model(given, offline=offline))

    def open(
        self, given: ModelLike | str | None, *, offline: bool = False
    ) -> AbstractAsyncContextManager[Model]:
        """Resolve and open a model. Searches that give one name at once share its model."""
        return self._open_name(given, offline) if isinstance(given, str | None) else as_model(given)

    @asynccontextmanager
    async def _open_name(self, name: str | None, offline: bool) -> AsyncIterator[Model]:
        named = _named.setdefault((current_loop(), self.find, name, offline), _Named())
        async with named.finding:
            named.model = named.model or await self.resolve(name, offline=offline)
        async with named.model:
            yield named.model

    @contextmanager
    def inherited(self) -> Iterator[None]:
        """Pass it on to searches that a user's task or grader starts in this block.

        No argument of ours reaches those, and they must not escape a cap.
        """
        token = _enclosing.set(self)
        try:
            yield
        finally:
            _enclosing.reset(token)


_enclosing = ContextVar("gateway", default=Gateway())  # noqa: B039 - it is frozen


def default_gateway() -> Gateway:
    """Return the gateway of a search that was given none; see `Gateway.inherited`."""
    return _enclosing.get()
