"""A trial's side on a Dask worker, where every model is a stand-in that asks the user's process.

A question goes into the trial's queue as (where to answer, ticket, role, kind, subject).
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
from tot.bench.job import Cast, Job
from tot.bench.trials import Trial
from tot.core.calls import Reply, Request
from tot.models.base import Model
from tot.models.client import Client, Gate, meter
from tot.models.prices import Tariff

Kind = Literal["complete", "recall", "keep"]

_SECONDS_BETWEEN_LOOKS = 1


@dataclass(frozen=True)
class Likeness:
    """What a search must know about a model. It holds no address and no key."""

    name: str
    small: bool
    max_samples: int | None
    temperature: float | None
    max_tokens: int | None
    tariff: Tariff | None

    @classmethod
    def of(cls, model: Model) -> Likeness:
        """Describe a model that is open."""
        settings = model.max_samples, model.temperature, model.max_tokens
        return cls(model.name, model.small, *settings, model.open_clients.current.tariff)


class Mailbox:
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
        if (letter := pickle.loads(await self._queue.get())) is None:
            raise StopAsyncIteration
        return letter

    async def put(self, letter: object) -> None:
        """Send a letter."""
        await self._queue.put(pickle.dumps(letter))

    async def end(self) -> None:
        """End the reader's loop. To cancel it would leave its request waiting on the scheduler."""
        await self.put(None)


def run_trial(parcel: bytes, name: str) -> Trial:
    """Run the pickled job. `name` is that of this Dask task, and of its queue of questions."""
    client: Any = distributed.get_client()
    distributed.secede()  # type: ignore[no-untyped-call]  # mostly it waits, so free the thread
    job, likenesses = pickle.loads(parcel)
    task = distributed.get_worker().state.tasks[name]
    trial: Trial = client.sync(_run, client, task, job, likenesses)
    return trial


async def _run(
    client: distributed.Client, task: TaskState, job: Job, likenesses: list[Likeness]
) -> Trial:
    meter.set(_only_stand_ins)
    waiting: dict[int, asyncio.Future[Any]] = {}
    tickets = count()

    async def ask(role: int, kind: Kind, subject: object) -> Any:
        answer = waiting[ticket := next(tickets)] = asyncio.get_running_loop().create_future()
        await asyncio.shield(questions.put((answers.name, ticket, role, kind, subject)))
        if isinstance(await answer, Exception):
            raise answer.result()
        return answer.result()

    async def listen() -> None:
        async for ticket, value in answers:
            if not (answer := waiting.pop(ticket)).cancelled():
                answer.set_result(value)

    # Answers get a queue for each attempt: after a worker's death, its reader may still be there.
    async with Mailbox(client, str(task.key)) as questions, Mailbox(client) as answers:
        listener = asyncio.create_task(listen())
        cast = Cast(*(_StandIn(each, role, ask) for role, each in enumerate(likenesses)))
        trial = asyncio.create_task(job.run(cast))
        try:
            while not trial.done():
                await asyncio.wait([trial], timeout=_SECONDS_BETWEEN_LOOKS)
                if task.state == "cancelled":  # the user's process is gone, so no answer will come
                    trial.cancel()
                    await asyncio.wait([trial])
                    raise ModelError("the sweep has stopped")  # keep CancelledError from Dask
            return trial.result()
        finally:
            await answers.end()
            await listener


async def _only_stand_ins(client: Client, request: Request) -> Reply:
    if not isinstance(client.model, _StandIn):
        raise ModelError(
            f"this task calls a model of its own, {client.model.name}, which on a worker would "
            "escape the cache and the limits. Run it without a scheduler."
        )
    return await client.model.complete(request)


class _StandIn(Model):
    def __init__(
        self, likeness: Likeness, role: int, ask: Callable[[int, Kind, object], Awaitable[Any]]
    ) -> None:
        super().__init__(
            likeness.name,
            cache=False,
            temperature=likeness.temperature,
            max_tokens=likeness.max_tokens,
        )
        self.small = likeness.small
        self.max_samples = likeness.max_samples
        self.ask = partial(ask, role)
        self._tariff = likeness.tariff
        self.open_clients.make = _StandInClient

    def tariff(self) -> Tariff | None:
        return self._tariff

    async def complete(self, request: Request) -> Reply:
        reply: Reply = await self.ask("complete", request)
        return reply


class _StandInClient(Client):
    model: _StandIn

    async def remember(
        self, name: object, compute: Callable[[], Awaitable[Any]], gate: Gate
    ) -> Any:
        """Run a tool here, unless the user's cache has its result; then keep it there."""
        if found := await self.model.ask("recall", name):
            return found[0]
        await gate()
        return await self.model.ask("keep", (name, await compute()))
