"""The ASGI application: its routes, and who gets through to them."""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

import anyio
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import InstanceOf, SkipValidation, StrictBool
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import HTMLResponse, Response
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from tot.base.checks import Count, Number, checked
from tot.base.errors import InputError, ModelError
from tot.base.threads import in_thread
from tot.core.budget import Budget, combine
from tot.core.calls import Completion, Reply, Request
from tot.core.usage import Usage
from tot.engine.cap import CapReached
from tot.models.base import Model
from tot.models.client import Client
from tot.models.gateway import Gateway
from tot.run import prepare
from tot.serve.access import read_body, require_key, require_local
from tot.serve.account import spend_cap
from tot.serve.errors import SHUTTING_DOWN, ApiError, as_api_error, no_answer
from tot.serve.methods import Catalog, TaskMaker
from tot.serve.monitoring import LogEntry, Monitor
from tot.serve.replies import ChatExchange, Exchange, json_response
from tot.serve.responses import ResponsesExchange
from tot.serve.runs import Runs, SharedRuns

# The SDK gives up after 600 seconds, and would then send the request again.
REQUEST_BUDGET = Budget(calls=200, seconds=540, nodes=10_000)
MAX_BODY_BYTES = 8_000_000
MAX_K = 64
MAX_SEARCHES = 256
KEEP_SECONDS = 3_600

_PAGE_HEADERS = {"cache-control": "no-store", "x-frame-options": "DENY"}
_EXCHANGES: dict[str, type[Exchange]] = {
    "/v1/chat/completions": ChatExchange,
    "/v1/responses": ResponsesExchange,
}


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
        budget: The limits of one request, which a client can lower. Any that it leaves out stay.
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

    @checked
    def __init__(
        self,
        model: SkipValidation[Model | str | None] = None,
        *,
        tasks: Mapping[str, TaskMaker] | None = None,
        api_key: str | None = None,
        check_access: StrictBool = True,
        budget: InstanceOf[Budget] = REQUEST_BUDGET,
        cap: InstanceOf[Budget] | None = None,
        max_k: Count = MAX_K,
        max_searches: Count = MAX_SEARCHES,
        max_body_bytes: Count = MAX_BODY_BYTES,
        keep_seconds: Number = KEEP_SECONDS,
        models: Mapping[str, Model] | None = None,
        methods: Mapping[str, str] | None = None,
        cap_file: str | Path | None = None,
        pages_dir: str | Path | None = None,
        gateway: InstanceOf[Gateway] | None = None,
    ) -> None:
        if api_key is not None and not (api_key.isascii() and api_key.split() == [api_key]):
            raise InputError("the API key must be one word of ASCII, and not empty")
        if api_key is not None and not check_access:
            raise InputError("with check_access=False the api_key would not be checked")
        self._api_key = api_key
        self._checks_access = check_access
        self._model = model
        self._budget = combine(REQUEST_BUDGET, budget)
        self._max_searches = max_searches
        self._max_body_bytes = max_body_bytes
        self._catalog = Catalog(tasks or {}, models or {}, methods or {}, self._budget, max_k)
        self._cap = spend_cap(cap or Budget(), cap_file)
        self._gateway = replace(gateway or Gateway(), send=self._send)
        self._runs = SharedRuns(keep_seconds, Path(pages_dir)) if pages_dir else Runs(keep_seconds)
        self._monitor = Monitor(self._cap)
        self._created = int(time.time())
        self._searches: set[anyio.CancelScope] = set()  # one for each request in flight
        self._deadline = math.inf
        self._exits = AsyncExitStack()

    @property
    def spent(self) -> Usage:
        """What counts against the cap so far."""
        return self._cap.read_total()

    def stop(self, grace_seconds: float = 0) -> None:
        """Take no more requests. Searches that outlast the grace answer with their best so far."""
        self._deadline = min(self._deadline, anyio.current_time() + grace_seconds)
        for search in self._searches:
            search.deadline = self._deadline

    async def __aenter__(self) -> Self:
        """Open the models, and check all that would make every request fail."""
        async with AsyncExitStack() as exits:
            served = await exits.enter_async_context(self._gateway.open(self._model))
            for model in (served, *self._catalog.models.values()):
                await exits.enter_async_context(model)
                await (client := model.open_clients.current).open()
                client.require_price(self._budget)
                client.require_price(self._cap.limit)
            await self._catalog.check(served)
            self._exits.push_async_exit(exits.pop_all())
        self._deadline = math.inf
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._exits.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve one request, and count and log it."""
        if scope["type"] != "http":
            return await Router(lifespan=self._lifespan)(scope, receive, send)
        route, name = _route(scope["path"].removeprefix(scope.get("root_path", "")))
        http, entry = HttpRequest(scope, receive), LogEntry(route)
        try:
            self._admit(http, route)
            if route in _EXCHANGES:
                await self._complete(http, _EXCHANGES[route](send), entry)
            else:
                response, entry.status = await self._get(route, name), 200
                await response(scope, receive, send)
        except ApiError as error:
            entry.status, entry.code = error.status, error.code
            await json_response(error.body, error.status, **error.headers)(scope, receive, send)
        except Exception:
            entry.status = 500
            raise
        finally:
            self._monitor.record(entry)

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        async with self:
            yield

    def _admit(self, http: HttpRequest, route: str) -> None:
        if route == "/{unknown}":
            message = "This server has /v1/chat/completions, /v1/responses and /v1/models."
            raise ApiError(404, message, code="unknown_url")
        verb = "POST" if route in _EXCHANGES else "GET"
        if http.method.replace("HEAD", "GET") != verb:
            raise ApiError(405, f"Use {verb}.", headers={"allow": verb})
        if route != "/health" and self._api_key is not None:
            require_key(http, self._api_key, is_page=route == "/v1/runs/{name}")
        elif route != "/health" and self._checks_access:
            require_local(http)
        if self._deadline < math.inf and (route == "/health" or route in _EXCHANGES):
            raise ApiError(503, SHUTTING_DOWN, code="shutting_down", retry=True)

    async def _get(self, route: str, name: str) -> Response:
        if route == "/health":
            return json_response({"status": "ok"})
        if route == "/metrics":
            return Response(self._monitor.metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
        if route == "/v1/runs/{name}":
            if (result := await self._runs.get(name)) is None:
                raise ApiError(404, "There is no such run, or it is no longer kept.")
            return HTMLResponse(await in_thread(result.to_html), headers=_PAGE_HEADERS)
        async with self._gateway.open(self._model) as served:
            about = {"object": "model", "created": self._created, "owned_by": "tot"}
            models = {each: {"id": each, **about} for each in self._catalog.names(served)}
        if route == "/v1/models":
            return json_response({"object": "list", "data": list(models.values())})
        if name not in models:
            raise ApiError(404, f"There is no model {name!r:.60} here.", code="model_not_found")
        return json_response(models[name])

    async def _complete(self, http: HttpRequest, exchange: Exchange, entry: LogEntry) -> None:
        if len(self._searches) >= self._max_searches:
            message = f"This server runs at most {self._max_searches:,} searches at once."
            raise ApiError(429, message, code="too_many_searches", retry=True)
        self._searches.add(stoppable := anyio.CancelScope())
        async with anyio.create_task_group() as group:
            self._monitor.in_flight.inc()
            try:
                exchange.read(body := await read_body(http, self._max_body_bytes))
                entry.id, entry.size = exchange.id, len(body)
                group.start_soon(_cancel_on_leaving, http.receive, group.cancel_scope)
                if exchange.request.stream:
                    exchange.start_stream(group)
                replies, usage = await self._search(http, exchange, entry, stoppable)
            except ClientDisconnect:
                pass
            except Exception as raised:
                error = as_api_error(raised)
                entry.status, entry.code = error.status, error.code
                await exchange.fail(error)
            else:
                entry.status = 200
                await exchange.answer(replies, usage)
            finally:
                self._searches.remove(stoppable)
                self._monitor.in_flight.dec()
                group.cancel_scope.cancel()

    async def _search(
        self, http: HttpRequest, exchange: Exchange, entry: LogEntry, stoppable: anyio.CancelScope
    ) -> tuple[Sequence[Completion], Usage]:
        """Return what the client gets. A search that ran is logged and kept, however it ends."""
        request, failure = exchange.request, None
        async with AsyncExitStack() as exits:
            served = await exits.enter_async_context(self._gateway.open(self._model))
            chosen = self._catalog.select(request.model, served)
            entry.method = chosen.label
            task, replies_in = await self._catalog.task(request, chosen)
            try:
                runner = await prepare(
                    task,
                    exits,
                    exchange.tell if request.stream and exchange.wants_progress else None,
                    strategy=chosen.method,
                    model=chosen.model,
                    budget=self._catalog.budget(task, chosen),
                    # With a fixed default it would get the cached replies of an equal request.
                    seed=secrets.randbits(48) if request.seed is None else request.seed,
                    gateway=self._gateway,
                )
            except InputError as error:
                raise ApiError(400, str(error), param="model") from None
            for note in self._catalog.notes(request, chosen):
                runner.state.ledger.note(note)
            try:
                with stoppable:
                    await runner.execute()
            except ModelError as error:
                failure = error
            finally:
                result = entry.result = runner.result
                base = str(http.url).partition("?")[0].removesuffix(entry.route)
                exchange.report(result, f"{base}/v1/runs/{exchange.id}")
                await self._runs.keep(exchange.id, result, entry.size)
        # A search that failed or was stopped may still have an answer that was paid for.
        if replies := replies_in(result):
            return replies, result.usage
        raise failure or no_answer(result)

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


def _route(path: str) -> tuple[str, str]:
    """Return a path's pattern, and the name in it."""
    for prefix in ("/v1/models/", "/v1/runs/"):
        if path.startswith(prefix):
            return f"{prefix}{{name}}", path.removeprefix(prefix)
    is_known = path in _EXCHANGES or path in ("/v1/models", "/health", "/metrics")
    return path if is_known else "/{unknown}", ""


async def _cancel_on_leaving(receive: Receive, scope: anyio.CancelScope) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    scope.cancel()
