"""Where a schema's fields are in a reply's JSON.

Validation passes over a key that it does not know, and gives the missing field its default. So a
record that is wrapped or misspelled would be valid, and empty.
"""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

_MOST_WRAPPERS = 3
_CONTAINERS = (dict, list)


class SchemaOutline:
    """The names that `schemas` give to the fields of one value, and to those of its members."""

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
