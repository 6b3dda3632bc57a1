"""One HTTP request, from its body to the line in the log."""

from collections.abc import Awaitable, Callable

import anyio
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from tot.serve.errors import ApiError
from tot.serve.monitoring import Monitor, Outcome
from tot.serve.replies import TRANSFER_SECONDS, error_response

Handler = Callable[[Request, Send, Outcome], Awaitable[Response | None]]
"""Returns the response, unless it has sent one itself."""


class Endpoint(Route):
    """One route. Its errors get OpenAI's form, and each of its requests is counted and logged."""

    def __init__(self, verb: str | None, path: str, handler: Handler, monitor: Monitor) -> None:
        super().__init__(path, handler, methods=[verb or "GET"])
        self._verb = verb
        self._handler = handler
        self._monitor = monitor

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve one request."""
        outcome = Outcome(self.path_format)
        try:
            if (response := await self._respond(scope, receive, send, outcome)) is not None:
                outcome.status = response.status_code
                await response(scope, receive, send)
        except Exception:
            outcome.status = 500
            raise
        finally:
            self._monitor.record(outcome)

    async def _respond(
        self, scope: Scope, receive: Receive, send: Send, outcome: Outcome
    ) -> Response | None:
        try:
            if self._verb not in (None, scope["method"].replace("HEAD", "GET")):
                raise ApiError(405, f"Use {self._verb}.", headers={"allow": str(self._verb)})
            return await self._handler(Request(scope, receive), send, outcome)
        except ApiError as error:
            outcome.failed(error)
            return error_response(error)


async def read_body(request: Request, most: int) -> bytes:
    """Return a JSON body of at most so many bytes, or raise `ApiError`."""
    # A web page can send a form or plain text to any address without asking, but not JSON.
    kind = request.headers.get("content-type", "").partition(";")[0]
    if kind.strip().lower() != "application/json":
        raise ApiError(415, "The Content-Type must be application/json.")
    _require_size(int(request.headers.get("content-length", 0)), most)
    body = bytearray()
    with anyio.move_on_after(TRANSFER_SECONDS):
        async for part in request.stream():
            body += part
            _require_size(len(body), most)
        return bytes(body)
    raise ApiError(408, f"The request did not arrive within {TRANSFER_SECONDS} seconds.")


async def cancel_on_leaving(receive: Receive, scope: anyio.CancelScope) -> None:
    """Cancel a scope when the client closes its connection."""
    while (await receive())["type"] != "http.disconnect":
        pass
    scope.cancel()


def _require_size(size: int, most: int) -> None:
    if size > most:
        raise ApiError(413, f"A request may be at most {most:,} bytes.", code="body_too_large")
