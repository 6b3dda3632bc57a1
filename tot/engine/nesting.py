"""Charging a search's calls to the searches around it, as when a metric calls `solve`."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import fields
from functools import partial
from typing import Any, TypeVar

import anyio
import anyio.from_thread
import anyio.lowlevel
import anyio.to_thread

from tot.base.errors import ModelError
from tot.core.calls import Call
from tot.engine.job import Job, Reservation
from tot.engine.ledger import Amount
from tot.models.client import Client

R = TypeVar("R")


@asynccontextmanager
async def charged_to(job: Job | None, client: Client, call: Call) -> AsyncIterator[None]:
    """Make `call` within the tokens and dollars of `job`'s search, and record it there too."""
    if job is None or job.done:  # a task that outlives its job is on its own
        yield
        return
    ledger, reservation = job.batch.ledger, None
    async with charged_to(job.enclosing, client, call):
        if ledger.limits_spending and not job.batch.ended:
            client.require_price(ledger.budget)
            reserve = partial(job.reserve, client, call.request, optional=False, nested=True)
            reservation = await _on_loop_of(job, reserve)
        if job.batch.ended:
            await anyio.lowlevel.checkpoint_if_cancelled()
            raise ModelError("The search that started this one has ended.")
        # A copy, since each search has its own node ids.
        job.calls.append(copy := Call(purpose="evaluate", model=call.model, request=call.request))
        try:
            yield
        finally:
            for name in {each.name for each in fields(Call)} - {"purpose", "nodes"}:
                setattr(copy, name, getattr(call, name))
            if reservation is not None:
                await _on_loop_of(job, partial(_settle, job, reservation, copy))


async def _settle(job: Job, reservation: Reservation, call: Call) -> None:
    used = Amount.of(call.usage)._replace(calls=0)
    job.batch.ledger.settle(reservation.client, call, used)
    job.release(reservation, used=used)


async def _on_loop_of(job: Job, work: Callable[[], Coroutine[Any, Any, R]]) -> R:
    """A sync metric runs its searches on a loop of its own, in its thread."""
    token = job.batch.ledger.loop
    if token == anyio.lowlevel.current_token():
        return await work()
    with anyio.CancelScope(shield=True):
        value = await anyio.to_thread.run_sync(
            lambda: anyio.from_thread.run(work, token=token), limiter=anyio.CapacityLimiter(1)
        )
    return value  # noqa: RET504 - mypy takes the scope to swallow exceptions
