"""Where requests go and with which credentials, and keeping those out of every message."""

import base64
import logging
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from tot.base.errors import InputError, ModelError
from tot.models.identity import is_credential, routing_headers
from tot.models.sending.failures import Cause, Failure
from tot.models.sending.quirks import Dialect

OPENAI_URL = "https://api.openai.com/v1"

_HIDDEN = "[hidden]"
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_HOSTS: Mapping[str, Dialect] = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gemini",
    "api.groq.com": "groq",
    "openrouter.ai": "openrouter",
    "api.deepseek.com": "deepseek",
}
_SECRET_NAME = re.compile("key|token|secret|sig|code|pass|auth|cookie", re.IGNORECASE)
_SECRET_SEGMENT = re.compile(r"sk-[\w-]{8,}|[\w-]*[A-Za-z0-9]{24}[\w-]*")
# Some servers echo the two ends of a key, with stars between.
_STARRED = re.compile(r"(?<![\w-])[\w-]*+\*{4,}[\w-]*")
# Servers that need no key are often given a word, such as "ollama", which a reply may well hold.
_SHORTEST_REAL_KEY = 12
_CHECK_URL = "Check base_url (--base-url, OPENAI_BASE_URL), which usually ends in /v1."
_REMEDIES: dict[Cause, str] = {
    Cause.QUOTA: "Add some, or use another key (OPENAI_API_KEY).",
    Cause.NOT_FOUND: "If the name is wrong or the model is gone, name another: "
    f"--model, TOT_MODEL, model=. {_CHECK_URL}",
    Cause.TOO_LONG: "Shorten it, or lower max_tokens (--max-tokens).",
    Cause.OVERSIZED: "Lower max_tokens (--max-tokens), or ask for fewer samples.",
    Cause.RATE: "Set requests_per_minute or tokens_per_minute, or lower concurrency.",
    Cause.CROWDED: "Give the server more context, or lower max_tokens.",
    Cause.BAD_SAMPLE: "A higher max_tokens may help.",
    Cause.GARBLED: _CHECK_URL,
    Cause.UNREACHABLE: f"Is the server running? {_CHECK_URL}",
    Cause.OUTAGE: "Try again later, or raise retries or timeout.",
}
_guarded: dict[tuple[str, ...], "Endpoint"] = {}


class Endpoint:
    """A server's address and credentials. `str` gives the address without them.

    The environment's key and headers belong to the server at `OPENAI_BASE_URL`, and no other gets
    them. If that is not set, they go to a server that is known to need a key or that asks for one.

    Attributes:
        url: The base URL, without its user, password and query.
        query: What every request's URL ends in.
        headers: What every request carries, the key included.
        on_demand: More headers, for a server that refuses a request without them.
        service: The hosted service that the address belongs to, if it is a known one.
        key_setting: The setting that the key came from, or None if there is no key.
        allows_proxy: Whether the environment's proxy applies.
    """

    allows_proxy = True

    def __init__(
        self,
        base_url: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        environment: bool = True,
    ) -> None:
        default_url = os.environ.get("OPENAI_BASE_URL", "").strip()
        self._given = (base_url or default_url or OPENAI_URL).strip(), api_key, headers, environment
        try:
            parts = urlsplit(self._given[0])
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

        self.service: Dialect | None = "openai" if self.is_azure else _HOSTS.get(host)

        self._is_foreign = bool(default_url) and _origin(default_url) != _origin(self.url)
        inherited = _environment_headers() if environment and not self._is_foreign else {}
        self.key_setting, key = self._choose_key(api_key)
        own = {name.title(): value for name, value in (headers or {}).items()}
        secrets = [key, *filter(_SECRET_SEGMENT.fullmatch, path.split("/"))]
        if key:
            of_key = {"Authorization": f"Bearer {key}"}
            if self.is_azure:
                of_key["Api-Key"] = key
            if api_key is None:
                inherited |= of_key
            else:
                own = of_key | own
        if parts.username or parts.password:
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
            token = base64.b64encode(f"{user}:{password}".encode()).decode()
            if "authorization" not in map(str.lower, headers or ()):
                own["Authorization"] = f"Basic {token}"
            self.key_setting = "the user and password in the base URL"
            secrets += [password or user, token]
        self.headers = self._checked(inherited | own)
        self._routing = routing_headers(self.headers)
        if any(map(_SECRET_NAME.search, self.query)):
            self.key_setting = self.key_setting or "the key in the base URL"
        for name, value in (*self.query.items(), *self.headers.items()):
            if _SECRET_NAME.search(name):
                secrets += [value, value.rpartition(" ")[2]]
        forms = {form for each in secrets for form in (each, quote(each), quote_plus(each))}
        self._secrets = sorted(forms - {""}, key=len, reverse=True)
        self.on_demand = {}
        if not (default_url or self.service):
            held = filter(is_credential, inherited.keys() - own.keys())
            self.on_demand = {name: self.headers.pop(name) for name in held}

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """A credential that is in the environment is pickled as the name of its variable."""
        variables = {value.strip(): name for name, value in os.environ.items()}

        def hide(value: str | None, fallback: str = "") -> object:
            name = variables.get(value.strip()) if value else None
            return _Variable(name, fallback) if name else value

        url, key, headers, environment = self._given
        address = url if self.redact(url) == url else hide(url, str(self))
        hidden = {k: hide(v) if is_credential(k) else v for k, v in (headers or {}).items()}
        return type(self), (address, hide(key), hidden, environment)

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
        endpoint = cls(str(url.copy_merge_params(query)), client.api_key or "", secrets, False)
        endpoint.headers = dict(headers or {})
        endpoint.key_setting = "the client's key"
        return endpoint

    def __str__(self) -> str:
        origin, path = re.split(r"(?<![:/])(?=/|$)", self.url, maxsplit=1)
        return origin + self.redact(path)

    @property
    def identity(self) -> str:
        """The address and routing headers, as cache keys hold them. No API key is in it."""
        chosen = [
            f"{name}={value}"
            for name, value in sorted(self.query.items())
            if name != "api-version" and not _SECRET_NAME.search(name)
        ]
        return "?".join([self.url, *chosen, *self._routing])

    def explain(self, failure: Failure, name: str) -> ModelError:
        """Word a failure of the model `name` here, with the setting that would fix it."""
        what, remedy = "", _REMEDIES.get(failure.cause, "")
        if failure.cause is Cause.KEY and self.key_setting is None:
            variable = "AZURE_OPENAI_API_KEY" if self.is_azure else "OPENAI_API_KEY"
            what, remedy = "needs an API key", f"Set {variable}, or pass api_key."
            if self._is_foreign and not self.is_azure:
                remedy = f"{variable} goes only to OPENAI_BASE_URL. Change that, or pass api_key."
        elif failure.cause is Cause.KEY:
            remedy = f"Check {self.key_setting}, and what it may use."
        elif failure.cause is Cause.CROWDED and failure.status == 402:
            what, remedy = "has too little credit for this call", "Add some, or lower max_tokens."
        return failure.explain(f"{name} at {self}", self.redact, remedy, what)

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

    def guard_log(self) -> None:
        """httpx2 logs each request's URL. If ours holds a secret, filter its logger."""
        if str(self) != self.url or any(map(_SECRET_NAME.search, self.query)):
            _guarded[tuple(self._secrets)] = self
            logging.getLogger("httpx2").addFilter(_redact_record)

    def _choose_key(self, given: str | None) -> tuple[str | None, str]:
        setting = "api_key"
        if given is None:
            is_set = self.is_azure and os.environ.get("AZURE_OPENAI_API_KEY")
            setting = "AZURE_OPENAI_API_KEY" if is_set else "OPENAI_API_KEY"
            given = os.environ.get(setting, "") if is_set or not self._is_foreign else ""
        key = given.strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{setting} holds a character that no key has; copy the key again")
        return (setting if key else None), key

    def _checked(self, headers: Mapping[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch("[ -~]*", value)):
                raise InputError(f"the header {name!r:.40} holds a character that HTTP forbids")
            if _SECRET_NAME.search(name):
                self.key_setting = self.key_setting or f"the header {name}"
        return {name: value.strip() for name, value in headers.items() if value.strip()}


@dataclass
class _Variable:
    """Unpickles as the value of an environment variable."""

    name: str
    fallback: str

    def __reduce__(self) -> tuple[object, tuple[str, str]]:
        return os.getenv, (self.name, self.fallback)


def _origin(url: str) -> object:
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    return None


def _environment_headers() -> dict[str, str]:
    """Return those that the openai SDK takes from the environment, its key aside."""
    lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    pairs = [
        ("openai-organization", os.environ.get("OPENAI_ORG_ID", "")),
        ("openai-project", os.environ.get("OPENAI_PROJECT_ID", "")),
        *(line.partition(":")[::2] for line in lines),
    ]
    headers = {name.strip().title(): value.strip() for name, value in pairs if value.strip()}
    headers.pop("Authorization", None)
    return headers


def _redact_record(record: logging.LogRecord) -> bool:
    for endpoint in list(_guarded.values()):
        if endpoint.url.split("/")[2] in (message := record.getMessage()):
            record.msg, record.args = endpoint.redact(message), ()
    return True
