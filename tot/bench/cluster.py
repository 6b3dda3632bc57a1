"""Running trials on Dask.

Workers search, run tools and grade. Their calls come back to this process, which alone holds the
key, the cache, the limits and the cap. So those work as they do without Dask, and a worker that
dies takes nothing with it: Dask starts its trials again, and they find their replies here.
"""

import sys
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from importlib.metadata import entry_points
from typing import Any

import anyio

from tot.base.errors import InputError, ModelError, missing_extra
from tot.bench.methods import Arm
from tot.bench.models import TrialModels
from tot.bench.runner import PendingTrial
from tot.bench.trials import Trial
from tot.core.calls import Call, Reply
from tot.models.client import Client
from tot.models.gateway import Gateway

try:
    import cloudpickle
    import distributed
except ModuleNotFoundError:
    raise InputError(missing_extra("dask", "A scheduler")) from None

from tot.bench.relay import Channel, Kind, ModelInfo, Role, blocking, run_trial

_SECONDS_TO_CONNECT = 10


@asynccontextmanager
async def connect(
    address: str, arms: Sequence[Arm]
) -> AsyncIterator[Callable[[PendingTrial, TrialModels, Gateway], Awaitable[Trial]]]:
    """Connect to a scheduler, and give what does the work of `PendingTrial.run` on its workers."""
    # Workers have the installed tasks. The user's own files travel with each trial.
    installed = {point.module.partition(".")[0] for point in entry_points(group="tot.tasks")}
    installed |= {"tot", "pydantic", *sys.stdlib_module_names}
    kinds = (kind for arm in arms for kind in (*type(arm.domain).__mro__, *type(arm.name).__mro__))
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


async def _run_on_worker(
    client: Any, pending: PendingTrial, models: TrialModels, gateway: Gateway
) -> Trial:
    """Have a worker run a trial, and answer its calls."""
    try:
        payload = cloudpickle.dumps((pending, [ModelInfo.of(model) for model in models]))
    except Exception as error:
        raise InputError(f"this task cannot be sent to workers: {error}") from error
    server = CallServer(client, models, gateway)
    try:
        trial = await server.serve(payload)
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
    return trial.model_copy(update={"warm": server.warm})


class CallServer:
    """Answers the calls of one trial, in however many attempts Dask makes at it."""

    def __init__(self, client: Any, models: TrialModels, gateway: Gateway) -> None:
        self.warm = False
        self._client = client
        self._models = models
        self._gateway = gateway

    async def serve(self, payload: bytes) -> Trial:
        """Submit the pickled trial, and answer its requests until it ends."""
        name = f"tot-trial-{uuid.uuid4().hex}"
        outcome: list[Trial | Exception] = []
        try:
            async with AsyncExitStack() as exits:
                requests = await exits.enter_async_context(Channel(self._client, name))
                future = self._client.submit(run_trial, payload, name, key=name)
                exits.callback(future.release)
                channels: dict[str, Channel] = {}

                async def await_end() -> None:
                    # Fetch it only once: were its worker to die before a second fetch, Dask
                    # would run the trial again, with nobody left to answer it.
                    try:
                        outcome.append(await blocking(future.result))
                    except Exception as error:
                        outcome.append(error)
                    finally:
                        await requests.end()

                async with anyio.create_task_group() as group:
                    group.start_soon(await_end)
                    async for sender, *request in requests:
                        if sender not in channels:
                            channel = Channel(self._client, sender)
                            channels[sender] = await exits.enter_async_context(channel)
                        group.start_soon(self._reply, channels[sender], *request)
                    group.cancel_scope.cancel()  # calls that the search no longer wants
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]

    async def _reply(
        self, channel: Channel, number: int, role: Role, kind: Kind, subject: Any
    ) -> None:
        try:
            given = self._models[role] if isinstance(role, int) else role
            async with self._gateway.open(given, offline=self._models.generator.offline) as model:
                await (client := model.open_clients.current).open()
                answer = await self._answer(client, kind, subject)
        except Exception as error:
            answer = error
        await channel.put((number, answer))

    async def _answer(self, client: Client, kind: Kind, subject: Any) -> object:
        if kind == "describe":
            return ModelInfo.of(client.model)
        if kind == "complete":
            call = Call(purpose="generate", model=client.model.name, request=subject)
            await client.answer(call, _no_gate, self._gateway.send)
            self.warm |= call.cached
            return Reply(call.completions, usage=call.usage, cost=call.usage.cost, notes=call.notes)

        async def result() -> Any:
            if kind == "recall":
                raise LookupError
            return subject[1]

        if kind == "keep":
            return await client.remember(subject[0], result, _no_gate)
        with suppress(LookupError):
            return [await client.remember(subject, result, _no_gate)]
        return []


async def _no_gate() -> None:
    pass
