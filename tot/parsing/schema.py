"""Checking a reply against a JSON schema that anyone may have written.

jsonschema-rs cannot be interrupted, and some schemas take it exponential time. So each reference
and each pattern first calls back here, where the check ends once it has used its CPU time.
"""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from jsonschema_rs import (
    Draft7Validator,
    Draft201909Validator,
    Draft202012Validator,
    FancyRegexOptions,
    ReferencingError,
    RegexOptions,
    ValidationError,
)

from tot.base.errors import InputError

_CHECK_SECONDS = 0.5
_EXPLAIN_SECONDS = 0.005  # the errors under a recursive `anyOf` fill memory as fast as they can
# Lookarounds and backreferences need backtracking, which is not linear in the text's length.
_BACKTRACKING = FancyRegexOptions(backtrack_limit=10_000)
_BACKTRACKED_CHARACTERS = 5_000

_deadline = ContextVar[float]("deadline")


class JsonSchema:
    """A schema, with ECMA-262 patterns. It never opens a file or an address.

    Its draft is the one that `$schema` names, and by default 2020-12. Drafts 4 and 6 are read as 7.
    Making one, or using it, may take half a second of CPU, so a server does both in a thread.

    Raises:
        InputError: The schema is not valid, refers to another document, or is too costly.
    """

    def __init__(self, schema: Mapping[str, Any]) -> None:
        try:
            with _limited_to(_CHECK_SECONDS):
                self._validator = _draft_of(dict(schema))(
                    json.loads(json.dumps(dict(schema)), object_hook=_metered),
                    keywords={"x-in-time": _InTime, "pattern": _Pattern},
                    pattern_options=RegexOptions(),  # for `patternProperties`
                    offline=True,
                )
        except (TimeoutError, RecursionError):
            raise InputError("the schema is too costly to check") from None
        except (ValueError, TypeError, ReferencingError) as error:
            if "Retrieval is disabled" in str(error):
                raise InputError("the schema has a $ref to a file or an address") from None
            raise InputError(f"the schema is not valid: {_in_words(error)}") from None

    def fits(self, value: object) -> bool:
        """Tell whether a value, as `json.loads` gives it, is shown in time to fit."""
        with suppress(TimeoutError, ValueError), _limited_to(_CHECK_SECONDS):
            return bool(self._validator.is_valid(value))
        return False

    def error(self, value: object) -> str | None:
        """Say in a line why a value does not fit; None if it does."""
        if self.fits(value):
            return None
        try:
            with _limited_to(_EXPLAIN_SECONDS):
                self._validator.validate(value)
        except (TimeoutError, ValueError) as error:
            if isinstance(error, ValidationError):
                return _in_words(error)
        return "it does not fit the schema"


def _draft_of(schema: Mapping[str, Any]) -> Any:
    named = str(schema.get("$schema"))
    if "2019-09" in named:
        return Draft201909Validator
    # Some clients take `$schema` out. A list of schemas under `items` is a tuple of draft 7.
    has_old_tuple = re.search(r'"items": \[\{"(?:type|\$ref|const|enum|anyOf)"', json.dumps(schema))
    is_old = "draft-0" in named or (has_old_tuple and "2020-12" not in named)
    return Draft7Validator if is_old else Draft202012Validator


@contextmanager
def _limited_to(seconds: float) -> Iterator[None]:
    """Raise `TimeoutError` after a block that ran out of time, whatever it concluded."""
    token = _deadline.set(deadline := time.thread_time() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)
        if time.thread_time() > deadline:
            raise TimeoutError


def _require_time() -> None:
    if time.thread_time() > _deadline.get():
        raise TimeoutError


def _metered(schema: dict[str, Any]) -> dict[str, Any]:
    """Have references followed, and patterns compiled, only while there is time."""
    for pattern in schema.get("patternProperties") or ():
        _Pattern(schema, pattern, ())  # the validator compiles these without calling back
    if isinstance(schema.get("$schema"), str):
        del schema["$schema"]  # draft 4 or 6 would pass over the `if` below
    for name, bound in ("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum"):
        if isinstance(schema.get(name), bool) and schema.pop(name) and bound in schema:
            schema[name] = schema.pop(bound)  # draft 4 has a flag beside the bound
    for name in ("$ref", "$dynamicRef", "$recursiveRef"):
        if isinstance(schema.get(name), str):
            metered = {"if": {"x-in-time": True}, "then": {name: schema.pop(name)}}
            schema["allOf"] = [*schema.get("allOf", ()), metered]
    return schema


class _InTime:
    def __init__(self, parent_schema: Any, value: Any, schema_path: Any) -> None:
        pass

    def validate(self, instance: Any) -> None:
        _require_time()


class _Pattern:
    """`pattern`, matched in linear time unless it needs backtracking."""

    def __init__(self, parent_schema: Any, value: Any, schema_path: Any) -> None:
        _require_time()
        schema, self._longest = {"pattern": value}, None
        try:
            self._validator = Draft202012Validator(schema, pattern_options=RegexOptions())
        except ValidationError:
            self._validator = Draft202012Validator(schema, pattern_options=_BACKTRACKING)
            self._longest = _BACKTRACKED_CHARACTERS
        self._pattern = value

    def validate(self, instance: Any) -> None:
        _require_time()
        if isinstance(instance, str):
            if self._longest and len(instance) > self._longest:
                raise ValueError(f"a text is too long to be matched with {self._pattern}")
            if not self._validator.is_valid(instance):
                raise ValueError(f"{instance!r:.60} does not match {self._pattern}")


def _in_words(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return f"{error!s:.200}"
    place = ".".join(map(str, error.instance_path))
    return f"{place:.100}: {error.message:.200}" if place else f"{error.message:.200}"
