"""The ASGI application."""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from tot.base.checks import require_counts, require_numbers, require_type
from tot.base.errors import InputError, ModelError
from tot.base.threads import in_thread
from tot.core import calls
from tot.core.budget import Budget
from tot.core.usage import Usage
from tot.engine.cap import CapReached, SpendCap
from tot.models.base import Model
from tot.models.client import Client
from tot.models.gateway import Gateway
from tot.result import Result
from tot.run import stream
from tot.serve.access import require_key, require_local
from tot.serve.errors import ApiError, as_api_error
from tot.serve.methods import Methods, Plan, Poser
from tot.serve.replies import (
    TRANSFER_SECONDS,
    StreamedReply,
    WholeReply,
    error_response,
    json_response,
)
from tot.serve.request import ChatRequest, read_request
from tot.serve.runs import Runs

# The SDK gives up after 600 seconds, and would then send the request again.
REQUEST_BUDGET = Budget(calls=200, seconds=540, nodes=10_000)
MAX_BODY_BYTES = 8_000_000
MAX_K = 64
MAX_SEARCHES = 256
KEEP_SECONDS = 3_600

_PAGE_HEADERS = {"cache-control": "no-store", "x-frame-options": "DENY"}


class App:
    """An ASGI application that answers OpenAI's chat completion requests by search.

    Mounted in another application it gets no lifespan events. Use `async with app` in that one's
    lifespan, or the model is opened and closed for each request.

    Args:
        model: A Model or a name; see `find_model` for the default.
        tasks: More names for a request's `model`: each a Domain, or a function from the last
            message's text to a Task.
        api_key: What clients must send. Without one, only programs on this machine are served.
        check_access: False serves everyone, for an application that checks callers itself.
        budget: The limits of one request, which a client can lower.
        cap: The calls, tokens and dollars that all requests together may use.
        max_k: The largest `k` or `b` that a request may name.
        max_searches: The most requests in flight. Any more are refused.
        max_body_bytes: The largest request.
        keep_seconds: How long a run's page is served.
        gateway: The command's settings for the models that a task names.
    """

    def __init__(
        self,
        model: Model | str | None = None,
        *,
        tasks: Mapping[str, Poser] | None = None,
        api_key: str | None = None,
        check_access: bool = True,
        budget: Budget = REQUEST_BUDGET,
        cap: Budget | None = None,
        max_k: int = MAX_K,
        max_searches: int = MAX_SEARCHES,
        max_body_bytes: int = MAX_BODY_BYTES,
        keep_seconds: float = KEEP_SECONDS,
        gateway: Gateway | None = None,
    ) -> None:
        cap = cap or Budget()
        require_type(Budget, "a Budget, such as Budget(dollars=5)", budget=budget, cap=cap)
        require_counts(max_k=max_k, max_searches=max_searches, max_body_bytes=max_body_bytes)
        require_numbers(keep_seconds=keep_seconds)
        if api_key is not None and not (api_key.isascii() and api_key.split() == [api_key]):
            raise InputError("the API key must be one word of ASCII, and not empty")
        if api_key is not None and not check_access:
            raise InputError("with check_access=False the api_key would not be checked")
        self._model = model
        self._api_key = api_key
        self._checks_access = check_access
        self._budget = budget
        self._max_searches = max_searches
        self._max_body_bytes = max_body_bytes
        self._methods = Methods(tasks or {}, budget, max_k)
        self._cap = SpendCap(cap)
        self._gateway = replace(gateway or Gateway(), send=self._send)
        self._runs = Runs(keep_seconds)
        self._created = int(time.time())
        self._in_flight = 0
        self._searches: set[anyio.CancelScope] = set()
        self._deadline = math.inf
        self._exits = AsyncExitStack()
        routes = [
            Route("/v1/chat/completions", _Endpoint(self._complete), methods=["POST"]),
            Route("/v1/models", self._list_models),
            Route("/v1/models/{name}", self._list_models),
            Route("/v1/runs/{name}", self._show_run),
        ]
        self._router = Router(routes, False, _not_found, lifespan=self._lifespan)

    @property
    def spent(self) -> Usage:
        """What counts against the cap so far."""
        return self._cap.total

    def stop(self, grace_seconds: float = 0) -> None:
        """Take no more requests. Searches that outlast the grace answer with their best so far."""
        self._deadline = min(self._deadline, anyio.current_time() + grace_seconds)
        for search in self._searches:
            search.deadline = self._deadline

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            model = await exits.enter_async_context(self._gateway.open(self._model))
            await (client := model.open_clients.current).open()
            client.require_price(self._budget)
            client.require_price(self._cap.limit)
            self._exits.push_async_exit(exits.pop_all())
        self._deadline = math.inf
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._exits.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve one connection's request."""
        try:
            await self._router(scope, receive, send)
        except ApiError as error:
            await error_response(error)(scope, receive, send)

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        async with self:
            yield

    def _admit(self, request: Request, *, is_page: bool = False) -> None:
        if self._api_key is not None:
            require_key(request, self._api_key, is_page=is_page)
        elif self._checks_access:
            require_local(request)

    async def _list_models(self, request: Request) -> Response:
        self._admit(request)
        models = {
            name: {"id": name, "object": "model", "created": self._created, "owned_by": "tot"}
            for name in self._methods.names
        }
        if (name := request.path_params.get("name")) is None:
            return json_response({"object": "list", "data": list(models.values())})
        if name not in models:
            raise ApiError(404, f"There is no model {name!r:.60} here.", code="model_not_found")
        return json_response(models[name])

    async def _show_run(self, request: Request) -> Response:
        self._admit(request, is_page=True)
        if (result := self._runs.get(request.path_params["name"])) is None:
            raise ApiError(404, "There is no such run, or it is no longer kept.")
        return HTMLResponse(await in_thread(result.to_html), headers=_PAGE_HEADERS)

    async def _complete(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = Request(scope, receive)
        self._admit(http)
        with self._one_more(), suppress(ClientDisconnect):
            body = await _read_body(http, self._max_body_bytes)
            request = read_request(body)
            name = f"chatcmpl-{secrets.token_hex(12)}"
            # Without a seed of its own, a request would get the cached replies of an equal one.
            seed = secrets.randbits(48) if request.seed is None else request.seed
            base = str(http.url).partition("?")[0].removesuffix("/chat/completions")
            run = {"id": name, "url": f"{base}/runs/{name}", "seed": seed}
            reply = _reply_to(request, send, run)
            async with anyio.create_task_group() as group:
                group.start_soon(_cancel_on_leaving, receive, group.cancel_scope)
                if isinstance(reply, StreamedReply):
                    group.start_soon(reply.ping)
                keep = partial(self._runs.keep, name, request_bytes=len(body))
                await self._answer(request, seed, reply, keep)
                group.cancel_scope.cancel()

    @contextmanager
    def _one_more(self) -> Iterator[None]:
        if self._deadline < math.inf:
            raise ApiError(503, "The server is shutting down.", code="shutting_down", retry=True)
        if self._in_flight >= self._max_searches:
            message = f"This server runs at most {self._max_searches:,} searches at once."
            raise ApiError(429, message, code="too_many_searches", retry=True)
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1

    async def _answer(
        self, request: ChatRequest, seed: int, reply: WholeReply, keep: Callable[[Result], None]
    ) -> None:
        result = completion = None
        error: Exception | None = None
        try:
            async with self._gateway.open(self._model) as model:
                plan = await self._methods.plan(request, model)
                result, error = await self._search(plan, model, seed, reply)
            keep(result)
            completion = plan.reply(result)
        except Exception as raised:
            error = raised
        if result is None or completion is None:
            await reply.fail(as_api_error(error or _no_answer(result)), result)
        else:
            await reply.answer(completion, result)

    async def _search(
        self, plan: Plan, model: Model, seed: int, reply: WholeReply
    ) -> tuple[Result, ModelError | None]:
        """Run a search. One that fails or is stopped may still have an answer that was paid for."""
        error = None
        async with stream(
            plan.task,
            strategy=plan.strategy,
            model=model,
            budget=plan.budget,
            seed=seed,
            gateway=self._gateway,
        ) as run:
            with self._stoppable():
                try:
                    async for event in run:
                        await reply.progress(event)
                except ModelError as raised:
                    error = raised
        return run.result, error

    async def _send(self, client: Client, request: calls.Request) -> calls.Reply:
        """Send under the cap. An upstream's own words stay out of every note, page and log."""
        try:
            return await self._cap.send(client, request)
        except CapReached:
            raise
        except ModelError as error:
            what = error.summary or ("refused the request" if error.kind == "request" else "failed")
            raise ModelError(f"The model behind this server {what}.", kind=error.kind) from None

    @contextmanager
    def _stoppable(self) -> Iterator[None]:
        with anyio.CancelScope(deadline=self._deadline) as scope:
            self._searches.add(scope)
            try:
                yield
            finally:
                self._searches.remove(scope)


class _Endpoint:
    """Starlette hands a function a Request, and only an object the connection itself."""

    def __init__(self, handle: ASGIApp) -> None:
        self._handle = handle

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._handle(scope, receive, send)


async def _not_found(scope: Scope, receive: Receive, send: Send) -> None:
    raise ApiError(404, "This server has /v1/chat/completions and /v1/models.", code="unknown_url")


async def _read_body(request: Request, most: int) -> bytes:
    # A web page can send a form or plain text to any address without asking, but not JSON.
    kind = request.headers.get("content-type", "").partition(";")[0]
    if kind.strip().lower() != "application/json":
        raise ApiError(415, "The Content-Type must be application/json.")
    too_large = ApiError(413, f"A request may be at most {most:,} bytes.", code="body_too_large")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    body = bytearray()
    with anyio.move_on_after(TRANSFER_SECONDS):
        async for part in request.stream():
            body += part
            if len(body) > most:
                raise too_large
        return bytes(body)
    raise ApiError(408, f"The request did not arrive within {TRANSFER_SECONDS} seconds.")


def _reply_to(request: ChatRequest, send: Send, run: Mapping[str, Any]) -> WholeReply:
    if not request.stream:
        return WholeReply(send, request.model, run)
    usage = bool((request.stream_options or {}).get("include_usage"))
    return StreamedReply(send, request.model, run, usage=usage)


async def _cancel_on_leaving(receive: Receive, scope: anyio.CancelScope) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    scope.cancel()


def _no_answer(result: Result | None) -> ApiError:
    assert result is not None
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
