"""Thoughts as pydantic models."""

import json
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError, create_model

from tot.core.calls import Completion
from tot.parsing.data import SchemaOutline, json_values


class Schema:
    """Asks for one instance of a model, or a list of them, and reads what comes back."""

    def __init__(self, model: type[BaseModel], *, several: bool) -> None:
        self._model = model
        self._several = several
        # Servers want an object at the top, so a list is wrapped in one.
        items: Any = list[model]  # type: ignore[valid-type]
        outer = create_model("Thoughts", thoughts=(items, ...)) if several else model
        self.json_schema = outer.model_json_schema()
        self._outline = SchemaOutline(model.model_json_schema())
        self.instruction = f"Reply only with JSON of this schema: {json.dumps(self.json_schema)}"

    def read(self, reply: Completion) -> list[BaseModel]:
        """Return the valid instances in a reply, whether or not the server kept to the schema."""
        found = []
        for value in json_values(reply.text, partial=self._several):
            for fields in self._outline.records_in(value):
                with suppress(ValidationError, RecursionError):
                    if not self._outline.misplaced(fields):
                        found.append(self._model.model_validate(fields))
        return found if self._several else found[-1:]
