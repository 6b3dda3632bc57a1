"""What stands between the searches and one model: the cache, sharing, and the limit."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import anyio
import anyio.to_thread

from tot.errors import ModelError
from tot.models.cache import Cache, cache_key
from tot.models.calls import Call, Request
from tot.models.prices import Tariff
from tot.models.samples import Sample, estimate_prompt, sample_keys, split_reply, usage_of
from tot.usage import Usage

if TYPE_CHECKING:
    from tot.models.base import Model

Gate = Callable[[], Awaitable[None]]

_CHAT_TEMPLATE_TOKENS = 64
_IMAGE_TOKENS = 4_000


@dataclass(slots=True)
class _Flight:
    """Entries that someone is fetching. Others who want them wait here."""

    landed: anyio.Event = field(default_factory=anyio.Event)
    entries: dict[str, Any] = field(default_factory=dict)


class Client:
    """A model while it is open on one event loop, shared by all searches there."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.users = 0
        self.tariff: Tariff | None = None
        self.cache: Cache | None = None
        self._slots = anyio.Semaphore(model.concurrency, fast_acquire=True)
        self._flights: dict[str, _Flight] = {}
        self._opening = anyio.Lock()
        self._open = False

    async def open(self) -> None:
        """Open the cache and look up the price, once, off the event loop."""
        if self._open:
            return
        async with self._opening:
            if not self._open:
                await anyio.to_thread.run_sync(self._load)
                self._open = True

    def _load(self) -> None:
        self.tariff = self.model.tariff()
        if self.model.cache_dir is not None and self.cache is None:
            self.cache = Cache(self.model.cache_dir)

    async def aclose(self) -> None:
        """Save every reply received, even under cancellation, and release the model."""
        with anyio.CancelScope(shield=True):
            try:
                await self.model.aclose()
            finally:
                if self.cache is not None:
                    await self.cache.aclose()

    def worst_case(self, request: Request) -> Usage:
        """Return the most that a request can use. No token is shorter than a byte."""
        schema = json.dumps(request.json_schema) if request.json_schema else ""
        text = (request.system or "") + request.prompt + schema
        extra = _CHAT_TEMPLATE_TOKENS + _IMAGE_TOKENS * len(request.images)
        return self._priced(
            Usage(
                calls=1,
                prompt_tokens=len(text.encode(errors="replace")) + extra,
                completion_tokens=request.n * request.max_tokens,
                cost=None,
            )
        )

    async def answer(self, call: Call, gate: Gate) -> None:
        """Fill `call` in from the cache or the model. `gate` is awaited before a request goes out.

        The record is kept true at every step, because the call may be cancelled at any.
        """
        keys = sample_keys(self.model.identity(), call.request)
        found: dict[str, Any] = {}
        try:
            if await self._find(keys, found, gate):
                self._fill(call, keys, found)
            else:
                await self._fetch(call, keys, found)
        except ModelError as error:
            call.error = str(error)
            call.usage = self._priced(Usage(calls=1, cost=None))
            call.billed = call.usage if call.billed.calls else call.billed
            raise
        finally:
            if not call.usage.calls:  # cancelled: the prompt may have been read and billed
                prompt_tokens = estimate_prompt(call.request)
                call.usage = self._priced(
                    Usage(calls=1, prompt_tokens=prompt_tokens, cost=None, estimated=True)
                )
                call.billed = call.usage if call.billed.calls else call.billed

    async def remember(
        self, name: object, compute: Callable[[], Awaitable[Any]], gate: Gate
    ) -> Any:
        """Return a tool's JSON result from the cache, computing and storing it on a miss."""
        key = cache_key("tool", name)
        found: dict[str, Any] = {}
        if not await self._find([key], found, gate):
            with self._claim([key], f"the result of {name!r:.60}") as entries:
                # Through JSON at once, so that the first run sees what a rerun will.
                found[key] = entries[key] = json.loads(json.dumps({"value": await compute()}))
                await self._store(entries)
        return found[key]["value"]

    async def _find(self, keys: Sequence[str], found: dict[str, Any], gate: Gate) -> bool:
        """Collect what is cached or on its way into `found`, and tell whether that is all."""
        passed_gate = False
        while True:
            if self.cache is not None:
                for key in keys:
                    if key not in found and (entry := self.cache.get(key)) is not None:
                        found[key] = entry
            missing = [key for key in keys if key not in found]
            if not missing:
                return True
            if flight := next(
                (self._flights[key] for key in missing if key in self._flights), None
            ):
                await flight.landed.wait()
                found.update(flight.entries)
            elif passed_gate:
                return False
            else:
                await gate()
                passed_gate = True

    @contextmanager
    def _claim(self, keys: Sequence[str], what: str) -> Iterator[dict[str, Any]]:
        if self.model.offline:
            raise ModelError(
                f"offline, and the cache in {self.model.cache_dir} does not hold {what}. "
                "Run once online with the same model, settings and seed."
            )
        flight = _Flight()
        self._flights.update(dict.fromkeys(keys, flight))
        try:
            yield flight.entries
        finally:
            for key in keys:
                del self._flights[key]
            flight.landed.set()

    async def _fetch(self, call: Call, keys: Sequence[str], found: dict[str, Any]) -> None:
        missing = [key for key in keys if key not in found][: self.model.max_samples]
        index = call.request.index + keys.index(missing[0])
        request = replace(call.request, n=len(missing), index=index)
        what = f"{self.model.name}'s reply to the prompt ending {request.prompt[-60:]!r}"
        with self._claim(missing, what) as entries:
            # The slot is held until the reply is on disk, so a kill loses only calls in flight.
            async with self._slots:
                call.billed = Usage(calls=1)
                reply = await self.model.complete(request)
                samples = split_reply(request, reply)
                entries.update(zip(missing, map(asdict, samples), strict=False))
                call.billed = self._priced(usage_of(samples))
                call.notes = tuple(reply.notes)
                self._fill(call, keys, found | entries)
                await self._store(entries)

    def _fill(self, call: Call, keys: Sequence[str], found: dict[str, Any]) -> None:
        samples = []
        for key in keys[: self.model.max_samples]:
            if key not in found:
                break
            samples.append(Sample(**found[key]))
        call.completions = tuple(sample.completion for sample in samples)
        call.usage = self._priced(usage_of(samples))

    async def _store(self, entries: dict[str, Any]) -> None:
        if self.cache is not None:
            await self.cache.put(entries)

    def _priced(self, usage: Usage) -> Usage:
        """The user's price comes first, then the server's own figure, then the published price."""
        if self.tariff is None or (usage.cost is not None and self.model.price is None):
            return usage
        return replace(usage, cost=self.tariff(usage))
