"""Where requests go and with which credentials, and keeping those out of every message."""

import base64
import logging
import os
import re
from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from tot.base.errors import InputError

OPENAI_URL = "https://api.openai.com/v1"

_HIDDEN = "[hidden]"
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_SECRET_NAME = re.compile("key|token|secret|sig|code|pass|auth|cookie", re.IGNORECASE)
_SECRET_SEGMENT = re.compile(r"sk-[\w-]{8,}|[\w-]*[A-Za-z0-9]{24}[\w-]*")
# Some servers echo the two ends of a key, with stars between.
_STARRED = re.compile(r"(?<![\w-])[\w-]*+\*{4,}[\w-]*")
# Servers that need no key are often given a word, such as "ollama", which a reply may well hold.
_SHORTEST_REAL_KEY = 12


class Endpoint:
    """A server's address and credentials. `str` gives the address without them.

    Attributes:
        url: The base URL, without its user, password and query.
        query: What every request's URL ends in.
        headers: What every request carries, the key included.
        key_setting: The setting that the key came from, or None if there is no key.
        allows_proxy: Whether the environment's proxy applies.
    """

    allows_proxy = True

    def __init__(
        self,
        base_url: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        try:
            parts = urlsplit((base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).strip())
            host = parts.hostname or ""
            usable = parts.scheme in ("http", "https") and parts.port != 0
        except ValueError:
            usable = False
        if not usable or not re.fullmatch(r"[\w.:%-]+", host):  # not quoted: it may hold a key
            raise InputError(
                f"{'base_url (--base-url)' if base_url else 'OPENAI_BASE_URL'} is not a URL "
                "like https://host/v1 or http://localhost:8000/v1"
            )
        self.query = dict(parse_qsl(parts.query))
        self.is_openai = host == "api.openai.com"
        self.is_azure = host.endswith(_AZURE_HOSTS) or "api-version" in self.query
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        if not path and (self.is_openai or host.endswith(_AZURE_HOSTS)):
            path = "/v1" if self.is_openai else "/openai/v1"
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"

        self.key_setting, key = self._choose_key(api_key)
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        if key and self.is_azure:
            self.headers["api-key"] = key
        secrets = [key, *filter(_SECRET_SEGMENT.fullmatch, path.split("/"))]
        if parts.username or parts.password:
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
            token = base64.b64encode(f"{user}:{password}".encode()).decode()
            self.headers["Authorization"] = f"Basic {token}"
            self.key_setting = "the user and password in the base URL"
            secrets += [password or user, token]
        self._add_headers(headers or {})
        if any(map(_SECRET_NAME.search, self.query)):
            self.key_setting = self.key_setting or "the key in the base URL"
        for name, value in (*self.query.items(), *(headers or {}).items()):
            if _SECRET_NAME.search(name):
                secrets += [value, value.rpartition(" ")[2]]
        forms = {form for each in secrets for form in (each, quote(each), quote_plus(each))}
        self._secrets = sorted(forms - {""}, key=len, reverse=True)

    @classmethod
    def of_client(cls, client: Any, name: str, headers: Mapping[str, str] | None) -> Self:
        """Describe the user's own SDK client, which adds its credentials itself."""
        import openai

        if not isinstance(client, openai.AsyncOpenAI):
            kind = type(client).__name__
            raise InputError(f"client must be an AsyncOpenAI or an AsyncAzureOpenAI, not {kind}")
        url = client.base_url
        if isinstance(client, openai.AsyncAzureOpenAI) and "/deployments" not in url.path:
            url = url.join(f"deployments/{quote(name, safe='')}")
        query = {field: str(value) for field, value in client.default_query.items()}
        known = {**client.default_headers, **client.auth_headers, **(headers or {})}
        secrets = {field: value for field, value in known.items() if isinstance(value, str)}
        endpoint = cls(str(url.copy_merge_params(query)), client.api_key or "", secrets)
        endpoint.headers = dict(headers or {})
        endpoint.key_setting = "the client's key"
        return endpoint

    def __str__(self) -> str:
        origin, path = re.split(r"(?<![:/])(?=/|$)", self.url, maxsplit=1)
        return origin + self.redact(path)

    @property
    def identity(self) -> str:
        """The address as cache keys hold it. Changing a key does not change it."""
        chosen = [
            f"{name}={value}"
            for name, value in sorted(self.query.items())
            if name != "api-version" and not _SECRET_NAME.search(name)
        ]
        return "?".join([self.url, *chosen])

    def redact(self, message: str) -> str:
        """Take every trace of the credentials out of an error message."""
        for secret in self._secrets:
            if len(secret) < _SHORTEST_REAL_KEY:
                message = re.sub(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", _HIDDEN, message)
        return _STARRED.sub(_HIDDEN, self.redact_reply(message))

    def redact_reply(self, text: str) -> str:
        """Take the credentials out of a reply, and leave all else as it is."""
        for secret in self._secrets:
            if len(secret) >= _SHORTEST_REAL_KEY:
                text = text.replace(secret, _HIDDEN)
        return text

    def guard_log(self, logger: str) -> None:
        """HTTP clients log each request's URL. If ours holds a secret, filter that logger."""
        if str(self) != self.url or any(map(_SECRET_NAME.search, self.query)):
            _log_filter.endpoints[tuple(self._secrets)] = self
            logging.getLogger(logger).addFilter(_log_filter)

    def _choose_key(self, given: str | None) -> tuple[str | None, str]:
        setting = "api_key"
        if given is None:
            is_set = self.is_azure and os.environ.get("AZURE_OPENAI_API_KEY")
            setting = "AZURE_OPENAI_API_KEY" if is_set else "OPENAI_API_KEY"
            given = os.environ.get(setting, "")
        key = given.strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{setting} holds a character that no key has; copy the key again")
        return (setting if key else None), key

    def _add_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch("[ -~]*", value)):
                raise InputError(f"the header {name!r:.40} holds a character that HTTP forbids")
            if _SECRET_NAME.search(name):
                self.key_setting = self.key_setting or f"the header {name}"
            self.headers[name.title() if name.lower() == "authorization" else name] = value.strip()


class _LogFilter(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self.endpoints: dict[tuple[str, ...], Endpoint] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        for endpoint in list(self.endpoints.values()):
            if endpoint.url.split("/")[2] in (message := record.getMessage()):
                record.msg, record.args = endpoint.redact(message), ()
        return True


_log_filter = _LogFilter()
