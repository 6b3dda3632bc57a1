"""What of another library's model goes into cache keys: all that decides a reply, and no secret."""

import re
from collections.abc import Mapping
from enum import Enum
from typing import Any

from pydantic import BaseModel, SecretStr

from tot.models.openai.endpoint import Endpoint

_SECRET = re.compile(r"(^|[_-]|api)(key|key_id|token|secret|password|authorization)$", re.I)
# Settings for how a request travels or is logged, which do not change the reply.
_TRANSPORT = re.compile(
    r"client|credential|headers|proxy|socket|timeout|retries|organization|^stream|^config$"
)
_UNKNOWN = "<not JSON>"


class Connection:
    """How a wrapped model reaches its provider.

    Attributes:
        url: The address without credentials; empty if the library gives none.
        identity: The same, as cache keys hold it.
        retries: Whether the provider's client retries a failed request itself.
    """

    def __init__(self, url: object, key: object, *, retries: bool) -> None:
        self._key = key.get_secret_value() if isinstance(key, SecretStr) else key
        self.url = self.identity = str(url or "")
        self.retries = retries
        self._endpoint = None
        if self.url.startswith(("http://", "https://")):
            self._endpoint = Endpoint(self.url, self._key if isinstance(self._key, str) else "")
            self.url, self.identity = str(self._endpoint), self._endpoint.identity

    def redact(self, message: str) -> str:
        """Take the credentials out of an error message."""
        if self._endpoint is not None:
            return self._endpoint.redact(message)
        has_key = self._key and isinstance(self._key, str)
        return message.replace(str(self._key), "[hidden]") if has_key else message


def deciding_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that decide a reply, as JSON. An unset one is left out."""
    return {
        name: _as_json(value)
        for name, value in settings.items()
        if value not in (None, {}, [])
        and not (isinstance(value, SecretStr) or _SECRET.search(name) or _TRANSPORT.search(name))
    }


def is_complete(identity: Mapping[str, Any]) -> bool:
    """Tell whether an identity holds every setting, so that no other model can have the same."""
    return _UNKNOWN not in repr(identity)


def _as_json(value: Any) -> Any:
    """Copy a setting without its secrets. Pydantic's serializer would use up an iterator."""
    match value:
        case Enum():
            return value.name
        case str() | int() | float() | None:
            return value
        case list() | tuple():
            return list(map(_as_json, value))
        case Mapping() | BaseModel():
            return {
                str(name): _as_json(each)
                for name, each in dict(value).items()
                if not (isinstance(each, str | SecretStr) and _SECRET.search(str(name)))
            }
    return _UNKNOWN
