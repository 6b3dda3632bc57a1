"""HTTP to one endpoint, on one event loop.

A request goes straight to aiohttp, at a fraction of the openai SDK's CPU time. The SDK serves where
aiohttp cannot: under trio, through a SOCKS proxy, and when the user gives a client of their own.
"""

import asyncio
import importlib
import json
import os
import re
import ssl
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing
from functools import cache
from typing import Any
from urllib.parse import urlencode, urlsplit

import anyio

from tot.base.errors import InputError
from tot.base.threads import current_loop, in_thread
from tot.models.openai.endpoint import Endpoint
from tot.models.sending.failures import LONGEST_MESSAGE, Cause, Failure, classify

MAX_REPLY_BYTES = 32 * 2**20

_KEEP_ALIVE_SECONDS = 5
_HEADERS = {
    "Accept": "application/json",
    "Content-Type": "application/json",
    "User-Agent": "tot-search",
}
_importing = threading.Lock()
_to_json = json.JSONEncoder(separators=(",", ":")).encode

_Response = tuple[int, Mapping[str, str], bytes | None]  # the arguments of `read_json`


class Connection:
    """A pool of sockets to an endpoint, or the user's SDK `client`."""

    def __init__(self, endpoint: Endpoint, client: Any = None) -> None:
        self._endpoint = endpoint
        self._query = "" if client else urlencode(endpoint.query)  # a client adds its own
        self._http = client
        self._send = self._by_sdk
        self._headers: dict[str, Any] = {} if client else dict(_HEADERS)
        self._is_ours = client is None
        self._opening = anyio.Lock()

    async def request(self, route: str, body: object, timeout: float) -> dict[str, Any]:
        """Post a body or, without one, get. Return the reply's JSON object, or raise `Failure`."""
        endpoint, content = self._endpoint, _to_json(body).encode() if body else None
        url = f"{endpoint.url}/{route}"
        if route.startswith("../"):  # beside /v1, not under it
            url = endpoint.url.removesuffix("/v1") + route.removeprefix("..")
        if self._query:
            url += ("&" if "?" in url else "?") + self._query
        headers = endpoint.headers
        try:
            return read_json(*await self._exchange(url, headers, content, timeout))
        except Failure as failure:
            if failure.cause is not Cause.KEY or endpoint.on_demand.keys() <= headers.keys():
                raise
        endpoint.headers = headers | endpoint.on_demand
        return read_json(*await self._exchange(url, endpoint.headers, content, timeout))

    async def open(self) -> None:
        """Make the pool, once. It needs no limit of its own: the model limits its calls in flight.

        Raises:
            InputError: The environment's proxy or certificates cannot be used.
        """
        if self._http is not None:
            return
        async with self._opening:
            if self._http is not None:
                return
            proxy = await in_thread(_proxy_for, self._endpoint)
            on_asyncio = isinstance(current_loop(), asyncio.AbstractEventLoop)
            if not on_asyncio or (proxy and not proxy.startswith("http")):
                self._http = await in_thread(self._make_sdk, proxy)
                return
            aiohttp, tls = await in_thread(self._prepare, "aiohttp", proxy)
            pool = aiohttp.TCPConnector(ssl=tls, limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS)
            no_timeout = aiohttp.ClientTimeout()
            self._http = aiohttp.ClientSession(connector=pool, proxy=proxy, timeout=no_timeout)
            self._send = self._by_aiohttp

    async def aclose(self) -> None:
        """Close the sockets, unless they are the user's."""
        if self._http is not None and self._is_ours:
            await self._http.close()

    def _prepare(self, library: str, proxy: str | None) -> tuple[Any, ssl.SSLContext | bool]:
        """Import the library and load the certificates, which would stall the event loop."""
        with _importing:
            importlib.import_module("encodings.idna")
            module = importlib.import_module(library)
            if library == "aiohttp" and "https:" not in f"{self._endpoint.url} {proxy}":
                return module, True
            return module, _certificates(*map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR")))

    def _make_sdk(self, proxy: str | None) -> Any:
        import httpx2

        openai, tls = self._prepare("openai", proxy)
        unlimited = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
        try:
            pool = httpx2.AsyncClient(verify=tls, proxy=proxy, limits=unlimited, trust_env=False)
        except (ImportError, ValueError):
            raise InputError(
                "the proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. It must start "
                "with http://, or with socks5:// after `pip install socksio`. Or set NO_PROXY."
            ) from None
        self._endpoint.guard_log()
        url = self._endpoint.url
        sdk = openai.AsyncOpenAI(base_url=url, api_key="none", timeout=None, http_client=pool)
        # The endpoint decides which of the environment's headers this server gets.
        its_own = map(str.title, [*sdk.default_headers, "Authorization"])
        self._headers = dict.fromkeys(its_own, openai.omit) | _HEADERS
        return sdk

    async def _exchange(
        self, url: str, headers: dict[str, str], content: bytes | None, timeout: float
    ) -> _Response:
        # A library's own time-outs do not fire while a server drips blank lines.
        with anyio.move_on_after(timeout):
            try:
                return await self._send(url, self._headers | headers, content)
            except Exception as error:
                cause = error.__cause__ or error if self._send == self._by_sdk else error
                unreached = re.search("ConnectError|Proxy", type(cause).__name__) or any(
                    hasattr(each, "os_error") for each in (cause, cause.__cause__)
                )
                # A proxy's address may hold its password.
                words = re.sub(r"//[^/\s]*@", "//", str(cause)) or type(cause).__name__
                raise Failure(Cause.UNREACHABLE if unreached else Cause.OUTAGE, words) from None
        raise Failure(Cause.OUTAGE, f"no whole reply within the timeout of {timeout:g} s")

    async def _by_aiohttp(
        self, url: str, headers: dict[str, Any], content: bytes | None
    ) -> _Response:
        send = self._http.post if content else self._http.get
        async with send(url, headers=headers, data=content, allow_redirects=False) as reply:
            return reply.status, reply.headers, await _read_body(reply.content.iter_any())

    async def _by_sdk(self, url: str, headers: dict[str, Any], content: bytes | None) -> _Response:
        import httpx2
        import openai

        send, body = (self._http.post, {"content": content}) if content else (self._http.get, {})
        options = {"headers": headers, "max_retries": 0}
        try:
            reply = await send(url, cast_to=httpx2.Response, options=options, stream=True, **body)
        except openai.APIStatusError as error:
            return error.status_code, error.response.headers, error.response.content
        try:
            async with aclosing(reply.aiter_bytes()) as chunks:
                return reply.status_code, reply.headers, await _read_body(chunks)
        finally:
            with anyio.CancelScope(shield=True):
                await reply.aclose()


def _proxy_for(endpoint: Endpoint) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    url, proxies = urlsplit(endpoint.url), getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or not endpoint.allows_proxy or proxy_bypass(url.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@cache
def _certificates(file: str | None, folder: str | None) -> ssl.SSLContext:
    """Load the system's once for each setting: it takes 60 ms, and every search may connect."""
    import httpx2

    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        setting = f"SSL_CERT_FILE, {file}" if file else f"SSL_CERT_DIR, {folder}"
        raise InputError(f"no certificates can be read from {setting}: {error.strerror}") from None


async def _read_body(chunks: AsyncIterator[bytes]) -> bytes | None:
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            return None
    return bytes(body)


def read_json(status: int, headers: Mapping[str, str], body: bytes | None) -> dict[str, Any]:
    """Return the JSON object of a successful response, or raise `Failure`.

    `body` is None if it passed `MAX_REPLY_BYTES`.
    """
    succeeded = 200 <= status < 300
    if body is None and succeeded:
        raise Failure(Cause.OVERSIZED, f"the reply is larger than {MAX_REPLY_BYTES // 2**20} MB")
    text = (body or b"").decode(errors="replace").removeprefix("\ufeff")
    try:
        data = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        data = None
    if isinstance(data, list) and data:  # Gemini wraps its errors so
        data = data[0]
    if 300 <= status < 400:
        target = headers.get("location", "").partition("?")[0]
        raise Failure(Cause.NOT_FOUND, f"it redirects to {target}", status=status)
    if not isinstance(data, dict):
        words = re.sub(r"<[^<>]*>", " ", text.strip()[:LONGEST_MESSAGE])
        if succeeded:
            raise Failure(Cause.GARBLED, f"not JSON: {words}" if words else "an empty body")
        raise classify(words, status, headers)
    if not succeeded or (not data.get("choices") and (data.get("error") or "message" in data)):
        raise classify(data.get("error") or data, status, headers)
    return data
