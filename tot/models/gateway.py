"""How a search reaches its models: what a name stands for, and who sends each request."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from tot.models.base import Model
from tot.models.client import Send, send_directly
from tot.models.shared import ModelLike, shared_model


@dataclass(frozen=True, slots=True)
class Gateway:
    """What a command, a sweep or a server hands to each of its searches.

    Attributes:
        find: Gives the model for a name, with the run's settings. By default, `find_model`.
        send: Sends each request that misses the cache, to whichever model. A cap goes here.
    """

    find: Callable[[str | None], Awaitable[Model]] | None = None
    send: Send = send_directly

    def open(
        self, model: ModelLike | str | None, *, offline: bool = False
    ) -> AbstractAsyncContextManager[Model]:
        """Open whatever `solve` takes as a model. If `offline`, a name gives an offline model."""
        return model if isinstance(model, Model) else self._find_and_open(model, offline)

    @asynccontextmanager
    async def _find_and_open(
        self, model: ModelLike | str | None, offline: bool
    ) -> AsyncIterator[Model]:
        if self.find is not None and isinstance(model, str | None):
            model = await self.find(model)
        async with shared_model(model, offline=offline) as opened:
            yield opened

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
