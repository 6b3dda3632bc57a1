"""Running the search that answers a request."""

import math
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial

import anyio

from tot.base.errors import InputError, ModelError
from tot.core.budget import Budget
from tot.core.calls import Completion, Reply, Request
from tot.engine.cap import CapReached, SpendCap
from tot.models.base import Model
from tot.models.client import Client
from tot.models.gateway import Gateway
from tot.result import Result
from tot.run import prepare
from tot.serve.catalog import Catalog
from tot.serve.errors import ApiError
from tot.serve.methods import Methods, Plan
from tot.serve.monitoring import Outcome
from tot.serve.replies import WholeReply
from tot.serve.request import ChatRequest, check_request


class Searches:
    """A server's searches, which share its models and its cap, and can be stopped together.

    Attributes:
        deadline: When they are stopped, once the server is shutting down.
    """

    def __init__(
        self,
        model: Model | str | None,
        methods: Methods,
        catalog: Catalog,
        cap: SpendCap,
        gateway: Gateway,
    ) -> None:
        self.deadline = math.inf
        self._model = model
        self._methods = methods
        self._catalog = catalog
        self._cap = cap
        self._gateway = replace(gateway, send=self._send)
        self._running: set[anyio.CancelScope] = set()

    @asynccontextmanager
    async def opened(self, budget: Budget) -> AsyncIterator[None]:
        """Keep the models open, after checking all that would make every request fail."""
        async with AsyncExitStack() as exits:
            served = await exits.enter_async_context(self._gateway.open(self._model))
            for model in (served, *self._catalog.models.values()):
                await exits.enter_async_context(model)
                await (client := model.open_clients.current).open()
                client.require_price(budget)
                client.require_price(self._cap.limit)
            for name in self._catalog.methods:
                try:
                    choice = self._catalog.choose(name, served)
                    find = partial(self._catalog.find, served=served)
                    await self._methods.check(choice.method, choice.model, find)
                except ApiError as error:
                    raise InputError(f"the method {name}: {error}") from None
            self.deadline = math.inf
            yield

    async def names(self) -> list[str]:
        """List what a request's `model` may name."""
        async with self._gateway.open(self._model) as served:
            return self._catalog.names(served)

    def stop(self, grace_seconds: float) -> None:
        """Have the searches that outlast the grace answer with their best so far."""
        self.deadline = min(self.deadline, anyio.current_time() + grace_seconds)
        for search in self._running:
            search.deadline = self.deadline

    async def answer(
        self, request: ChatRequest, seed: int, reply: WholeReply, outcome: Outcome
    ) -> tuple[Sequence[Completion], Result]:
        """Return what the client gets. If this raises, any result is still left in `outcome`."""
        async with self._gateway.open(self._model) as served:
            outcome.method, request.model, model = self._catalog.choose(request.model, served)
            check_request(request)
            find = partial(self._catalog.find, served=served)
            plan = await self._methods.plan(request, model, find)
            error = await self._search(plan, seed, reply, outcome)
        assert outcome.result is not None
        # A search that failed or was stopped may still have an answer that was paid for.
        if replies := plan.replies(outcome.result):
            return replies, outcome.result
        raise error or _no_answer(outcome.result)

    async def _search(
        self, plan: Plan, seed: int, reply: WholeReply, outcome: Outcome
    ) -> ModelError | None:
        async with AsyncExitStack() as exits:
            runner = await prepare(
                plan.task,
                exits,
                reply.listener,
                model=plan.model,
                budget=plan.budget,
                seed=seed,
                gateway=self._gateway,
            )
            try:
                with self._stoppable():
                    await runner.execute()
            except ModelError as error:
                return error
            finally:
                outcome.result = runner.result
        return None

    async def _send(self, client: Client, request: Request) -> Reply:
        """Send under the cap. An upstream's own words stay out of every note, page and log."""
        try:
            return await self._cap.send(client, request)
        except CapReached:
            raise
        except ModelError as error:
            what = error.summary or ("refused the request" if error.kind == "request" else "failed")
            message = f"The model behind this server {what}."
            raise ModelError(message, kind=error.kind, code=error.code) from None

    @contextmanager
    def _stoppable(self) -> Iterator[None]:
        with anyio.CancelScope(deadline=self.deadline) as scope:
            self._running.add(scope)
            try:
                yield
            finally:
                self._running.remove(scope)


def _no_answer(result: Result) -> ApiError:
    if result.stop_reason == "interrupted":
        message = (
            f"The server is shutting down. seed={result.seed} resumes the search from the cache."
        )
        return ApiError(503, message, code="shutting_down", retry=True)
    if result.stop_reason == "budget":
        message = "The request's budget ended the search before it had an answer."
        return ApiError(422, " ".join([message, *result.notes]), code="budget_exceeded")
    message = "The search found no answer in the form that was asked for."
    return ApiError(422, " ".join([message, *result.notes]), code="no_answer")
