"""The Model seam."""

from __future__ import annotations

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from os import PathLike
from typing import Any, Self, TypedDict

from tot.errors import InputError
from tot.models.cache import cache_folder
from tot.models.calls import Reply, Request
from tot.models.client import Client
from tot.models.prices import Price, Tariff
from tot.models.threads import Slots


class ModelOptions(TypedDict, total=False):
    """The settings that every model takes; see `Model` for each."""

    cache: bool
    cache_dir: str | PathLike[str] | None
    offline: bool
    concurrency: int
    price: Price | None
    temperature: float | None
    max_tokens: int | None


class Model(ABC):
    """A language model. Subclass it and write `complete`; the cache and limits come with it.

    A search opens and closes its model. Use `async with model` to keep connections open
    from one search to the next.

    Args:
        name: The model's name, which is part of every cache key.
        cache: Keep replies on disk.
        cache_dir: Where; by default `TOT_CACHE_DIR`, else the user's cache folder.
        offline: Use only the cache. A miss raises `ModelError`.
        concurrency: The most calls in flight, over all searches on this model.
        price: What tokens cost, where the published price is missing or wrong.
        temperature: Overrides what tasks ask for.
        max_tokens: Overrides what tasks ask for. Reasoning models need more.

    Attributes:
        max_samples: The largest `n` that one call may ask for; None for any.
        small: The model is tiny and obeys grammars, so tasks may use a preset made for that.
    """

    max_samples: int | None = None
    small: bool = False

    def __init__(
        self,
        name: str,
        *,
        cache: bool = True,
        cache_dir: str | PathLike[str] | None = None,
        offline: bool = False,
        concurrency: int = 64,
        price: Price | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
    ) -> None:
        for setting, value in (("concurrency", concurrency), ("max_tokens", max_tokens)):
            if value is not None and value < 1:
                raise InputError(f"{setting} must be 1 or more, not {value}")
        if temperature is not None and not 0 <= temperature < math.inf:
            raise InputError(f"temperature must be 0 or more, not {temperature}")
        self.name = name
        self.cache_dir = cache_folder(cache_dir) if cache else None
        self.offline = offline
        self.concurrency = concurrency
        self.price = price
        self.temperature = temperature
        self.max_tokens = max_tokens
        self._slots = Slots(concurrency)
        self._lessons: Mapping[str, Any] = {}
        # A client's locks belong to one event loop, and a thread runs one loop at a time.
        self._clients: dict[int, Client] = {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_clients": {}}

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Send one request, or raise `ModelError`. Only cache misses get here."""

    async def aclose(self) -> None:  # noqa: B027 - most models hold nothing
        """Release whatever `complete` opened. It may be called again afterwards."""

    def identity(self) -> dict[str, Any]:
        """Return what, besides the request, decides a reply. It goes into the cache key."""
        return {"model": self.name}

    def tariff(self) -> Tariff | None:
        """Return what turns usage into dollars, if known. This runs in a thread."""
        return self.price

    def _learn(self, lessons: Mapping[str, Any]) -> None:
        """Take in what was found out about the server. The cache keeps it for later runs."""
        self._lessons = {**self._lessons, **lessons}

    async def __aenter__(self) -> Self:
        self._clients.setdefault(threading.get_ident(), Client(self)).users += 1
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        client = self._client
        client.users -= 1
        if not client.users:
            del self._clients[threading.get_ident()]
            await client.aclose()

    @property
    def _client(self) -> Client:
        return self._clients[threading.get_ident()]
