"""`response_format`: a sample that does not fit the client's schema has no vote."""

import json
import re
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from referencing import Registry
from referencing.exceptions import Unresolvable

from tot.serve.errors import ApiError

MAX_SCHEMA_BYTES = 64_000

_FENCED = re.compile(r"```(?:json)?\n(.*)```", re.DOTALL | re.IGNORECASE)


class JsonFormat:
    """A schema from a request. Making one and using it are slow enough for a thread."""

    def __init__(self, schema: dict[str, Any]) -> None:
        if len(json.dumps(schema)) > MAX_SCHEMA_BYTES:
            raise _bad_schema(f"is longer than {MAX_SCHEMA_BYTES:,} bytes")
        if not all(target.startswith("#") for target in _references(schema)):
            raise _bad_schema("has a $ref to a file or an address; only '#...' is followed")
        try:
            Draft202012Validator.check_schema(schema)
        except SchemaError as error:
            raise _bad_schema(f"is not valid: {error.message:.200}") from None
        except RecursionError:
            raise _bad_schema("is nested too deeply") from None
        # With a registry of our own, the validator fetches nothing.
        self._validator = Draft202012Validator(schema, registry=Registry())

    def normal_form(self, text: str) -> str | None:
        """Return JSON that fits in a form that equal values share; else None."""
        try:
            value = json.loads(text)
            normal = json.dumps(value, sort_keys=True, ensure_ascii=False, allow_nan=False)
            return normal if self._validator.is_valid(value) else None
        except (ValueError, RecursionError):
            return None
        except Unresolvable:
            raise _bad_schema("has a $ref that leads nowhere") from None


def unfenced(text: str) -> str:
    """Take off the code fence that a model may put around JSON."""
    fenced = _FENCED.fullmatch(text.strip())
    return (fenced[1] if fenced else text).strip()


def _references(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (value[k] for k in ("$ref", "$dynamicRef") if isinstance(value.get(k), str))
        value = list(value.values())
    if isinstance(value, list):
        for member in value:
            yield from _references(member)


def _bad_schema(why: str) -> ApiError:
    return ApiError(400, f"The schema of 'response_format' {why}.", param="response_format")
