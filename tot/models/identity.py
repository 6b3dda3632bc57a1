"""Which of a model's settings go into cache keys: all that decide a reply, and no secret."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from itertools import chain, count
from types import FunctionType
from typing import Any

from pydantic import BaseModel, SecretStr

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
    given = {
        name: value
        for name, value in settings.items()
        if not (_TRANSPORT.search(name) or isinstance(value, SecretStr))
    }
    plain = _as_settings(given, lambda _: _UNKNOWN)
    return {name: value for name, value in plain.items() if value not in (None, {}, [])}


def is_complete(identity: Mapping[str, Any]) -> bool:
    """Tell whether an identity holds every setting, so that no other model can have the same."""
    return _UNKNOWN not in repr(identity)


class OwnSettings:
    """The settings that a user's Model class adds to ours, unless it has its own `identity`.

    They are its constructor's arguments, the attributes named like those, and public text
    attributes. Other attributes are mostly counters and logs, which change with use.
    """

    def __init__(self, model: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        kind = type(model)
        self._model = model if _is_ours(kind.identity) and not _is_ours(kind) else None
        self._arguments: dict[str, str] = {}
        self._names: set[str] = set()
        if self._model is None:
            return
        names = _parameters(kind)
        ours = {name for base in kind.__mro__ if _is_ours(base) for name in _parameters(base)}
        given = dict(zip(chain(names, map(str, count())), args, strict=False)) | dict(kwargs)
        self._names = {*names, *given} - ours
        if model.cache_dir is None:  # only a model that wraps it needs them, so skip large ones
            self._names -= {k for k, v in given.items() if isinstance(v, list | tuple | dict)}
        self._arguments = self._hash({k: v for k, v in given.items() if k in self._names})

    def hashes(self) -> dict[str, str]:
        """Return a hash of each setting, as it is now."""
        if self._model is None:
            return {}
        attributes = {
            f"self_{name}": value
            for name, value in vars(self._model).items()
            if name.lstrip("_") in self._names or (isinstance(value, str) and name[0] != "_")
        }
        return self._arguments | self._hash(attributes)

    def _hash(self, settings: Mapping[str, Any]) -> dict[str, str]:
        unset: tuple[object, ...] = (None, {}, [], vars(self._model)["name"])
        plain = _as_settings(settings, _describe)
        return {name: cache_key(value) for name, value in plain.items() if value not in unset}


def _is_ours(code: Any) -> bool:
    return bool(code.__module__.startswith("tot."))


def _parameters(kind: Any) -> list[str]:
    parameters = list(inspect.signature(kind.__init__).parameters.values())[1:]
    return [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]


def _describe(value: Any) -> object:
    """Return what tells an object from others of its class, and is the same in every process."""
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    parts, fields = [value, getattr(value, "base_url", None)], getattr(value, "__dict__", {})
    if "_own_settings" in fields:  # another Model
        return [value.identity(), value._own_settings.hashes()]
    if isinstance(value, FunctionType):
        parts += value.__code__.co_code, value.__code__.co_consts, value.__code__.co_names
        fields = inspect.getclosurevars(value).nonlocals
    plain = {k: v for k, v in fields.items() if isinstance(v, str | int | float) and k[0] != "_"}
    return [re.sub(r" at 0x\w+", "", repr(parts)), _as_settings(plain, _describe)]


def _as_settings(settings: Mapping[str, Any], describe: Callable[[Any], Any]) -> dict[str, Any]:
    """Leave out what never decides a reply. `describe` gets the values that are not JSON."""
    plain = {}
    for name, value in settings.items():
        is_secret = _SECRET.search(name) and not _ROUTING_KEY.search(name)
        if "headers" in name:
            plain[name] = routing_headers(value) if isinstance(value, Mapping) else None
        elif not (is_secret or re.search("credential|timeout|retries", name)):
            plain[name] = _as_json(value, describe)
    return plain


def _as_json(value: Any, describe: Callable[[Any], Any]) -> Any:
    """Copy a setting without its secrets. Pydantic's serializer would use up an iterator."""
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
                if not (isinstance(each, str | SecretStr) and _SECRET.search(str(name)))
            }
    return describe(value)
