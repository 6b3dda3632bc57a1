"""Opening whatever a caller gives as `model=`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio

from tot.base.threads import current_loop
from tot.models.base import Model
from tot.models.default import find_model


@dataclass(slots=True)
class _Shared:
    finding: anyio.Lock = field(default_factory=anyio.Lock)
    model: Model | None = None
    users: int = 0


_shared: dict[tuple[object, str | None], _Shared] = {}


@asynccontextmanager
async def shared_model(model: Model | str | None) -> AsyncIterator[Model]:
    """Open a model. Searches that give the same name at once share one, and so its limits."""
    if isinstance(model, Model):
        async with model:
            yield model
        return
    if not isinstance(model, str | None):
        raise TypeError(f"expected a Model or a name, not {model!r:.60}; see FunctionModel")
    key = (current_loop(), model)
    shared = _shared.setdefault(key, _Shared())
    shared.users += 1
    try:
        if shared.model is None:
            async with shared.finding:
                shared.model = shared.model or await find_model(model)
        async with shared.model:
            yield shared.model
    finally:
        shared.users -= 1
        if not shared.users:
            del _shared[key]
