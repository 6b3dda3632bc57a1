"""Running trials on Dask.

Workers search, run tools and grade. Their calls come back to this process, which alone holds the
key, the cache, the limits and the cap. So those work as they do without Dask, and a worker that
dies takes nothing with it: Dask starts its trials again, and they find their replies here.

A request goes into its trial's queue as (where to answer, its number, role, kind, subject).
"""

from __future__ import annotations

import asyncio
import pickle
import sys
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import entry_points
from itertools import count
from typing import Any, Literal, Self, TypeVar

import anyio
import anyio.to_thread

from tot.base.errors import InputError, ModelError, missing_extra
from tot.bench.grid import Setup
from tot.bench.runner import PendingTrial, RunTrial
from tot.bench.trials import Trial
from tot.core.calls import Call, Reply, Request
from tot.models.base import Model
from tot.models.client import Client, Gate
from tot.models.gateway import Gateway

try:
    import cloudpickle
    import distributed
except ModuleNotFoundError:
    raise InputError(missing_extra("dask", "A scheduler")) from None


Kind = Literal["describe", "complete", "remember"]
Role = tuple[str] | str | None  # a key of `Setup.models`, or the name by which a task asks for one
Ask = Callable[[Role, Kind, Any], Awaitable[Any]]
R = TypeVar("R")

_FACTS = ("name", "small", "max_samples", "temperature", "max_tokens")
_POLL_SECONDS = 2
_SECONDS_TO_CONNECT = 10


@asynccontextmanager
async def connect(address: str, setups: Sequence[Setup]) -> AsyncIterator[RunTrial]:
    """Connect to a scheduler, and give what does the work of `PendingTrial.run` on its workers."""
    # Workers have the installed tasks. The user's own files travel with each trial.
    installed = {point.module.partition(".")[0] for point in entry_points(group="tot.tasks")}
    installed |= {"tot", "pydantic", *sys.stdlib_module_names}
    kinds = (k for each in setups for part in (each.domain, each.name) for k in type(part).__mro__)
    own = {kind.__module__ for kind in kinds if kind.__module__.partition(".")[0] not in installed}
    own.update(name for name in sys.modules if name.startswith("_tot_task_"))
    for name in own & sys.modules.keys():
        cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        client: Any = await blocking(
            partial(distributed.Client, address, set_as_default=False, timeout=_SECONDS_TO_CONNECT)
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    try:
        yield partial(_run_on_worker, client)
    finally:
        with anyio.CancelScope(shield=True):
            await blocking(client.close)


async def _run_on_worker(client: Any, pending: PendingTrial, gateway: Gateway) -> Trial:
    """Have a worker run a trial, and answer its calls."""
    models = pending.setup.models
    bare = replace(pending, setup=replace(pending.setup, models={}))
    try:
        payload = cloudpickle.dumps((bare, {role: _facts(each) for role, each in models.items()}))
    except Exception as error:
        raise InputError(f"this task cannot be sent to workers: {error}") from error
    warm = False

    async def answer(role: Role, kind: Kind, subject: Any) -> object:
        nonlocal warm
        given = models[role[0]] if isinstance(role, tuple) else role
        async with gateway.open(given, offline=models["model"].offline) as model:
            await (own := model.open_clients.current).open()
            if kind == "describe":
                return _facts(model)
            if kind != "complete":
                return await _tool_result(own, *subject)
            call = Call(purpose="generate", model=model.name, request=subject)
            await own.answer(call, _no_gate, gateway.send)
            warm |= call.cached
            return Reply(call.completions, usage=call.usage, cost=call.usage.cost, notes=call.notes)

    try:
        trial = await _serve(client, payload, answer)
    except distributed.KilledWorker as error:
        return pending.failure(error)
    except ModelError:
        raise
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"a worker cannot load this task: {error}. Install tot, and all that the task "
            "imports, on every worker."
        ) from error
    except Exception as error:
        raise ModelError(f"Dask failed: {error!r}. The same command goes on.") from error
    return trial.model_copy(update={"warm": warm})


async def _serve(client: Any, payload: bytes, answer: Ask) -> Trial:
    """Submit a pickled trial, and answer its requests in however many attempts Dask makes."""

    async def reply(sender: str, number: int, *request: Any) -> None:
        try:
            value = await answer(*request)
        except Exception as error:
            value = error
        async with Channel(client, sender) as answers:
            await answers.put((number, value))

    async def listen() -> None:
        async for request in requests:
            group.start_soon(reply, *request)

    name = f"tot-trial-{uuid.uuid4().hex}"
    try:
        async with Channel(client, name) as requests, anyio.create_task_group() as group:
            future = client.submit(run_trial, payload, name, key=name)
            group.start_soon(listen)
            try:
                trial: Trial = await blocking(future.result)
            finally:
                future.release()
                await requests.end()
                group.cancel_scope.cancel()  # calls that the search no longer wants
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return trial


async def _tool_result(client: Client, name: object, computed: list[Any]) -> list[Any]:
    """Return a tool's result from the cache, else keep the computed one. Empty means none."""

    async def compute() -> Any:
        return computed[0]

    with suppress(IndexError):
        return [await client.remember(name, compute, _no_gate)]
    return []


async def _no_gate() -> None:
    pass


def _facts(model: Model) -> dict[str, Any]:
    """Return what a search must know about an open model. It holds no address and no key."""
    facts = {name: getattr(model, name) for name in _FACTS}
    return facts | {"supports": set(model.supports), "price": model.open_clients.current.tariff}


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
    client: Any, worker: str, name: str, pending: PendingTrial, facts: dict[str, Any]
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
        models = {role: RemoteModel(each, (role,), ask) for role, each in facts.items()}
        pending = replace(pending, setup=replace(pending.setup, models=models))
        trial = asyncio.create_task(pending.run(Gateway(find, _only_remote_models)))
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

    def __init__(self, facts: dict[str, Any], role: Role, ask: Ask) -> None:
        super().__init__(facts["name"], cache=False)
        vars(self).update(facts)
        self.ask = partial(ask, role)
        self.open_clients.make = RemoteClient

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
        if not (found := await self.model.ask("remember", (name, []))):
            await gate()
            found = await self.model.ask("remember", (name, [await compute()]))
        return found[0]
