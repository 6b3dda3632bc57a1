"""A trial's side on a Dask worker, where every model forwards its calls to the user's process.

A request goes into the trial's queue as (where to answer, its number, role, kind, subject).
"""

from __future__ import annotations

import asyncio
import pickle
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, Literal, Self, TypeVar

import anyio
import anyio.to_thread
import distributed

from tot.base.errors import ModelError
from tot.bench.models import TrialModels
from tot.bench.runner import PendingTrial
from tot.bench.trials import Trial
from tot.core.calls import Reply, Request
from tot.models.base import Model
from tot.models.client import Client, Gate
from tot.models.gateway import Gateway
from tot.models.prices import Tariff

Kind = Literal["describe", "complete", "recall", "keep"]
Role = int | str | None  # a place in `TrialModels`, or the name by which the task asks for a model

R = TypeVar("R")

_POLL_SECONDS = 2


@dataclass(frozen=True)
class ModelInfo:
    """What a search must know about a model. It holds no address and no key."""

    name: str
    small: bool
    supports: frozenset[str]
    max_samples: int | None
    temperature: float | None
    max_tokens: int | None
    tariff: Tariff | None

    @classmethod
    def of(cls, model: Model) -> ModelInfo:
        """Describe a model that is open."""
        settings = model.max_samples, model.temperature, model.max_tokens
        tariff = model.open_clients.current.tariff
        return cls(model.name, model.small, frozenset(model.supports), *settings, tariff)


async def blocking(function: Callable[..., R], *arguments: object) -> R:
    """Await a call of Dask's. Some wait for a whole trial, so no limit on threads applies."""
    alone = anyio.CapacityLimiter(1)
    return await anyio.to_thread.run_sync(
        function, *arguments, abandon_on_cancel=True, limiter=alone
    )


class Channel:
    """A queue on the scheduler, read until `end`. It carries any value but None."""

    def __init__(self, client: distributed.Client, name: str) -> None:
        self.name = name
        self._client = client

    async def __aenter__(self) -> Self:
        with anyio.CancelScope(shield=True):
            self._queue: Any = await blocking(distributed.Queue, self.name, self._client)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._queue.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if (message := pickle.loads(await blocking(self._queue.get))) is None:
            raise StopAsyncIteration
        return message

    async def put(self, message: object) -> None:
        """Send a message, even under cancellation."""
        with anyio.CancelScope(shield=True):
            await blocking(self._queue.put, pickle.dumps(message))

    async def end(self) -> None:
        """End the reader's loop. To cancel it would leave its request waiting on the scheduler."""
        await self.put(None)


def run_trial(payload: bytes, name: str) -> Trial:
    """Run the pickled trial. `name` is that of this Dask task, and of its queue of requests."""
    client, worker = distributed.get_client(), distributed.get_worker().address
    distributed.secede()  # type: ignore[no-untyped-call]  # mostly it waits, so free the thread
    return anyio.run(_run, client, worker, name, *pickle.loads(payload))


async def _run(
    client: Any, worker: str, name: str, pending: PendingTrial, infos: list[ModelInfo]
) -> Trial:
    waiting: dict[int, asyncio.Future[Any]] = {}
    numbers = count()

    async def ask(role: Role, kind: Kind, subject: object) -> Any:
        answer = waiting[number := next(numbers)] = asyncio.get_running_loop().create_future()
        await requests.put((answers.name, number, role, kind, subject))
        if isinstance(await answer, Exception):
            raise answer.result()
        return answer.result()

    async def find(name: str | None) -> Model:
        return RemoteModel(await ask(name, "describe", None), name, ask)

    async def listen() -> None:
        async for number, value in answers:
            if not (answer := waiting.pop(number)).cancelled():
                answer.set_result(value)

    # Answers get a queue for each attempt: after a worker's death, its reader may still be there.
    async with Channel(client, name) as requests, Channel(client, uuid.uuid4().hex) as answers:
        listener = asyncio.create_task(listen())
        models = TrialModels(*(RemoteModel(each, role, ask) for role, each in enumerate(infos)))
        trial = asyncio.create_task(pending.run(models, Gateway(find, _only_remote_models)))
        try:
            while not (await asyncio.wait([trial], timeout=_POLL_SECONDS))[0]:
                # The scheduler forgets the task when the user's process is gone.
                if name not in (await blocking(client.processing, [worker]))[worker]:
                    trial.cancel()
                    await asyncio.wait([trial])
                    raise ModelError("the sweep has stopped")  # keep CancelledError from Dask
            return trial.result()
        finally:
            await answers.end()
            await listener


async def _only_remote_models(client: Client, request: Request) -> Reply:
    if not isinstance(client.model, RemoteModel):
        raise ModelError(
            f"this task calls a model of its own, {client.model.name}, which on a worker would "
            "escape the cache and the limits. Name it, or run without a scheduler."
        )
    return await client.model.complete(request)


class RemoteModel(Model):
    """Forwards each request, whole, to the model of its role in the user's process."""

    def __init__(
        self, info: ModelInfo, role: Role, ask: Callable[[Role, Kind, object], Awaitable[Any]]
    ) -> None:
        super().__init__(
            info.name,
            cache=False,
            temperature=info.temperature,
            max_tokens=info.max_tokens,
        )
        self.small = info.small
        self.supports = info.supports
        self.max_samples = info.max_samples
        self.ask = partial(ask, role)
        self._tariff = info.tariff
        self.open_clients.make = RemoteClient

    def tariff(self) -> Tariff | None:
        """Return the real model's."""
        return self._tariff

    async def complete(self, request: Request) -> Reply:
        """Have the user's process answer, from its cache or its model."""
        reply: Reply = await self.ask("complete", request)
        return reply


class RemoteClient(Client):
    """Keeps tools' results in the user's cache."""

    model: RemoteModel

    async def remember(
        self, name: object, compute: Callable[[], Awaitable[Any]], gate: Gate
    ) -> Any:
        """Run a tool here, unless the user's cache has its result; then keep it there."""
        if found := await self.model.ask("recall", name):
            return found[0]
        await gate()
        return await self.model.ask("keep", (name, await compute()))
