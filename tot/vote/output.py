"""The form of a typed answer: a type that pydantic validates, or a JSON schema."""

import inspect
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from types import GenericAlias
from typing import Any, NoReturn, get_args, get_origin

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError, to_json

from tot.base.errors import InputError
from tot.core.calls import Completion
from tot.parsing import read_answer
from tot.parsing.data import SchemaOutline, load_json, main_json
from tot.parsing.markup import unfenced
from tot.parsing.schema import JsonSchema
from tot.vote.attempts import Attempt
from tot.vote.values import take_apart

_MOST_LEVELS = 64
_ERRORS_SHOWN = 5
_CONTAINERS = (dict, list)
_SHARED = ("$schema", "$defs", "definitions")
_INNER_REFERENCE = re.compile(r'"\$ref": "#(?="|/(?!\$defs/|definitions/))')
_KEYWORDS = {"type", "properties", "required", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}


class Invalid(Exception):
    """A value is not of the form that was asked for. The message says why, for the model."""


class OutputType(ABC):
    """Makes samples of values that have the right form.

    Attributes:
        schema: What the server is sent. Servers want an object, so anything else is put in one.
        labels: The texts that the schema offers as choices, which are never free text.
        has_tuples: Some arrays give each place its own meaning.
    """

    def __init__(self, schema: Mapping[str, Any]) -> None:
        parts = [part for part in chain(*_levels(dict(schema))) if isinstance(part, dict)]
        choices = [part.get("enum", [part.get("const")]) for part in parts]
        self.labels = {each for each in _members(chain(*_levels(choices))) if isinstance(each, str)}
        self.has_tuples = any(isinstance(p.get("prefixItems", p.get("items")), list) for p in parts)
        self._outline = SchemaOutline(schema)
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
        for value in self._readings(reply):
            try:
                return self.sample(value, reply)
            except Invalid as error:
                errors.append(error)
        raise errors[0] if errors else Invalid("it is not JSON")

    def _readings(self, reply: Completion) -> Iterator[Any]:
        """Yield a reply's JSON; then, for a value that is no record, its answer."""
        text = reply.text.strip()
        with suppress(ValueError):
            value = load_json(text) if reply.truncated else main_json(text, self._is_wanted)
            if self._is_wrapped and isinstance(value, dict) and value.keys() == {"value"}:
                yield value["value"]
            records = self._outline.records_in(value)
            yield records[0] if len(records) == 1 and not self._is_wrapped else value
        if self._is_wrapped and text and not reply.truncated and not text.startswith(("{", "[")):
            answer = read_answer(text) or unfenced(text).strip()
            with suppress(ValueError):
                yield load_json(answer)
            if not answer.startswith(("{", "[")):
                yield answer

    def _is_wanted(self, value: object) -> bool:
        if self._outline.names:
            return bool(self._outline.records_in(value))
        return self._is_wrapped or isinstance(value, dict)

    def sample(
        self, value: object, reply: Completion | None = None, *, by_name: bool = False
    ) -> Attempt:
        """Validate what a reply said or, with no reply, what a vote joined; or raise `Invalid`.

        With `by_name`, the fields have their own names rather than the schema's aliases.
        """
        if len(list(_levels(value))) > _MOST_LEVELS:
            raise Invalid(f"it is nested more than {_MOST_LEVELS} levels deep")
        if reply and (name := self._outline.misplaced(value)):
            raise Invalid(f"{name:.100} is not one of the schema's fields")
        output, text = self._validate(value, by_name=by_name)
        reply = reply or Completion(text)
        key = [take_apart(output)]
        return Attempt(
            reply.text.strip(), text, key=key, completion=reply, output=output, written=value
        )

    @abstractmethod
    def _validate(self, value: object, *, by_name: bool) -> tuple[object, str]:
        """Return the user's value and its JSON."""


class _SchemaWriter(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        """A title that only repeats its field's name would be paid for in every prompt."""
        return False

    def generator_schema(self, schema: object) -> NoReturn:
        raise TypeError("a field that is an Iterable can be read only once; make it a list")


class TypeOutput(OutputType):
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

    def _validate(self, value: object, *, by_name: bool) -> tuple[object, str]:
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
        return output, text.decode()


class SchemaOutput(OutputType):
    """A JSON schema. Its values are what `json.loads` gives."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        self._validator = JsonSchema(schema)
        super().__init__(schema)

    def _validate(self, value: object, *, by_name: bool) -> tuple[object, str]:
        plain = json.loads(text := _as_json(value))  # a joined record is made of the vote's types
        if error := self._validator.error(plain):
            raise Invalid(error)
        return plain, text


def output_of(given: object) -> OutputType:
    """Return the form that `output=` names, or raise `InputError`."""
    if not isinstance(given, Mapping):
        return TypeOutput(given)
    if _KEYWORDS.isdisjoint(given):  # such as an example of a record, which any JSON would fit
        raise InputError('the schema is not valid: it needs a "type" or "properties" at its top')
    return SchemaOutput(dict(given))


def _as_json(value: object) -> str:
    try:
        return to_json(value).decode()
    except ValueError as error:  # half a surrogate pair, or a value that a validator made
        raise Invalid(f"it cannot be written as JSON: {error!s:.200}") from None


def _levels(value: object) -> Iterator[list[Any]]:
    """Yield the lists and objects of a JSON value, one level of nesting at a time."""
    level = [value] if isinstance(value, _CONTAINERS) else []
    while level:
        yield level
        level = [each for each in _members(level) if isinstance(each, _CONTAINERS)]


def _members(containers: Iterable[Any]) -> Iterator[Any]:
    return chain(*(each.values() if isinstance(each, dict) else each for each in containers))
