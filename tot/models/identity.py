"""Which of a model's settings go into cache keys: all that decide a reply, and no secret."""

import inspect
import re
from collections.abc import Callable, Mapping
from enum import Enum
from types import FunctionType
from typing import Any

from tot.models.cache import cache_key

_SECRET = re.compile(r"(^|[_-]|api)(key|key_id|token|secret|password|authorization)$", re.I)
# Settings for how a request travels or is logged, which do not change the reply.
_TRANSPORT = re.compile(r"client|proxy|socket|organization|^stream|^config$")
_INCIDENTAL_HEADER = re.compile(
    r"^(accept|content-|x-stainless-|x-b3-|helicone-(?!target)|openai-(organization|project))"
    r"|trace|baggage|(request|correlation|span)-id|idempotency"
    r"|(user-agent|referer|title|anthropic-version)$"
)
_ROUTING_KEY = re.compile("tenant|virtual|route|routing|provider|customer|workspace")
_UNKNOWN = "<not JSON>"


def is_credential(header: str) -> bool:
    """Tell whether a header's name is that of a key, a token or the like."""
    return bool(_SECRET.search(header) or re.search("(auth|cookie|signature|jwt)$", header, re.I))


def routing_headers(headers: Mapping[str, object]) -> list[str]:
    """Hash the headers that may choose who answers: all but credentials and known bookkeeping."""
    named = {name.lower(): value for name, value in headers.items() if isinstance(value, str)}
    return [
        f"{name}:{cache_key(value.strip())[:16]}"
        for name, value in sorted(named.items())
        if value and not _INCIDENTAL_HEADER.search(name)
        if _ROUTING_KEY.search(name) or not is_credential(name)
    ]


def deciding_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of another library's settings that decide a reply, as JSON, if they are set."""
    deciding = {}
    for name, value in settings.items():
        if "headers" in name:
            value = routing_headers(value) if isinstance(value, Mapping) else None
        is_transport = _TRANSPORT.search(name) or not _decides(name)
        if value not in (None, {}, []) and not (is_transport or _is_secret(value)):
            deciding[name] = _as_json(value, lambda _: _UNKNOWN)
    return deciding


def is_complete(identity: Mapping[str, Any]) -> bool:
    """Tell whether an identity holds every setting, so that no other model can have the same."""
    return _UNKNOWN not in repr(identity)


def hash_settings(settings: Mapping[str, Any], describe: Callable[[Any], Any]) -> dict[str, str]:
    """Hash each setting of a user's class. `describe` gets the values that are not JSON."""
    hashes = {}
    for name, value in settings.items():
        if "headers" in name and isinstance(value, Mapping):
            value = routing_headers(value)
        if _decides(name) and (plain := _as_json(value, describe)) not in (None, {}, []):
            hashes[name] = cache_key(plain)
    return hashes


def describe_object(value: object) -> object:
    """Return what tells an object from others of its class, and is the same in every process."""
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    parts, fields = [value, getattr(value, "base_url", None)], getattr(value, "__dict__", {})
    if isinstance(value, FunctionType):
        parts += value.__code__.co_code, value.__code__.co_consts, value.__code__.co_names
        fields = inspect.getclosurevars(value).nonlocals
    public = {k: v for k, v in fields.items() if not k.startswith("_") and _decides(k)}
    plain = {k: v for k, v in public.items() if isinstance(v, str | int | float)}
    return [re.sub(r" at 0x\w+", "", repr(parts)), plain]


def _decides(name: str) -> bool:
    is_secret = _SECRET.search(name) and not _ROUTING_KEY.search(name)
    return not (is_secret or re.search("credential|timeout|retries", name))


def _is_secret(value: object) -> bool:
    return hasattr(value, "get_secret_value")  # pydantic's SecretStr


def _as_json(value: Any, describe: Callable[[Any], Any]) -> Any:
    """Copy a setting without its secrets. Pydantic's serializer would use up an iterator."""
    from pydantic import BaseModel

    match value:
        case Enum():
            return value.name
        case str() | int() | float() | None:
            return value
        case list() | tuple():
            return [_as_json(each, describe) for each in value]
        case Mapping() | BaseModel():
            return {
                str(name): _as_json(each, describe)
                for name, each in dict(value).items()
                if not ((isinstance(each, str) or _is_secret(each)) and _SECRET.search(str(name)))
            }
    return describe(value)
