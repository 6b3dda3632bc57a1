"""The stored form of keys and values.

An entry is one line of JSON, `["CHECKSUM","KEY",VALUE]`. So it can be told from a damaged or
misplaced one, and found again in the bytes of a database that no longer opens.
"""

import hashlib
import json
import re
from typing import Any

FORMAT_VERSION = 1

ENTRY = re.compile(rb'\["[0-9a-f]{16}","([0-9a-f]{64}(?::\d+)?)",[ -~]++\n')
_CHECKSUM_END = len('["0123456789abcdef",')

_sorted_json = json.JSONEncoder(sort_keys=True).encode
_compact_json = json.JSONEncoder(separators=(",", ":")).encode


def cache_key(*parts: object) -> str:
    """Hash JSON values, with the format version."""
    return hashlib.sha256(_sorted_json([FORMAT_VERSION, *parts]).encode()).hexdigest()


def seal(key: str, value: object) -> str:
    """Make the entry for a JSON value."""
    return _with_checksum(f'"{key}",{_compact_json(value)}]\n')


def is_intact(key: str, entry: str) -> bool:
    """Tell whether `entry` is just as `seal` made it for `key`."""
    rest = entry[_CHECKSUM_END:]
    return rest.startswith(f'"{key}",') and entry == _with_checksum(rest)


def unseal(entry: str) -> Any:
    """Return the value of an intact entry."""
    return json.loads(entry)[2]


def _with_checksum(rest: str) -> str:
    return f'["{hashlib.sha256(rest.encode()).hexdigest()[:16]}",{rest}'
