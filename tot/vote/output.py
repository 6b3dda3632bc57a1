"""The form of a typed answer: a type that pydantic validates, or a JSON schema."""

import dataclasses
import inspect
import json
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from types import GenericAlias
from typing import Any, NoReturn, get_args, get_origin

from pydantic import BaseModel, PydanticUserError, RootModel, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError, to_json

from tot.base.errors import InputError
from tot.core.calls import Completion
from tot.parsing import read_answer
from tot.parsing.schema import JsonSchema
from tot.vote.attempts import Attempt
from tot.vote.fields import Record

_MOST_LEVELS = 64
_ERRORS_SHOWN = 5
_FENCED = re.compile(r"^```\w*\n(.*?)^```", re.DOTALL | re.MULTILINE)
_OPENING = re.compile(r"[{\[]")
_SHARED = ("$schema", "$defs", "definitions")
_INNER_REFERENCE = re.compile(r'"\$ref": "#(?="|/(?!\$defs/|definitions/))')
_KEYWORDS = {"type", "properties", "required", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}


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
            inner = json.loads(_INNER_REFERENCE.sub(r"\g<0>/properties/value", json.dumps(schema)))
            shared = {name: inner.pop(name) for name in _SHARED if name in inner}
            wrapper = {"type": "object", "properties": {"value": inner}}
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

    def sample(
        self, value: object, reply: Completion | None = None, *, by_name: bool = False
    ) -> Attempt:
        """Validate what a reply said or, with no reply, what a vote joined; or raise `Invalid`.

        With `by_name`, the fields have their own names rather than the schema's aliases.
        """
        if _is_too_deep(value):
            raise Invalid(f"it is nested more than {_MOST_LEVELS} levels deep")
        output, data, text = self._validate(value, by_name=by_name)
        reply = reply or Completion(text)
        return Attempt(
            reply.text.strip(), text, key=[data], completion=reply, output=output, written=value
        )

    @abstractmethod
    def _validate(self, value: object, *, by_name: bool) -> tuple[object, object, str]:
        """Return the user's value, its fields as a vote compares them, and its JSON."""


class _SchemaWriter(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        """A title that only repeats its field's name would be paid for in every prompt."""
        return False

    def generator_schema(self, schema: object) -> NoReturn:
        raise TypeError("a field that is an Iterable can be read only once; make it a list")


class TypeOutput(Output):
    """A type that pydantic validates."""

    def __init__(self, kind: Any) -> None:
        try:
            # pydantic would take a text for a type's name, and would call a function.
            if isinstance(kind, str | bytes) or inspect.isroutine(kind) or kind is BaseModel:
                raise TypeError("give a class with fields, or a type such as list[int]")
            if get_origin(kind) is Iterable:
                kind = GenericAlias(list, get_args(kind) or Any)
            self._adapter = kind if isinstance(kind, TypeAdapter) else TypeAdapter[Any](kind)
            super().__init__(self._adapter.json_schema(schema_generator=_SchemaWriter))
        except (PydanticUserError, SchemaError, TypeError, NameError, AttributeError) as error:
            raise InputError(
                f"output must be a type that pydantic can read from JSON, or a JSON schema as a "
                f"dict, not {kind!r:.60}: {str(error).splitlines()[0]:.200}"
            ) from None

    def _validate(self, value: object, *, by_name: bool) -> tuple[object, object, str]:
        names: dict[str, Any] = {"by_name": True, "by_alias": False} if by_name else {}
        given, adapter = _as_json(value), self._adapter
        try:
            output = adapter.validate_json(given, **names)
        except ValidationError as error:
            faults = error.errors()[:_ERRORS_SHOWN]
            lines = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}".lstrip(": ") for e in faults)
            raise Invalid(f"{'; '.join(lines):.600}") from None
        except Exception as error:  # one odd value must not cost the other samples their vote
            raise Invalid(f"a validator raised {error!r:.200}") from None
        text = adapter.dump_json(
            output, round_trip=True, by_alias=True, warnings=False, fallback=str
        )
        return output, _fields_of(output), text.decode()


class SchemaOutput(Output):
    """A JSON schema. Its values are what `json.loads` gives."""

    def __init__(self, schema: Mapping[str, Any], validator: JsonSchema | None = None) -> None:
        self._validator = validator or JsonSchema(schema)
        super().__init__(schema)

    def _validate(self, value: object, *, by_name: bool) -> tuple[object, object, str]:
        if error := self._validator.error(value):
            raise Invalid(error)
        return value, value, _as_json(value)


def output_of(given: object) -> Output:
    """Return the form that `output=` names, or raise `InputError`."""
    if not isinstance(given, Mapping):
        return TypeOutput(given)
    if _KEYWORDS.isdisjoint(given):  # such as an example of a record, which any JSON would fit
        raise InputError('the schema is not valid: it needs a "type" or "properties" at its top')
    return SchemaOutput(dict(given))


def _fields_of(value: Any) -> object:
    """Take a validated value apart. No serializer runs, as one may hide or round a field."""
    if isinstance(value, RootModel):
        return _fields_of(value.root)
    if isinstance(value, BaseModel):
        fields = dict(value)
        for name, field in type(value).model_fields.items():
            # A fresh id or time stamp is not the model's answer.
            if field.default_factory and name not in value.model_fields_set and fields.get(name):
                del fields[name]
        return Record(type(value), {name: _fields_of(each) for name, each in fields.items()})
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value) if field.init)
        return Record(type(value), {name: _fields_of(getattr(value, name)) for name in names})
    if isinstance(value, Mapping):
        return {name: _fields_of(each) for name, each in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_fields_of, value))
    return list(map(_fields_of, value)) if isinstance(value, list | deque) else value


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
