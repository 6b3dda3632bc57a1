"""Thoughts as pydantic models."""

import json
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError, create_model

from tot.core.calls import Completion

# Repairing is slow on long or deeply nested text, and no real thought is either.
_MAX_REPAIRED = 20_000


class Schema:
    """Asks for one instance of a model, or a list of them, and reads what comes back."""

    def __init__(self, model: type[BaseModel], *, several: bool) -> None:
        self._model = model
        self._several = several
        # Servers want an object at the top, so a list is wrapped in one.
        items: Any = list[model]  # type: ignore[valid-type]
        outer = create_model("Thoughts", thoughts=(items, ...)) if several else model
        self.json_schema = outer.model_json_schema()
        self.instruction = f"Reply only with JSON of this schema: {json.dumps(self.json_schema)}"

    def read(self, reply: Completion) -> list[BaseModel]:
        """Return the valid instances in a reply, whether or not the server kept to the schema."""
        found = []
        for fields in self._objects(_read_json(_whole_part(reply)), levels=3):
            with suppress(ValidationError):
                found.append(self._model.model_validate(fields))
        return found if self._several else found[-1:]

    def _objects(self, value: object, levels: int) -> list[object]:
        """Find the objects that have the model's fields, inside whatever lists or wrappers."""
        names = {field.alias or name for name, field in self._model.model_fields.items()}
        if isinstance(value, dict) and names & value.keys():
            return [value]
        if not levels or not isinstance(value, dict | list):
            return []
        members = value.values() if isinstance(value, dict) else value
        return [found for member in members for found in self._objects(member, levels - 1)]


def _whole_part(reply: Completion) -> str:
    """Cut off an unfinished object, which repair would close with whatever half-value it had."""
    return reply.text[: reply.text.rfind("}") + 1] if reply.truncated else reply.text


def _read_json(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    import json_repair

    with suppress(ValueError, RecursionError):
        return json_repair.loads(text[-_MAX_REPAIRED:])
    return None
