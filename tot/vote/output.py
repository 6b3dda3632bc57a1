"""The form of a typed answer: a type that pydantic validates, or a JSON schema."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError, to_json

from tot.base.errors import InputError
from tot.core.calls import Completion
from tot.parsing import read_answer
from tot.parsing.schema import JsonSchema
from tot.vote.attempts import Attempt

_MOST_LEVELS = 64
_ERRORS_SHOWN = 5
_FENCED = re.compile(r"^```\w*\n(.*?)^```", re.DOTALL | re.MULTILINE)
_OPENING = re.compile(r"[{\[]")


class Invalid(Exception):
    """A value is not of the form that was asked for. The message says why, for the model."""


class Output(ABC):
    """Makes samples of values that have the right form.

    Attributes:
        schema: What the server is sent. Servers want an object, so anything else is put in one.
        labels: The texts that the schema offers as choices, which are never free text.
        has_tuples: Some arrays give each place its own meaning.
    """

    def __init__(self, schema: Mapping[str, Any]) -> None:
        parts = [part for part in _parts(schema) if isinstance(part, dict)]
        choices = (part.get("enum", [part.get("const")]) for part in parts)
        self.labels = {each for each in _parts(list(choices)) if isinstance(each, str)}
        self.has_tuples = any("prefixItems" in part for part in parts)
        self.schema = dict(schema)
        self._is_wrapped = schema.get("type") != "object" and "properties" not in schema
        if self._is_wrapped:
            shared = {n: self.schema.pop(n) for n in ("$defs", "definitions") if n in schema}
            wrapper = {"type": "object", "properties": {"value": self.schema}}
            self.schema = wrapper | {"required": ["value"], "additionalProperties": False} | shared

    def read(self, reply: Completion) -> Attempt:
        """Return the sample in a reply, or raise `Invalid`."""
        errors = []
        for value in _readings(reply):
            is_wrapper = self._is_wrapped and isinstance(value, dict) and value.keys() == {"value"}
            for each in [value["value"], value] if is_wrapper else [value]:
                try:
                    return self.sample(each, reply)
                except Invalid as error:
                    errors.append(error)
        raise errors[0] if errors else Invalid("it is not JSON")

    def sample(self, value: object, reply: Completion | None = None) -> Attempt:
        """Validate what a reply said or, with no reply, what a vote joined; or raise `Invalid`."""
        if _is_too_deep(value):
            raise Invalid(f"it is nested more than {_MOST_LEVELS} levels deep")
        output, data, text = self._validate(value, is_joined=reply is None)
        reply = reply or Completion(text)
        return Attempt(reply.text.strip(), text, key=[data], completion=reply, output=output)

    @abstractmethod
    def _validate(self, value: object, *, is_joined: bool) -> tuple[object, object, str]:
        """Return the user's value, its fields as a vote compares them, and its JSON."""


class _Brief(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        """A title that only repeats its field's name would be paid for in every prompt."""
        return False


class TypeOutput(Output):
    """A type that pydantic validates."""

    def __init__(self, kind: Any) -> None:
        try:
            if isinstance(kind, str | bytes):  # pydantic would take it for a type's name
                raise TypeError("text is no type")
            self._adapter = TypeAdapter[Any](kind)
            super().__init__(self._adapter.json_schema(schema_generator=_Brief))
        except (PydanticUserError, SchemaError, TypeError, NameError, AttributeError) as error:
            raise InputError(
                f"output must be a type that pydantic can read from JSON, or a JSON schema as a "
                f"dict, not {kind!r:.60}: {str(error).splitlines()[0]:.200}"
            ) from None

    def _validate(self, value: object, *, is_joined: bool) -> tuple[object, object, str]:
        # A reply uses the schema's aliases, and a vote the fields' own names.
        names: dict[str, Any] = {"by_name": True, "by_alias": False} if is_joined else {}
        adapter = self._adapter
        try:
            output = adapter.validate_json(_as_json(value), **names)
        except ValidationError as error:
            faults = error.errors()[:_ERRORS_SHOWN]
            lines = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}".lstrip(": ") for e in faults)
            raise Invalid(f"{'; '.join(lines):.600}") from None
        try:
            data = adapter.dump_python(output, round_trip=True, by_alias=False, warnings=False)
        except TypeError:  # a set of records has no plain form but JSON's
            data = adapter.dump_python(output, mode="json", round_trip=True, by_alias=False)
        text = adapter.dump_json(output, round_trip=True, by_alias=True, warnings=False)
        return output, data, text.decode()


class SchemaOutput(Output):
    """A JSON schema. Its values are what `json.loads` gives."""

    def __init__(self, schema: Mapping[str, Any], validator: JsonSchema | None = None) -> None:
        self._validator = validator or JsonSchema(schema)
        super().__init__(schema)

    def _validate(self, value: object, *, is_joined: bool) -> tuple[object, object, str]:
        if error := self._validator.error(value):
            raise Invalid(error)
        return value, value, _as_json(value)


def output_of(given: object) -> Output:
    """Return the form that `output=` names, or raise `InputError`."""
    return SchemaOutput(given) if isinstance(given, Mapping) else TypeOutput(given)


def _as_json(value: object) -> str:
    try:
        return to_json(value).decode()
    except ValueError as error:  # half a surrogate pair, or a value that a validator made
        raise Invalid(f"it cannot be written as JSON: {error!s:.200}") from None


def _readings(reply: Completion) -> Iterator[Any]:
    """Yield a reply's JSON, bare, fenced or amid words; else its answer, as JSON and as text.

    Nothing is repaired, as that would guess at values.
    """
    text = reply.text.strip()
    texts = [text]
    if not reply.truncated:
        texts += _FENCED.findall(text)[-1:]
        if opening := _OPENING.search(text):
            texts.append(text[opening.start() : text.rfind("}" if opening[0] == "{" else "]") + 1])
    for each in texts:
        with suppress(ValueError, RecursionError):
            yield _load(each)
            break
    if text and not reply.truncated and not text.startswith(("{", "[", "```")):
        answer = read_answer(text) or text
        with suppress(ValueError, RecursionError):
            yield _load(answer)
        yield answer


def _load(text: str) -> Any:
    value = json.loads(text)
    json.dumps(value, allow_nan=False)
    return value


def _members(value: object) -> list[object]:
    if isinstance(value, Mapping):
        return list(value.values())
    return value if isinstance(value, list) else []


def _parts(value: object) -> Iterator[object]:
    waiting = [value]
    while waiting:
        yield (part := waiting.pop())
        waiting += _members(part)


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(_MOST_LEVELS):
        if not (level := [member for each in level for member in _members(each)]):
            return False
    return True
