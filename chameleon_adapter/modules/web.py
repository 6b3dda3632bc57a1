"""Web search: Wikipedia, SearXNG or Tavily."""

from __future__ import annotations

import html
import os
import re
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

import anyio
import anyio.to_thread

from chameleon_adapter.inventory import Module, module
from chameleon_adapter.state import State
from tot import Context, InputError, ModelError, Retries

if TYPE_CHECKING:
    import httpx

_RESULTS = 3
_SNIPPET_LENGTH = 500
_QUERY_LENGTH = 300  # the most that Wikipedia takes
_SECONDS = 15.0
_REFUSED = (401, 403, 432, 433)
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")


class Hit(NamedTuple):
    """One search result."""

    title: str
    text: str


_retries: dict[str, Retries] = {}  # by address, for all searches of this process


class SearchService(ABC):
    """A place to search. Subclass it and write `search` to add another.

    Args:
        url: Its address. With the query, that names a result in the cache.
    """

    _AT_ONCE = 64
    _WHEN_LIMITED = ""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_address = False
        if not is_address:
            raise InputError(f"a search address must be like https://host/path, not {url!r}")
        self.url = url.rstrip("/")

    @abstractmethod
    async def search(self, query: str) -> list[Hit]:
        """Return the best results, or raise `ModelError(kind="request")`."""

    async def _fetch(self, method: str, url: str, refusal: str = "", **options: Any) -> Any:
        """Send a request, again if the service is busy, and return the JSON of its reply."""
        import httpx

        async def send() -> httpx.Response:
            with anyio.fail_after(_SECONDS):
                return await client.request(
                    method, url, follow_redirects=method == "GET", **options
                )

        retries = _retries.setdefault(self.url, Retries(concurrency=self._AT_ONCE))
        # Loading the certificates would stall the event loop.
        async with await anyio.to_thread.run_sync(_make_client) as client:
            try:
                reply = await retries.request(send)
            except ModelError as error:
                raise self._error(f"is closed: {error}. {self._WHEN_LIMITED}".strip()) from None
            except (httpx.HTTPError, TimeoutError) as error:
                raise self._error(f"could not be reached ({type(error).__name__})") from error
        if not reply.is_success:
            hints = {429: self._WHEN_LIMITED} | dict.fromkeys(_REFUSED, refusal)
            hint = hints.get(reply.status_code, "")
            raise self._error(f"answered {reply.status_code}. {hint}".strip())
        try:
            return reply.json()
        except ValueError:
            raise self._error("did not answer in JSON") from None

    def _hits(self, results: Any, text_field: str) -> list[Hit]:
        if not isinstance(results, list) or not all(isinstance(each, dict) for each in results):
            raise self._error("answered without a list of results")
        return [Hit(str(r.get("title") or ""), str(r.get(text_field) or "")) for r in results]

    def _error(self, what: str) -> ModelError:
        where = urlsplit(self.url).netloc.rpartition("@")[2]
        return ModelError(f"{type(self).__name__} at {where} {what}", kind="request")


class Wikipedia(SearchService):
    """Searches a MediaWiki site, and needs no key.

    Args:
        url: The site's `api.php`; by default, that of the English Wikipedia.
        contact: Your address, which Wikimedia asks of clients; by default `TOT_CONTACT`.
    """

    _URL = "https://en.wikipedia.org/w/api.php"
    _AT_ONCE = 3
    _WHEN_LIMITED = "Wikimedia allows more requests with a way to reach you in TOT_CONTACT."

    def __init__(self, url: str | None = None, *, contact: str | None = None) -> None:
        super().__init__(url or self._URL)
        contact = contact or os.environ.get("TOT_CONTACT")
        self._agent = f"tot-search ({contact})" if contact else "tot-search"

    async def search(self, query: str) -> list[Hit]:
        """Search the text of the articles."""
        asked = {"action": "query", "list": "search", "srsearch": query, "format": "json"}
        body = await self._fetch(
            "GET",
            self.url,
            "Wikimedia wants a way to reach you: set TOT_CONTACT.",
            params={**asked, "srlimit": _RESULTS},
            headers={"User-Agent": self._agent.encode()},
        )
        if reason := _field(body, "error", "info"):
            raise self._error(f"refused: {reason!s:.200}")
        hits = self._hits(_field(body, "query", "search"), "snippet")
        return [Hit(title, html.unescape(_TAG.sub("", text))) for title, text in hits]


class SearXNG(SearchService):
    """Searches through the SearXNG instance at `url`."""

    async def search(self, query: str) -> list[Hit]:
        """Return its direct answers, and then its results."""
        body = await self._fetch(
            "GET",
            f"{self.url.removesuffix('/search')}/search",
            "Add json to search.formats in its settings.yml.",
            params={"q": query, "format": "json"},
        )
        results = self._hits(_field(body, "results"), "content")
        answers = [_field(each, "answer") or each for each in _field(body, "answers") or ()]
        hits = [Hit("", answer) for answer in answers if isinstance(answer, str)] + results
        if not hits and (silent := _field(body, "unresponsive_engines")):
            raise self._error(f"got no reply from its engines: {silent!s:.200}")
        return hits


class Tavily(SearchService):
    """Searches with Tavily.

    Args:
        url: Its address, if not the usual one.
        api_key: By default `TAVILY_API_KEY`.
    """

    _URL = "https://api.tavily.com"

    def __init__(self, url: str | None = None, *, api_key: str | None = None) -> None:
        super().__init__(url or self._URL)
        self._given_key = api_key
        if not self._key:
            raise InputError("Tavily needs a key: set TAVILY_API_KEY")

    @property
    def _key(self) -> str:
        """The environment's key is not kept, so that no pickle holds it."""
        return (self._given_key or os.environ.get("TAVILY_API_KEY") or "").strip()

    async def search(self, query: str) -> list[Hit]:
        """Search the web."""
        body = await self._fetch(
            "POST",
            f"{self.url.removesuffix('/search')}/search",
            "Check TAVILY_API_KEY and the limits of its plan.",
            json={"query": query, "max_results": _RESULTS},
            headers={"Authorization": f"Bearer {self._key}".encode()},
        )
        return self._hits(_field(body, "results"), "content")


def searcher(service: SearchService) -> Module:
    """Make the module that searches `service`."""

    @module(needs="query", gives="search_results")
    async def web_search(state: State, ctx: Context) -> str:
        """Looks up facts that are rare or recent."""
        query = (state.get("query") or "")[:_QUERY_LENGTH]

        async def search() -> list[str]:
            hits = [hit for hit in await service.search(query) if hit.text.strip()]
            lines = (" ".join(": ".join(filter(None, hit)).split()) for hit in hits[:_RESULTS])
            return [f"- {line[:_SNIPPET_LENGTH]}" for line in lines]

        lines = await ctx.remember(["search", type(service).__name__, service.url, query], search)
        return "\n".join(lines) or "(none)"

    return web_search


def _make_client() -> httpx.AsyncClient:
    import httpx
    import httpx2

    try:  # httpx by itself trusts only certifi's certificates, and not the system's
        return httpx.AsyncClient(verify=httpx2.create_ssl_context(), timeout=None)
    except OSError as error:
        raise InputError(f"no certificates can be read from SSL_CERT_FILE: {error}") from None
    except (ImportError, ValueError):
        raise InputError(
            "the proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. It must start "
            "with http://, or with socks5:// after `pip install socksio`."
        ) from None


def _field(body: Any, *path: str) -> Any:
    for name in path:
        body = body.get(name) if isinstance(body, dict) else None
    return body
