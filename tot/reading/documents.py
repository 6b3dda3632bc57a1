"""JSON, with limits, and with the line that each member starts on."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tot.base.errors import InputError
from tot.parsing.markup import unfenced
from tot.reading.files import FilePath, read_text
from tot.reading.limits import MAX_LINES, MAX_VALUES, require_at_most

_TOKEN = re.compile(r"[^\s,:]")


class Member(NamedTuple):
    """An item of a list, or a field of an object, and where its value starts."""

    key: str | None
    value: Any
    offset: int
    line: int


def read_json(path: FilePath) -> Any:
    """Return the value in a JSON file."""
    return parse_json(unfenced(read_text(path)), path)


def parse_json(text: str, source: object, first_line: int = 1) -> Any:
    """Do the work of `read_json` on a text that starts on `first_line` of `source`."""
    require_at_most(MAX_VALUES, sum(map(text.count, ",[{")), "values", source)
    where = f"{source}" if "\n" in text.strip() else f"{source}, line {first_line}"
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}, line {first_line + error.lineno - 1}: not valid JSON at column "
            f"{error.colno}: {error.msg.removesuffix(' at')}"
        ) from None
    except ValueError:
        raise InputError(f"{where}: a number has too many digits") from None
    except RecursionError:
        raise InputError(f"{where}: the JSON is nested more than Python can read") from None
    # A file's entries stand at its top, or in one of its fields.
    for each in (value, *(value.values() if isinstance(value, dict) else ())):
        if isinstance(each, list | dict):
            require_at_most(MAX_LINES, len(each), "entries", source)
    return value


def members(text: str, offset: int = 0) -> Iterator[Member]:
    """Walk the list or object at `offset` of a text that `parse_json` has accepted."""
    decode = json.JSONDecoder().raw_decode

    def next_token(start: int) -> int:
        token = _TOKEN.search(text, start)
        assert token is not None  # valid JSON ends with a bracket
        return token.start()

    opening = next_token(offset)
    line, counted, end = 1, 0, opening + 1
    while text[start := next_token(end)] not in "]}":
        key = None
        if text[opening] == "{":
            key, end = decode(text, start)
            start = next_token(end)
        value, end = decode(text, start)
        line, counted = line + text.count("\n", counted, start), start
        yield Member(key, value, start, line)
