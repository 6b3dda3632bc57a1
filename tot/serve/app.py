"""The ASGI application: its routes, and who gets through to them."""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Self

import anyio
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from tot.base.checks import require_counts, require_numbers, require_type
from tot.base.concurrency import start_in
from tot.base.errors import InputError
from tot.base.threads import in_thread
from tot.core.budget import Budget
from tot.core.usage import Usage
from tot.models.base import Model
from tot.models.gateway import Gateway
from tot.serve.access import require_key, require_local
from tot.serve.account import spend_cap
from tot.serve.catalog import Catalog
from tot.serve.completions import ChatExchange
from tot.serve.endpoint import Endpoint, Handler, cancel_on_leaving, read_body
from tot.serve.errors import ApiError, as_api_error
from tot.serve.methods import Methods, Poser
from tot.serve.monitoring import Monitor, Outcome
from tot.serve.replies import Exchange, StreamedReply, WholeReply, json_response
from tot.serve.responses import ResponsesExchange
from tot.serve.runs import Runs, SharedRuns
from tot.serve.searches import Searches

# The SDK gives up after 600 seconds, and would then send the request again.
REQUEST_BUDGET = Budget(calls=200, seconds=540, nodes=10_000)
MAX_BODY_BYTES = 8_000_000
MAX_K = 64
MAX_SEARCHES = 256
KEEP_SECONDS = 3_600

_PAGE_HEADERS = {"cache-control": "no-store", "x-frame-options": "DENY"}


class App:
    """An ASGI application that answers OpenAI's chat and Responses requests by search.

    Mounted in another application it gets no lifespan events. Use `async with app` in that one's
    lifespan, or the model is opened and closed for each request.

    Args:
        model: A Model or a name, which answers unless a request names another; see `find_model`
            for the default.
        tasks: More names for a request's `model`: each a Domain, or a function from the last
            message's text to a Task.
        api_key: What clients must send. Without one, only programs on this machine are served.
        check_access: False serves everyone, for an application that checks callers itself.
        budget: The limits of one request, which a client can lower.
        cap: The calls, tokens and dollars that all requests together may use.
        max_k: The largest `k`, `b` or `n` that a request may name.
        max_searches: The most requests in flight. Any more are refused.
        max_body_bytes: The largest request.
        keep_seconds: How long a run's page is served. Only the latest 256 runs are kept, and
            fewer if they hold over 128 MB.
        models: More models, by the names that requests use.
        methods: Names for methods, as in `{"thorough": "default k=16"}`.
        cap_file: Where to count what is spent. Processes that name one file share the cap, which
            also outlasts them. It must be on a local disk.
        pages_dir: A folder in which processes share their runs' pages, which hold prompts. By
            default these stay in memory.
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
        models: Mapping[str, Model] | None = None,
        methods: Mapping[str, str] | None = None,
        cap_file: str | PathLike[str] | None = None,
        pages_dir: str | PathLike[str] | None = None,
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
        self._api_key = api_key
        self._checks_access = check_access
        self._budget = budget
        self._max_searches = max_searches
        self._max_body_bytes = max_body_bytes
        planner = Methods(tasks or {}, budget, max_k)
        catalog = Catalog(planner.names, models or {}, methods or {})
        self._cap = spend_cap(cap, cap_file)
        self._searches = Searches(model, planner, catalog, self._cap, gateway or Gateway())
        self._runs = SharedRuns(keep_seconds, Path(pages_dir)) if pages_dir else Runs(keep_seconds)
        self._monitor = Monitor(self._cap)
        self._created = int(time.time())
        self._in_flight = 0
        self._exits = AsyncExitStack()
        self._router = self._make_router()

    @property
    def spent(self) -> Usage:
        """What counts against the cap so far."""
        return self._cap.read_total()

    def stop(self, grace_seconds: float = 0) -> None:
        """Take no more requests. Searches that outlast the grace answer with their best so far."""
        self._searches.stop(grace_seconds)

    async def __aenter__(self) -> Self:
        await self._exits.enter_async_context(self._searches.opened(self._budget))
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._exits.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve one connection's request."""
        await self._router(scope, receive, send)

    def _make_router(self) -> Router:
        handlers: list[tuple[str, str, Handler]] = [
            ("POST", "/v1/chat/completions", partial(self._complete, ChatExchange)),
            ("POST", "/v1/responses", partial(self._complete, ResponsesExchange)),
            ("GET", "/v1/models", self._list_models),
            ("GET", "/v1/models/{name}", self._list_models),
            ("GET", "/v1/models/{name:path}", self._list_models),  # as in lab/model
            ("GET", "/v1/runs/{name}", self._show_run),
            ("GET", "/health", self._tell_health),
            ("GET", "/metrics", self._show_metrics),
        ]
        routes = [Endpoint(*each, self._monitor) for each in handlers]
        unknown = Endpoint(None, "/{unknown}", _not_found, self._monitor)
        return Router(routes, False, unknown.handle, lifespan=self._lifespan)

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        async with self:
            yield

    def _admit(self, request: Request, *, is_page: bool = False) -> None:
        if self._api_key is not None:
            require_key(request, self._api_key, is_page=is_page)
        elif self._checks_access:
            require_local(request)

    def _require_running(self) -> None:
        if self._searches.deadline < math.inf:
            raise ApiError(503, "The server is shutting down.", code="shutting_down", retry=True)

    async def _tell_health(self, *_: object) -> Response:
        self._require_running()
        return json_response({"status": "ok"})

    async def _show_metrics(self, request: Request, *_: object) -> Response:
        self._admit(request)
        return Response(self._monitor.metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def _list_models(self, request: Request, *_: object) -> Response:
        self._admit(request)
        models = {
            name: {"id": name, "object": "model", "created": self._created, "owned_by": "tot"}
            for name in await self._searches.names()
        }
        if (name := request.path_params.get("name")) is None:
            return json_response({"object": "list", "data": list(models.values())})
        if name not in models:
            raise ApiError(404, f"There is no model {name!r:.60} here.", code="model_not_found")
        return json_response(models[name])

    async def _show_run(self, request: Request, *_: object) -> Response:
        self._admit(request, is_page=True)
        if (result := await self._runs.get(request.path_params["name"])) is None:
            raise ApiError(404, "There is no such run, or it is no longer kept.")
        return HTMLResponse(await in_thread(result.to_html), headers=_PAGE_HEADERS)

    async def _complete(
        self, read: Callable[[bytes], Exchange], http: Request, send: Send, outcome: Outcome
    ) -> None:
        self._admit(http)
        with self._one_more(), suppress(ClientDisconnect):
            body = await read_body(http, self._max_body_bytes)
            exchange = read(body)
            request, outcome.id = exchange.request, exchange.id
            # Without a seed of its own, a request would get the cached replies of an equal one.
            seed = secrets.randbits(48) if request.seed is None else request.seed
            base = str(http.url).partition("?")[0].removesuffix(outcome.route)
            run = {"id": exchange.id, "url": f"{base}/v1/runs/{exchange.id}", "seed": seed}
            reply = (StreamedReply if request.stream else WholeReply)(send, exchange, run)
            async with anyio.create_task_group() as group:
                start_in(group, cancel_on_leaving, http.receive, group.cancel_scope)
                if isinstance(reply, StreamedReply):
                    start_in(group, reply.keep_informed)
                await self._answer(exchange, seed, reply, outcome, len(body))
                group.cancel_scope.cancel()

    async def _answer(
        self, exchange: Exchange, seed: int, reply: WholeReply, outcome: Outcome, size: int
    ) -> None:
        try:
            try:
                replies, result = await self._searches.answer(
                    exchange.request, seed, reply, outcome
                )
            finally:
                if outcome.result is not None:
                    await self._runs.keep(exchange.id, outcome.result, size)
        except Exception as raised:
            outcome.failed(error := exchange.reworded(as_api_error(raised)))
            await reply.fail(error, outcome.result)
        else:
            outcome.status = 200
            await reply.answer(replies, result)

    @contextmanager
    def _one_more(self) -> Iterator[None]:
        self._require_running()
        if self._in_flight >= self._max_searches:
            message = f"This server runs at most {self._max_searches:,} searches at once."
            raise ApiError(429, message, code="too_many_searches", retry=True)
        self._in_flight += 1
        self._monitor.in_flight.set(self._in_flight)
        try:
            yield
        finally:
            self._in_flight -= 1
            self._monitor.in_flight.set(self._in_flight)


async def _not_found(*_: object) -> None:
    message = "This server has /v1/chat/completions, /v1/responses and /v1/models."
    raise ApiError(404, message, code="unknown_url")
