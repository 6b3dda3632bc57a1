"""The JSON in a reply: bare, fenced or amid words."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

_STRING = r'"(?:[^"\\]|\\.)*+"' + r"|'(?:[^'\\\n]|\\.)*+'"
# Not a bracket of prose, as in "[see above]", "[0, 1)" or "{name}".
_OPENING = re.compile(
    r"""\{(?=\s*+(?:["'}]|//|\w++\s*+:))|\[(?=(?i:[-+.,\de\s]|true|false|null|none)*+["'\[\]{])"""
)
_UP_TO_BRACKET = re.compile(rf"""(?:[^\[\]{{}}"'/\\]++|{_STRING}|//.*+|\\.|['/])*+([\[\]{{}}])""")
_SLIP = re.compile(rf"{_STRING}|//.*+|\\.|,(?=(?:\s|//.*+)*+[\]}}])|(?P<key>\w++(?=\s*+:))|\w++")
_PYTHON = {"True": "true", "False": "false", "None": "null", ",": ""}
_BEFORE_OWN_LINE = re.compile(r"(?:[\n:]|```\w*)[ \t*`]*\Z")
_AFTER_OWN_LINE = re.compile(r"[ \t\r*`.]*+(?:\n|\Z)")


def load_json(text: str) -> Any:
    """Return the value of a text that is JSON, or raise `ValueError`.

    Slips that leave no doubt about a value are forgiven: a trailing comma, a comment, a bare key,
    and Python's quotes and constants. A missing bracket or value is never filled in.
    """
    with suppress(ValueError, RecursionError):
        return _DECODER.decode(text)
    try:
        return _DECODER.decode(_SLIP.sub(_corrected, text) if _OPENING.match(text) else text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def json_values(text: str, *, partial: bool = False) -> list[Any]:
    """Return the objects and lists in a text. With `partial`, an open list's items too."""
    values = []
    for start, end in _spans(text, partial):
        with suppress(ValueError):
            values.append(load_json(text[start:end]))
    return values


def main_json(text: str, is_wanted: Callable[[Any], bool]) -> Any:
    """Return the object or list that a text offers as its answer, or raise `ValueError`.

    That is the last one on lines of its own or after a colon, and otherwise the longest.
    Any other is a draft or a citation, so it never stands in for one that is broken.
    """

    def rank(span: tuple[int, int]) -> tuple[bool, int, int]:
        start, end = span
        before = text[max(start - 20, 0) : start]
        begins = not start or _BEFORE_OWN_LINE.search(before)
        if (begins and _AFTER_OWN_LINE.match(text, end)) or "answer:" in before[-10:].lower():
            return True, start, 0
        return False, end - start, start

    with suppress(ValueError, RecursionError):
        return _DECODER.decode(text)
    unwanted = []
    for start, end in sorted(_spans(text, partial=False), key=rank, reverse=True):
        if is_wanted(value := load_json(text[start:end])):
            return value
        unwanted.append(value)
    return unwanted[0] if unwanted else load_json(text)


def _spans(text: str, partial: bool) -> Iterator[tuple[int, int]]:
    """Yield where each outermost object or list is. One that is left open runs to the end."""
    end = 0
    while opening := _OPENING.search(text, end):
        starts, end = [opening.start()], opening.end()
        items: list[tuple[int, int]] = []
        while starts and (bracket := _UP_TO_BRACKET.match(text, end)):
            end = bracket.end()
            if bracket[1] in "[{":
                starts.append(end - 1)
                continue
            start = starts.pop()
            while items and items[-1][0] > start:
                items.pop()
            if not starts or text[starts[-1]] == "[":
                items.append((start, end))
        if starts:
            yield from items if partial else [(opening.start(), len(text))]
            return
        yield from items


def _corrected(token: re.Match[str]) -> str:
    text = token[0]
    if token["key"]:
        return f'"{text}"'
    if text.startswith("'"):
        escapes = {"\\'": "'", '"': '\\"'}
        return '"' + re.sub(r'\\.|"', lambda each: escapes.get(each[0], each[0]), text[1:-1]) + '"'
    return "" if text.startswith("//") else _PYTHON.get(text, text)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text:.20} is not a number of JSON")
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, strict=False)
