"""A typed answer taken apart for the vote. Each part has its key, so nothing is compared twice."""

import dataclasses
import math
import unicodedata
from collections import deque
from collections.abc import Hashable, Iterable, Mapping, Set
from enum import Enum
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import to_json

from tot.vote.tally import by_value

_PLAIN = frozenset({str, int, float, bool, type(None)})


class Fields(dict[Any, Any]):
    """An object's fields. Records of different classes, as in a union, are never mixed."""

    __slots__ = ("key", "kind")

    def __init__(self, kind: type, fields: Mapping[Any, Any]) -> None:
        super().__init__(fields)
        self.kind = kind
        self.key = kind, frozenset(zip(fields, map(key_of, fields.values()), strict=True))


class Items(list[Any]):
    """The items of a `list`, a `tuple` or a `set`, which is its `kind`."""

    __slots__ = ("key", "kind")

    def __init__(self, kind: type, items: Iterable[Any]) -> None:
        super().__init__(sorted(items, key=repr) if kind is set else items)
        self.kind = kind
        keys = map(key_of, self)
        self.key = frozenset(keys if kind is set else enumerate(keys))  # it keeps its hash


def take_apart(value: Any) -> Any:
    """Return a validated value as records and items. No serializer runs, as one may round."""
    if (kind := type(value)) in _PLAIN:
        return value
    if isinstance(value, list | deque | tuple):
        return Items(tuple if isinstance(value, tuple) else list, map(take_apart, value))
    if isinstance(value, dict):
        kind, fields = dict, value
    elif RootModel in kind.__mro__:  # `isinstance` is slow on pydantic's classes
        return take_apart(value.root)
    elif BaseModel in kind.__mro__:
        fields = vars(value) | (value.__pydantic_extra__ or {})
        for name in fields.keys() - value.__pydantic_fields_set__:
            # A fresh id or time stamp is not the model's answer.
            field = kind.__pydantic_fields__.get(name)
            if field is None or (field.default_factory and fields[name]):
                del fields[name]
    elif dataclasses.is_dataclass(value):
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    else:
        return Items(set, map(take_apart, value)) if isinstance(value, Set) else value
    if _PLAIN.issuperset(map(type, fields.values())):
        return Fields(kind, fields)
    return Fields(kind, {name: take_apart(each) for name, each in fields.items()})


def key_of(part: Any) -> Hashable:
    """Return what only equal parts share."""
    kind = type(part)
    if kind is str:
        return unicodedata.normalize("NFC", part)
    key: Hashable
    if kind is Fields or kind is Items:
        key = part.key
    elif kind is int or part is None or (kind is float and part == part) or isinstance(part, Enum):
        key = part
    else:
        key = by_value(part)
    return key


def leaves(part: object, levels: float = math.inf) -> list[tuple[str, Hashable]]:
    """Return the keys of the plain values in a part, each after the fields that lead to it."""
    found, level = [], [("", part)]
    while level and levels >= 0:
        below: list[tuple[str, object]] = []
        for path, each in level:
            if type(each) is Fields:
                below += [(f"{path}.{name}", member) for name, member in each.items()]
            elif type(each) is Items:
                below += [(path, member) for member in each]
            else:
                found.append((path, key_of(each)))
        level, levels = below, levels - 1
    return found


def show(part: object) -> str:
    """Write a part out as JSON."""
    return to_json(part, fallback=str, bytes_mode="base64").decode()
