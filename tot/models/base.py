"""The Model seam."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from os import PathLike
from typing import Any, Self, TypedDict

from tot.base.checks import require_counts, require_numbers, require_type
from tot.core.calls import Reply, Request
from tot.models.cache import cache_folder
from tot.models.clients import Clients
from tot.models.prices import Price, Tariff

ALL_FEATURES = frozenset({"history", "tools", "prefill", "logprobs", "top_p", "extra"})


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
        supports: What `complete` honours besides one prompt: any of `"history"`, `"tools"`,
            `"prefill"`, `"logprobs"`, `"top_p"` and `"extra"`. A request with a history is
            otherwise refused. Tools are written in the prompt, and the rest is worked around or
            left out, with a note.
    """

    max_samples: int | None = None
    small: bool = False
    supports: Collection[str] = ()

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
        require_counts(concurrency=concurrency)
        if max_tokens is not None:
            require_counts(max_tokens=max_tokens)
        if temperature is not None:
            require_numbers(temperature=temperature)
        if not callable(price):
            require_type(Price | None, "a Price(input, output)", price=price)
        self.name = name
        self.cache_dir = cache_folder(cache_dir) if cache else None
        self.offline = offline
        self.concurrency = concurrency
        self.price = price
        self.temperature = temperature
        self.max_tokens = max_tokens
        self.open_clients = Clients(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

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

    async def __aenter__(self) -> Self:
        self.open_clients.acquire()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.open_clients.release()
