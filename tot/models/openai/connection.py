"""HTTP to one endpoint, on one event loop.

Under asyncio a request goes straight to aiohttp, at a fraction of the openai SDK's CPU time. Under
trio or behind a proxy it goes through httpx2, and a user's own SDK client is used as it is.
"""

import asyncio
import importlib
import json
import os
import ssl
import threading
from collections.abc import Mapping
from contextlib import aclosing
from functools import cache
from typing import Any
from urllib.parse import urlencode, urlsplit

import anyio

from tot.base.threads import current_loop, in_thread
from tot.models.openai.endpoint import Endpoint
from tot.models.openai.response import Response, read_body, read_json
from tot.models.sending.failures import Failure

_KEEP_ALIVE_SECONDS = 5
_importing = threading.Lock()
_to_json = json.JSONEncoder(separators=(",", ":")).encode


class Connection:
    """A pool of sockets to an endpoint, or the user's SDK `client`."""

    def __init__(self, endpoint: Endpoint, client: Any = None) -> None:
        self._endpoint = endpoint
        self._query = "" if client else urlencode(endpoint.query)  # a client adds its own
        self._http = client
        self._send = self._by_sdk
        self._is_ours = client is None
        self._opening = anyio.Lock()

    async def open(self) -> None:
        """Make the pool, once. Imports and certificates are loaded off the event loop."""
        if self._http is not None:
            return
        async with self._opening:
            if self._http is None:
                on_asyncio = isinstance(current_loop(), asyncio.AbstractEventLoop)
                self._make_pool(*await in_thread(_prepare, self._endpoint, on_asyncio))

    async def request(self, url: str, body: object, timeout: float) -> dict[str, Any]:
        """Post a body or, without one, get. Return the reply's JSON object, or raise `Failure`."""
        content = _to_json(body).encode() if body else None
        if self._query:
            url += ("&" if "?" in url else "?") + self._query
        response = None
        # A library's own time-outs do not fire while a server drips blank lines.
        with anyio.move_on_after(timeout):
            try:
                response = await self._send("POST" if body else "GET", url, content)
            except Exception as error:
                cause = error if self._is_ours else error.__cause__ or error
                unreached = type(cause).__name__ == "ConnectError" or any(
                    hasattr(each, "os_error") for each in (cause, cause.__cause__)
                )
                words = str(cause) or type(cause).__name__
                raise Failure("unreachable" if unreached else "outage", words) from None
        if response is None:
            raise Failure("outage", f"no whole reply within the timeout of {timeout:g} s")
        return read_json(response)

    async def aclose(self) -> None:
        """Close the sockets, unless they are the user's."""
        if self._http is not None and self._is_ours:
            await self._http.__aexit__(None, None, None)

    def _make_pool(self, use_aiohttp: bool, tls: ssl.SSLContext | bool) -> None:
        """It needs no limit of its own: the model limits its calls in flight."""
        headers = _headers(self._endpoint.headers)
        if use_aiohttp:
            import aiohttp

            pool = aiohttp.TCPConnector(ssl=tls, limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS)
            self._send = self._by_aiohttp
            self._http = aiohttp.ClientSession(
                connector=pool, headers=headers, timeout=aiohttp.ClientTimeout()
            )
        else:
            import httpx2

            self._endpoint.guard_log("httpx2")
            self._send = self._by_httpx
            self._http = httpx2.AsyncClient(
                headers=headers,
                verify=tls,
                timeout=None,
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
                trust_env=self._endpoint.allows_proxy,
            )

    async def _by_aiohttp(self, method: str, url: str, content: bytes | None) -> Response:
        async with self._http.request(method, url, data=content, allow_redirects=False) as reply:
            return Response(reply.status, reply.headers, await read_body(reply.content.iter_any()))

    async def _by_httpx(self, method: str, url: str, content: bytes | None) -> Response:
        request = self._http.build_request(method, url, content=content)
        return await _read_stream(await self._http.send(request, stream=True))

    async def _by_sdk(self, method: str, url: str, content: bytes | None) -> Response:
        import httpx2
        import openai

        send, body = (self._http.post, {"content": content}) if content else (self._http.get, {})
        options = {"headers": self._endpoint.headers, "max_retries": 0}
        try:
            stream = await send(url, cast_to=httpx2.Response, options=options, stream=True, **body)
        except openai.APIStatusError as error:
            return Response(error.status_code, error.response.headers, error.response.content)
        return await _read_stream(stream)


async def _read_stream(stream: Any) -> Response:
    try:
        async with aclosing(stream.aiter_bytes()) as chunks:
            return Response(stream.status_code, stream.headers, await read_body(chunks))
    finally:
        with anyio.CancelScope(shield=True):
            await stream.aclose()


def _prepare(endpoint: Endpoint, on_asyncio: bool) -> tuple[bool, ssl.SSLContext | bool]:
    """Choose and import the library, which a fully cached run never needs. This blocks."""
    with _importing:
        from urllib.request import getproxies, proxy_bypass

        url = urlsplit(endpoint.url)
        has_proxy = getproxies().keys() & {url.scheme, "all"} and not proxy_bypass(url.netloc)
        use_aiohttp = on_asyncio and not (has_proxy and endpoint.allows_proxy)
        for module in ("encodings.idna", "aiohttp" if use_aiohttp else "httpcore2"):
            importlib.import_module(module)
        if use_aiohttp and url.scheme == "http":
            return True, True
        return use_aiohttp, _certificates(*map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR")))


@cache
def _certificates(*environment: str | None) -> ssl.SSLContext:
    """Load the system's once for each setting: it takes 60 ms, and every search may connect."""
    import httpx2

    return httpx2.create_ssl_context()


def _headers(own: Mapping[str, str]) -> dict[str, str]:
    """Add those that the openai SDK takes from the environment."""
    lines = (
        line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    )
    pairs = [
        ("accept", "application/json"),
        ("content-type", "application/json"),
        ("user-agent", "tot-search"),
        ("openai-organization", os.environ.get("OPENAI_ORG_ID", "")),
        ("openai-project", os.environ.get("OPENAI_PROJECT_ID", "")),
        *((name, value) for name, _, value in lines if name.strip().lower() != "authorization"),
        *own.items(),
    ]
    return {name.strip().title(): value.strip() for name, value in pairs if value.strip()}
