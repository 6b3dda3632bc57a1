"""The Model seam."""

from __future__ import annotations

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import wraps
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, TypedDict

from tot.base.checks import Count, Number, check
from tot.base.errors import InputError
from tot.base.threads import Slots
from tot.core.calls import Reply, Request
from tot.models.cache import cache_folder
from tot.models.client import Client
from tot.models.identity import OwnSettings
from tot.models.prices import Price, Tariff

ALL_FEATURES = frozenset({"history", "tools", "prefill", "logprobs", "top_p", "extra"})

_SMALL_BILLIONS = 7
_PARAMETERS = re.compile(r"(?<![a-z\d.])(?:(\d+)x)?(\d+(?:\.\d+)?)([mb])(?![a-z\d])", re.IGNORECASE)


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
        self.name = name
        self.cache_dir = cache_folder(cache_dir) if cache else None
        self.offline = offline
        self.concurrency: int = check("concurrency", concurrency, Count)
        if not (price is None or callable(price)):
            raise InputError(f"price must be a Price(input, output), not {price!r:.60}")
        self.price = price
        self.temperature: float | None = check("temperature", temperature, Number | None)
        self.max_tokens: int | None = check("max_tokens", max_tokens, Count | None)
        self.open_clients = Clients(self)
        self._own_settings = OwnSettings(self, *vars(self).pop("_arguments", ((), {})))

    if not TYPE_CHECKING:

        @wraps(__init__)  # so that help shows the real signature
        def __new__(cls, *args, **kwargs):
            """Note all the arguments: `__init__` sees only those that a subclass passes on."""
            model = super().__new__(cls)
            model._arguments = args, kwargs
            return model

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Send one request, or raise `ModelError`. Only cache misses get here."""

    async def aclose(self) -> None:  # noqa: B027 - most models hold nothing
        """Release whatever `complete` opened. It may be called again afterwards."""

    def identity(self) -> dict[str, Any]:
        """Return what, besides the request, decides a reply. It goes into the cache key.

        Unless you write this method, so do your class's own arguments and its public text
        attributes, credentials aside.
        """
        return {"model": self.name}

    async def served_version(self) -> dict[str, Any] | None:
        """Return what tells the weights behind the name from others, or None if unknown just now.

        The cache keeps each version's replies apart.
        """
        return None

    def tariff(self) -> Tariff | None:
        """Return what turns usage into dollars, if known. This runs in a thread."""
        return self.price

    async def __aenter__(self) -> Self:
        self.open_clients.acquire()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.open_clients.release()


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


def is_small(name: str, *, if_unknown: bool = False) -> bool:
    """Tell by the parameters in a name such as `Qwen3-30B-A3B` whether a model is small."""
    counts = [
        int(experts or 1) * float(count) / (1000 if unit in "mM" else 1)
        for experts, count, unit in _PARAMETERS.findall(name)
    ]
    # "1M" after a name is a context length: no chat model has under ten million parameters.
    billions = max(counts, default=0)
    return billions < _SMALL_BILLIONS if billions >= 0.01 else if_unknown
