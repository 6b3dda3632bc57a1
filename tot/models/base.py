"""The Model seam."""

from __future__ import annotations

import inspect
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import wraps
from os import PathLike
from typing import Any, Self, TypedDict

from tot.base.checks import require_counts, require_numbers, require_type
from tot.base.threads import Slots
from tot.core.calls import Reply, Request
from tot.models.cache import cache_folder
from tot.models.client import Client
from tot.models.identity import describe_object, hash_settings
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
        args, kwargs = vars(self).pop("_arguments_given", ((), {}))
        self._own_arguments = _own_arguments(self, args, kwargs)

    @wraps(__init__)  # so that help and editors show the real signature
    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Note the arguments, which `__init__` turns into `_own_arguments`."""
        model = super().__new__(cls)
        vars(model)["_arguments_given"] = args, kwargs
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

    def own_settings(self) -> dict[str, str]:
        """Hash what a user's class adds to ours, unless its `identity` speaks for it."""
        model, arguments = self._model, self._model._own_arguments
        if not _needs_settings(type(model)):
            return {}
        # Other attributes are mostly counters and logs, which change as the model is used.
        attributes = {
            f"self_{name}": value
            for name, value in vars(model).items()
            if name.lstrip("_") in arguments or (isinstance(value, str) and name[0] != "_")
        }
        return arguments | _hashed(model, attributes)


def _is_ours(code: Any) -> bool:
    return bool(code.__module__.startswith("tot."))


def _needs_settings(kind: type[Model]) -> bool:
    return not _is_ours(kind) and _is_ours(kind.identity)


def _own_arguments(model: Model, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, str]:
    """Hash the arguments of a user's constructor that ours do not take."""
    kind = type(model)
    if not _needs_settings(kind) or _is_ours(kind.__init__):
        return {}
    bound = inspect.signature(kind.__init__).bind_partial(model, *args, **kwargs)
    bound.apply_defaults()
    given = {**dict(list(bound.arguments.items())[1:]), **bound.kwargs}
    for name, parameter in bound.signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD and name not in kwargs:
            del given[name]
        elif parameter.kind is parameter.VAR_POSITIONAL:
            given |= {f"{name}{place}": each for place, each in enumerate(given.pop(name))}
    ours = (inspect.signature(each.__init__).parameters for each in kind.__mro__ if _is_ours(each))
    taken = {name for parameters in ours for name in parameters} - {"options"}
    if model.cache_dir is None:  # only a model that wraps it needs them, so skip the large ones
        taken |= {name for name, value in given.items() if isinstance(value, list | tuple | dict)}
    return _hashed(model, {name: value for name, value in given.items() if name not in taken})


def _hashed(model: Model, settings: Mapping[str, Any]) -> dict[str, str]:
    def describe(value: object) -> object:
        if isinstance(value, Model):
            return [value.identity(), value.open_clients.own_settings()]
        return describe_object(value)

    others = {k: v for k, v in settings.items() if not (isinstance(v, str) and v == model.name)}
    return hash_settings(others, describe)
