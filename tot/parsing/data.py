"""The JSON in a reply: bare, fenced or amid words; and where a schema's fields are in it."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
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
_MOST_WRAPPERS = 3
_CONTAINERS = (dict, list)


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


class SchemaOutline:
    """The names that `schemas` give to the fields of one value, and to those of its members.

    Validation passes over a key that it does not know, and gives the missing field its default.
    So a record that is wrapped or misspelled would be valid, and empty.
    """

    def __init__(self, *schemas: Any, root: Any = None) -> None:
        self._root = schemas[0] if root is None else root
        self._members: dict[str | None, SchemaOutline] = {}
        self._parts: list[Mapping[str, Any]] = []
        waiting, seen = list(schemas), set()
        for each in waiting:
            if isinstance(each, Mapping) and id(each) not in seen:
                seen.add(id(each))
                self._parts.append(each)
                waiting += [self._target(each.get("$ref")), each.get("then"), each.get("else")]
                waiting += [*each.get("anyOf", ()), *each.get("oneOf", ()), *each.get("allOf", ())]
        self.names = {name for part in self._parts for name in part.get("properties", ())}

    def records_in(self, value: object, levels: int = _MOST_WRAPPERS) -> list[Any]:
        """Find the objects that have some of the fields, inside whatever lists or wrappers."""
        if isinstance(value, dict) and self.names & value.keys():
            return [value]
        if not levels or not isinstance(value, _CONTAINERS):
            return []
        members = value.values() if isinstance(value, dict) else value
        return [record for member in members for record in self.records_in(member, levels - 1)]

    def misplaced(self, value: object) -> str | None:
        """Return the path of a key whose data validation would drop in favour of a default."""
        if not self._parts or not isinstance(value, _CONTAINERS):
            return None
        if isinstance(value, dict) and (key := self._stray(value)) is not None:
            return key
        for name, member in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(member, _CONTAINERS):
                inner = self._member(str(name) if name in self.names else None)
                if path := inner.misplaced(member):
                    return f"{name}.{path}"
        return None

    def _stray(self, record: dict[str, Any]) -> str | None:
        """Return an unknown key that stands in the place of the record's fields, or of one."""
        if record.keys() <= self.names or not self.names or self._is_open:
            return None
        missing = self.names - record.keys()
        spellings = set(map(_bare, missing))
        for key, value in record.items():
            wraps = isinstance(value, dict) and missing & value.keys()
            if key not in self.names and (
                missing == self.names or wraps or _bare(key) in spellings
            ):
                return key
        return None

    @cached_property
    def _is_open(self) -> bool:
        """Whether other keys are asked for, as in a dict."""
        return any(p.get("additionalProperties") or p.get("patternProperties") for p in self._parts)

    def _member(self, name: str | None) -> "SchemaOutline":
        """Return the outline of a field or, with None, of an item or a dict's value."""
        if name not in self._members:
            if name is None:
                found = [p.get(k) for p in self._parts for k in ("items", "additionalProperties")]
            else:
                found = [part.get("properties", {}).get(name) for part in self._parts]
            self._members[name] = SchemaOutline(*found, root=self._root)
        return self._members[name]

    def _target(self, reference: object) -> object:
        if not isinstance(reference, str) or not reference.startswith("#"):
            return None
        found = self._root
        for name in reference.split("/")[1:]:
            found = found.get(name) if isinstance(found, Mapping) else None
        return found


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()).removesuffix("s")
