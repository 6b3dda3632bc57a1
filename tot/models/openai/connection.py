"""The HTTP side: the openai SDK, imported late and off the event loop."""

from __future__ import annotations

import asyncio
import importlib
import os
import ssl
import threading
from functools import cache
from typing import TYPE_CHECKING, Any

import anyio
import anyio.to_thread

from tot.base.threads import current_loop
from tot.models.openai.endpoint import Endpoint
from tot.models.openai.failures import Failure
from tot.models.openai.response import Response, read_response

if TYPE_CHECKING:
    from openai import AsyncOpenAI

# All but the first are loaded on first use, which would be on the event loop.
_MODULES = ("openai", "aiohttp", "httpcore2", "encodings.idna")

_importing = threading.Lock()


class _Refusal(Exception):
    """Carries a response past the SDK, which would read an error's body without any limit."""

    def __init__(self, response: Response) -> None:
        self.response = response


class Connection:
    """The SDK's client for one endpoint, on one event loop: ours, or the user's `client`."""

    def __init__(self, endpoint: Endpoint, size: int, client: AsyncOpenAI | None = None) -> None:
        self._endpoint = endpoint
        self._size = size
        self._sdk = client
        self._is_ours = client is None
        self._options: Any = {"headers": endpoint.headers, "max_retries": 0}
        self._opening: anyio.Event | None = None

    async def open(self) -> None:
        """Import the SDK and make its client, once, off the event loop."""
        while self._sdk is None:
            if self._opening is not None:
                await self._opening.wait()
                continue
            self._opening = anyio.Event()
            try:
                on_asyncio = isinstance(current_loop(), asyncio.AbstractEventLoop)
                self._sdk = await anyio.to_thread.run_sync(
                    self._make_sdk, on_asyncio, abandon_on_cancel=True
                )
            finally:
                self._opening.set()
                self._opening = None

    async def post(self, body: bytes, timeout: float, url: str | None = None) -> Response:
        """Send one request, by default for a chat completion, or raise `Failure`."""
        assert self._sdk is not None
        url = url or f"{self._endpoint.url}/chat/completions"  # a bare path is parsed thrice
        return await self._send(self._sdk.post, url, timeout, content=body)

    async def get(self, url: str, timeout: float) -> Response:
        """Ask the server something else, or raise `Failure`."""
        assert self._sdk is not None
        return await self._send(self._sdk.get, url, timeout)

    async def aclose(self) -> None:
        """Close the sockets, unless they are the user's."""
        if self._sdk is not None and self._is_ours:
            await self._sdk.close()

    async def _send(self, method: Any, url: str, timeout: float, **body: bytes) -> Response:
        import httpx2
        import openai

        # The SDK's own time-outs do not fire while a server drips blank lines.
        with anyio.move_on_after(timeout):
            try:
                stream = await method(
                    url, cast_to=httpx2.Response, options=self._options, stream=True, **body
                )
                return await read_response(stream)
            except _Refusal as refusal:
                return refusal.response
            except openai.APIStatusError as error:  # the user's client has no hook of ours
                return Response(error.status_code, error.response.headers, error.response.content)
            except Exception as error:  # the SDK wraps only some of its transports' errors
                cause = error.__cause__ if isinstance(error, openai.APIError) else None
                unreached = isinstance(cause, httpx2.ConnectError) or _unreached(cause)
                raise Failure(
                    "unreachable" if unreached else "outage",
                    str(cause or error) or type(cause or error).__name__,
                ) from None
        raise Failure("outage", f"no whole reply within the timeout of {timeout:g} s")

    def _make_sdk(self, on_asyncio: bool) -> AsyncOpenAI:
        with _importing:
            _import_sdk()
        import httpx2
        import openai

        self._endpoint.guard_log("httpx2")
        client = openai.DefaultAioHttpClient if on_asyncio else openai.DefaultAsyncHttpxClient
        sdk = openai.AsyncOpenAI(
            base_url=self._endpoint.url,
            api_key="in the headers",
            default_query=self._endpoint.query,
            timeout=None,
            max_retries=0,
            http_client=client(
                limits=httpx2.Limits(max_connections=self._size, max_keepalive_connections=None),
                verify=_certificates(*map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR"))),
                event_hooks={"response": [_intercept_refusal]},
            ),
        )
        # The SDK's headers about this machine serve no reply, and cost CPU on every call.
        telemetry = [name for name in sdk.default_headers if name.startswith("X-Stainless-")]
        omitted = dict.fromkeys(
            ["Authorization", "X-Stainless-Retry-Count", *telemetry], openai.omit
        )
        self._options = {"headers": omitted | self._endpoint.headers}
        return sdk


@cache
def _import_sdk() -> None:
    """Spend over a second of CPU, which a fully cached run never pays."""
    for module in _MODULES:
        importlib.import_module(module)


@cache
def _certificates(*environment: str | None) -> ssl.SSLContext:
    """Load them once for each setting: it takes 60 ms, and every search may open a connection."""
    import httpx2

    return httpx2.create_ssl_context()


def _unreached(error: BaseException | None) -> bool:
    """The aiohttp transport reports a refused connection as a time-out, with the truth behind."""
    return error is not None and hasattr(error.__cause__, "os_error")


async def _intercept_refusal(stream: Any) -> None:
    if not stream.is_success:
        raise _Refusal(await read_response(stream))
