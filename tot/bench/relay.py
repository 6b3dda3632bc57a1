"""A trial's side on a Dask worker, where every model forwards its calls to the user's process.

A request goes into the trial's queue as (where to answer, its number, role, kind, subject).
"""

from __future__ import annotations

import asyncio
import pickle
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, Literal, Self

import distributed
from distributed.worker_state_machine import TaskState

from tot.base.errors import ModelError
from tot.bench.models import TrialModels
from tot.bench.pending import PendingTrial
from tot.bench.trials import Trial
from tot.core.calls import Reply, Request
from tot.models.base import Model
from tot.models.client import Client, Gate
from tot.models.gateway import Gateway
from tot.models.prices import Tariff

Kind = Literal["describe", "complete", "recall", "keep"]
Role = int | str | None  # a place in `TrialModels`, or the name by which the task asks for a model

_POLL_SECONDS = 1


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


class Channel:
    """A queue on the scheduler, read until `end`. It carries any value but None."""

    def __init__(self, client: distributed.Client, name: str | None = None) -> None:
        self._queue: Any = distributed.Queue(name, client)  # type: ignore[no-untyped-call]
        self.name: str = self._queue.name

    async def __aenter__(self) -> Self:
        # Dask opens a queue when it is made, and would count a second opening if it were awaited.
        await self._queue._started
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._queue.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if (message := pickle.loads(await self._queue.get())) is None:
            raise StopAsyncIteration
        return message

    async def put(self, message: object) -> None:
        """Send a message."""
        await self._queue.put(pickle.dumps(message))

    async def end(self) -> None:
        """End the reader's loop. To cancel it would leave its request waiting on the scheduler."""
        await self.put(None)


def run_trial(payload: bytes, name: str) -> Trial:
    """Run the pickled trial. `name` is that of this Dask task, and of its queue of requests."""
    client: Any = distributed.get_client()
    distributed.secede()  # type: ignore[no-untyped-call]  # mostly it waits, so free the thread
    pending, infos = pickle.loads(payload)
    task = distributed.get_worker().state.tasks[name]
    trial: Trial = client.sync(_run, client, task, pending, infos)
    return trial


async def _run(
    client: distributed.Client, task: TaskState, pending: PendingTrial, infos: list[ModelInfo]
) -> Trial:
    waiting: dict[int, asyncio.Future[Any]] = {}
    numbers = count()

    async def ask(role: Role, kind: Kind, subject: object) -> Any:
        answer = waiting[number := next(numbers)] = asyncio.get_running_loop().create_future()
        await asyncio.shield(requests.put((answers.name, number, role, kind, subject)))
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
    async with Channel(client, str(task.key)) as requests, Channel(client) as answers:
        listener = asyncio.create_task(listen())
        models = TrialModels(*(RemoteModel(each, role, ask) for role, each in enumerate(infos)))
        trial = asyncio.create_task(pending.run(models, Gateway(find, _only_remote_models)))
        try:
            while not trial.done():
                await asyncio.wait([trial], timeout=_POLL_SECONDS)
                if task.state == "cancelled":  # the user's process is gone, so no answer will come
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
