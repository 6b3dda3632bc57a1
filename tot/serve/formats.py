"""`response_format`: a sample that does not fit the client's schema has no vote."""

import json
import re
from typing import Any

from tot.base.errors import InputError
from tot.parsing.schema import JsonSchema
from tot.serve.errors import ApiError

MAX_SCHEMA_BYTES = 64_000

_FENCED = re.compile(r"```(?:json)?\n(.*)```", re.DOTALL | re.IGNORECASE)


class JsonFormat:
    """A schema from a request. Making one and using it are slow enough for a thread."""

    def __init__(self, schema: dict[str, Any]) -> None:
        if len(json.dumps(schema)) > MAX_SCHEMA_BYTES:
            raise _bad_schema(f"the schema is longer than {MAX_SCHEMA_BYTES:,} bytes")
        try:
            self.schema = JsonSchema(schema)
        except InputError as error:
            raise _bad_schema(str(error)) from None

    def normal_form(self, text: str) -> str | None:
        """Return JSON that fits in a form that equal values share; else None."""
        try:
            value = json.loads(text)
            normal = json.dumps(value, sort_keys=True, ensure_ascii=False, allow_nan=False)
        except (ValueError, RecursionError):
            return None
        return normal if self.schema.fits(value) else None


def unfenced(text: str) -> str:
    """Take off the code fence that a model may put around JSON."""
    fenced = _FENCED.fullmatch(text.strip())
    return (fenced[1] if fenced else text).strip()


def _bad_schema(why: str) -> ApiError:
    return ApiError(400, f"'response_format': {why}.", param="response_format")
