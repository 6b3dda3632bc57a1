"""What stands between the searches and one model: the cache, sharing, and the limit."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product, takewhile
from typing import TYPE_CHECKING, Any

import anyio

from tot.base.errors import InputError, ModelError
from tot.base.threads import in_thread
from tot.core.budget import Budget
from tot.core.calls import NOT_SENT, Call, Reply, Request
from tot.core.usage import Usage
from tot.models.cache import Cache, cache_key
from tot.models.prices import Price, PublishedTariff, Tariff, named_tier
from tot.models.requests import fit_to_model
from tot.models.samples import (
    completion_of,
    estimate_prompt,
    most_prompt_tokens,
    sample_keys,
    split_reply,
    usage_of,
)
from tot.models.sending.failures import LostReply
from tot.models.sending.fitting import fit_reply
from tot.models.sending.quirks import Quirks
from tot.models.sending.retries import CallerRetries, caller_retries
from tot.models.text_tools import involves_tools, write_tools

if TYPE_CHECKING:
    from tot.models.base import Model

Gate = Callable[[], Awaitable[None]]
Send = Callable[["Client", Request], Awaitable[Reply]]

_ONE_CALL = Usage(calls=1)
_SECONDS_BETWEEN_VERSION_CHECKS = 60.0
_RUN_ONLINE = "Run once online with the same model, settings and seed."
_LOST = "A reply of {} was lost. Such an attempt may have been billed, so it counts as spent."


@dataclass(slots=True)
class _Fetch:
    """Entries that someone is fetching. Others who want them wait here."""

    done: anyio.Event = field(default_factory=anyio.Event)
    entries: dict[str, Any] = field(default_factory=dict)


class Client:
    """A model while it is open on one event loop, shared by all searches there."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.users = 0
        self._shared = model.open_clients
        self.tariff: Tariff | None = None
        self.cache: Cache | None = None
        self._fetches: dict[str, _Fetch] = {}
        self._latest_finished = -math.inf  # when the latest of the finished fetches began
        self._failed: dict[str, int] = {}  # the attempts so far of calls that will be made again
        self._opening = anyio.Lock(fast_acquire=True)
        self._checking = anyio.Lock(fast_acquire=True)
        self._open = False
        self._stored_quirks: Mapping[str, Any] = {}
        self._settings: dict[str, Any] = {}  # with `_version`, what keys hold besides the identity
        self._version: dict[str, Any] = {}
        self._check_version_at = math.inf

    async def open(self) -> None:
        """Open the cache and look up the price, once, off the event loop."""
        if self._open:
            return
        async with self._opening:
            if self._open:
                return
            model = self.model
            if model.cache_dir is not None:
                self.cache = self.cache or Cache(model.cache_dir, create=not model.offline)
                await self.cache.opened()
                if settings := model._own_settings.hashes():
                    self._settings = {"own settings": settings}
                self._check_version_at = 0.0
                if stored := self.cache.get(self._quirks_key):
                    self._stored_quirks = stored
                    self._shared.learn({**stored, **self._shared.learned})
            self.tariff = await in_thread(model.tariff)
            self._open = True

    async def wait_if_opening(self) -> None:
        """Wait for an `open` that is under way, without starting one."""
        if self._opening.locked():
            await self.open()

    async def wait_for_room(self) -> None:
        """Wait until the calls that are queued now have gone out, and one more could."""
        await self._shared.slots.wait_for_room()

    async def aclose(self) -> None:
        """Save every reply received, even under cancellation, and release the model."""
        closed = self.cache and self.cache.close()
        with anyio.CancelScope(shield=True):
            try:
                await self.model.aclose()
            finally:
                if closed:
                    await closed.wait()

    async def complete(self, request: Request) -> Reply:
        """Have the model answer. One that does not support tools gets them as text."""
        if "tools" in self.model.supports or not involves_tools(request):
            return await self.model.complete(request)
        written, notes = fit_to_model(write_tools(request), self.model)
        reply = await self.model.complete(written)
        completions = fit_reply(reply.completions, request, written, Quirks())
        return replace(reply, completions=completions, notes=(*notes, *reply.notes))

    def require_price(self, limit: Budget) -> None:
        """Refuse a model whose calls a limit in dollars could not count."""
        if limit.dollars is not None and self.tariff is None:
            raise InputError(
                f"a limit in dollars needs a price, and none is known for {self.model.name}. "
                "Give one with price=Price(input, output) or --price, or limit calls or tokens."
            )

    def worst_case(self, request: Request) -> Usage:
        """Return the most that a request can use."""
        prompt_tokens = most_prompt_tokens(request)
        usage = partial(
            Usage,
            calls=1,
            prompt_tokens=prompt_tokens,
            completion_tokens=request.n * request.max_tokens,
        )
        if self.tariff is None:
            return usage(cost=None)
        if isinstance(self.tariff, Price):  # which has no tiers and no surcharge
            return usage(cost=self.tariff(usage()))
        tier = self.tariff.usual_tier if isinstance(self.tariff, PublishedTariff) else None
        if request.extra and "service_tier" in request.extra:
            tier = named_tier(request.extra["service_tier"])
        # The server may write the whole prompt to its cache, or fall back to the standard tier.
        cases = product({0, prompt_tokens}, {None, tier})
        bills = (usage(cache_write_tokens=written, service_tier=each) for written, each in cases)
        return usage(cost=max(map(self.tariff, bills)))

    async def answer(self, call: Call, gate: Gate, send: Send = complete) -> None:
        """Fill `call` in from the cache or the model. `gate` is awaited before a request goes out.

        The record is kept true at every step, because the call may be cancelled at any.

        Raises:
            LostReply: If it has a `retry_in`, that time has passed, and the caller is to make the
                call again once its budget allows.
        """
        found: dict[str, Any] = {}
        try:
            if time.monotonic() >= self._check_version_at:
                await self._check_version()
            keys = sample_keys(self.model.identity() | self._settings | self._version, call.request)
            if await self._find(keys, found, gate):
                self._fill(call, keys, found)
            else:
                await self._fetch(call, keys, found, send)
            lacking = (each.text and each.logprobs is None for each in call.completions)
            if call.request.logprobs is not None and any(lacking):
                call.notes += (f"{self.model.name} gave no logprobs, though they were asked for.",)
        except LostReply as error:
            call.usage = call.billed = self.lost_usage(call.request, error)
            if error.retry_in is None:
                call.error = str(error)
                raise
            call.notes += (_LOST.format(self.model.name),)
            await anyio.sleep(error.retry_in)
            self._failed[keys[0]], error.retry_in = error.attempts, 0
            raise
        except ModelError as error:
            call.error = str(error)
            call.usage = self.priced(Usage(calls=1, cost=None))
            call.billed = call.usage if call.billed.calls else call.billed
            raise
        except BaseException as error:
            if NOT_SENT in getattr(error, "__notes__", ()):
                call.billed = Usage()
            raise
        finally:
            call.notes += self.cache.notes if self.cache else ()
            if not call.usage.calls:  # cancelled: the prompt may have been read and billed
                prompt_tokens = estimate_prompt(call.request)
                call.usage = self.priced(
                    Usage(calls=1, prompt_tokens=prompt_tokens, cost=None, estimated=True)
                )
                call.billed = call.usage if call.billed.calls else call.billed

    def lost_usage(self, request: Request, error: LostReply) -> Usage:
        """Return what a lost reply cost, if the server said, or else the most that it can have."""
        if error.usage is not None:
            return self.priced(replace(error.usage, calls=1, completions=0))
        return replace(self.worst_case(request), estimated=True)

    async def _check_version(self) -> None:
        """Keep apart the replies of other weights than the first that were seen behind the name."""
        assert self.cache is not None
        async with self._checking:
            if time.monotonic() < self._check_version_at:
                return
            key = cache_key("versions", self.model.identity() | self._settings)
            served = None if self.model.offline else await self.model.served_version()
            first, last = self.cache.get(key) or (served, None)
            if served is not None and served != last and first:
                last = served
                self.cache.put({key: [first, last]}, replace=True)
            self._version = {} if last in (first, None) else {"served version": last}
            self._check_version_at = time.monotonic() + _SECONDS_BETWEEN_VERSION_CHECKS

    async def remember(
        self, name: object, compute: Callable[[], Awaitable[Any]], gate: Gate
    ) -> Any:
        """Return a tool's JSON result from the cache, computing and storing it on a miss."""
        key = cache_key("tool", name)
        found: dict[str, Any] = {}
        if not await self._find([key], found, gate):
            with self._claim([key], f"the result of {name!r:.60}") as entries:
                # Through JSON at once, so that the first run sees what a rerun will.
                entries[key] = json.loads(json.dumps({"value": await compute()}))
                await self._store(entries)
                found.update(entries)
        return found[key]["value"]

    async def _find(self, keys: Sequence[str], found: dict[str, Any], gate: Gate) -> bool:
        """Collect what is cached or on its way into `found`, and tell whether that is all."""
        passed_gate, read_at = False, -math.inf
        while True:
            # A second read finds more only if a fetch has come and gone since the first.
            if self.cache is not None and read_at <= self._latest_finished:
                read_at = time.monotonic()
                for key in keys[: self.model.max_samples]:
                    if key not in found and (entry := self.cache.get(key)) is not None:
                        found[key] = entry
            missing = [key for key in self._one_call(keys, found) if key not in found]
            if not missing:
                return True
            if fetch := next((self._fetches[key] for key in missing if key in self._fetches), None):
                await fetch.done.wait()
                found.update(fetch.entries)
                read_at = -math.inf  # others that were under way may have ended too
            elif passed_gate:
                return False
            else:
                await gate()
                passed_gate = True

    def _one_call(self, keys: Sequence[str], found: dict[str, Any]) -> Sequence[str]:
        """Return the keys that one call covers: it ends where it did when it was first made."""
        keys = keys[: self.model.max_samples]
        for count, key in enumerate(keys, 1):
            if key in found and found[key].get("ends_call"):
                return keys[:count]
        return keys

    @contextmanager
    def _claim(self, keys: Sequence[str], what: str) -> Iterator[dict[str, Any]]:
        if self.model.offline:
            cache = f"the cache in {self.cache.directory}" if self.cache else "the disabled cache"
            notes = self.cache.notes if self.cache else ()
            words = [f"offline, and {cache} does not hold {what}.", *notes, _RUN_ONLINE]
            raise ModelError(" ".join(words))
        fetch, began = _Fetch(), time.monotonic()
        self._fetches.update(dict.fromkeys(keys, fetch))
        try:
            yield fetch.entries
        finally:
            for key in keys:
                del self._fetches[key]
            self._latest_finished = max(self._latest_finished, began)
            fetch.done.set()

    async def _fetch(
        self, call: Call, keys: Sequence[str], found: dict[str, Any], send: Send
    ) -> None:
        missing = [key for key in self._one_call(keys, found) if key not in found]
        request = call.request
        if len(missing) < request.n:
            request = replace(request, n=len(missing), index=request.index + keys.index(missing[0]))
        what = f"{self.model.name}'s reply to the prompt ending {request.prompt[-60:]!r}"
        with self._claim(missing, what) as entries:
            # The slot is held until the reply is on disk, so a kill loses only calls in flight.
            async with self._shared.slots:
                call.billed = _ONE_CALL
                token = caller_retries.set(CallerRetries(self.model, self._failed.pop(keys[0], 0)))
                try:
                    reply = await send(self, request)
                finally:
                    caller_retries.reset(token)
                entries.update(zip(missing, new := split_reply(request, reply), strict=False))
                call.billed = self.priced(usage_of(new))
                call.notes = tuple(reply.notes)
                if found:
                    self._fill(call, keys, found | entries)
                else:  # the usual case, which need not be priced twice
                    call.completions, call.usage = tuple(map(completion_of, new)), call.billed
                if await self._store(entries):
                    self._fill(call, keys, found | entries)

    def _fill(self, call: Call, keys: Sequence[str], found: dict[str, Any]) -> None:
        present = [found[key] for key in takewhile(found.__contains__, self._one_call(keys, found))]
        call.completions = tuple(map(completion_of, present))
        call.usage = self.priced(usage_of(present))

    async def _store(self, entries: dict[str, Any]) -> bool:
        """Write entries, and tell whether any has been swapped for one that was there first.

        Another process may have made the same call. A rerun will see its reply, so we use it too.
        """
        if self.cache is None:
            return False
        if self._shared.learned != self._stored_quirks:
            self._stored_quirks = self._shared.learned
            self.cache.put({self._quirks_key: self._stored_quirks}, replace=True)
        await self.cache.put(entries).wait()
        earlier = self.cache.found_first
        swapped = {key: earlier.pop(key) for key in entries if key in earlier}
        entries.update(swapped)
        return bool(swapped)

    @property
    def _quirks_key(self) -> str:
        return cache_key("quirks", self.model.identity() | self._settings)

    def priced(self, usage: Usage) -> Usage:
        """Add the cost: by the user's price, else the server's own figure, else the published."""
        if self.tariff is None or (usage.cost is not None and self.model.price is None):
            return usage
        return replace(usage, cost=self.tariff(usage))
