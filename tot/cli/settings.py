"""A Domain's pydantic fields as flags."""

import argparse
from collections.abc import Collection, Mapping
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from tot.base.errors import InputError
from tot.base.text import snake_case
from tot.cli.options import json_or_text
from tot.models.cache import cache_folder
from tot.problems.domain import Domain

_PREFIX = "setting:"


def add_settings(parser: argparse.ArgumentParser, kind: type[Domain], title: str) -> list[str]:
    """Add a flag for each field, and return those that take a single value.

    One whose name the command has taken becomes `--task-NAME`.
    """
    summary = (kind.__doc__ or "").strip().partition("\n\n")[0]
    group = parser.add_argument_group(title, summary or None, argument_default=argparse.SUPPRESS)

    def add(name: str, **options: Any) -> list[str]:
        try:
            return [*group.add_argument(_flag(name), **options).option_strings]
        except argparse.ArgumentError:
            return add(f"task_{name}", **options)

    single = []
    for name, field in kind.model_fields.items():
        kinds = _kinds(field.annotation)
        options = {"dest": _PREFIX + name, "help": _help(field), "metavar": _metavar(name, kinds)}
        if kinds == [bool]:
            add(name, dest=_PREFIX + name, help=_help(field), action=argparse.BooleanOptionalAction)
        elif Path in _item_kinds(kinds):  # a comma may be part of a file's name
            add(name, action="append", **options)
        elif not all(map(_is_list, kinds)):
            single += add(name, **options)
        elif name.endswith("s") and name[:-1] not in kind.model_fields:
            [flag] = add(name, action=_Several, nargs="+", **options)
            add(name[:-1], action="append", **options | {"help": f"one of {flag}; repeatable"})
        else:
            add(name, action=_Several, nargs="+" if name.endswith("s") else 1, **options)
    return single


def domain_from(args: argparse.Namespace, kind: type[Domain]) -> Domain:
    """Make the Domain that the flags describe, or raise `InputError`.

    Its validation context names, as `written`, the files and folders that the command writes.
    """
    outputs = filter(None, map(vars(args).get, ("save", "csv", "out")))
    context = {"written": [cache_folder(args.cache_dir), *outputs]}
    given = {
        name: _convert(vars(args)[_PREFIX + name], _kinds(field.annotation))
        for name, field in kind.model_fields.items()
        if _PREFIX + name in args
    }
    try:
        return kind.model_validate(given, by_name=True, by_alias=False, context=context)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise InputError(cause) from None
        flag = _flag(str(first["loc"][0]))
        if first["type"] == "missing":
            raise InputError(f"this task needs {flag}") from None
        raise InputError(f"{flag} {first['input']!s:.60}: {cause}") from None


class _Several(argparse.Action):
    """Extend a list. A lone value may be a whole list: as JSON, or with commas or bars."""

    def __call__(
        self, parser: object, namespace: argparse.Namespace, values: Any, option: object = None
    ) -> None:
        if len(values) == 1:
            whole = json_or_text(values[0])
            parts = values[0].split("|" if "|" in values[0] else ",")
            values = whole if isinstance(whole, list) else [part.strip() for part in parts]
        setattr(namespace, self.dest, [*getattr(namespace, self.dest, ()), *values])


def _flag(name: str) -> str:
    """A field ends in an underscore where Python or `Domain` has taken its name."""
    return "--" + name.rstrip("_").replace("_", "-")


def _kinds(annotation: Any) -> list[Any]:
    """Return the types that an annotation allows, but for None."""
    if get_origin(annotation) is Annotated:
        return _kinds(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for member in get_args(annotation) for kind in _kinds(member)]
    return [] if annotation is NoneType else [annotation]


def _item_kinds(kinds: list[Any]) -> list[Any]:
    items = (item for kind in filter(_is_list, kinds) for item in get_args(kind))
    return [kind for item in items for kind in _kinds(item)]


def _is_a(kind: Any, bases: type | tuple[type, ...]) -> bool:
    origin = get_origin(kind) or kind
    return isinstance(origin, type) and issubclass(origin, bases)


def _is_list(kind: Any) -> bool:
    return _is_a(kind, Collection) and not _is_a(kind, (str, bytes, Mapping))


def _choices(kind: Any) -> list[Any]:
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [member.value for member in kind] if _is_a(kind, Enum) else []


def _metavar(name: str, kinds: list[Any]) -> str:
    if kinds and all(map(_choices, kinds)):
        return "{" + ",".join(str(choice) for kind in kinds for choice in _choices(kind)) + "}"
    return "N" if kinds == [int] else name.rstrip("_").upper().rpartition("_")[2]


def _help(field: FieldInfo) -> str:
    text = " ".join((field.description or "").split()).removesuffix(".")
    if field.is_required():
        text += " (required)"
    elif isinstance(field.default, int | float | str) and field.default != "":
        text += f" (default: {field.default})"
    if text[1:2].islower() or text.startswith("A "):
        text = text[0].lower() + text[1:]
    return text.replace("%", "%%")


def _convert(value: Any, kinds: list[Any]) -> Any:
    """Do what pydantic's own reading of strings does not: choices, JSON and lists of those."""
    if isinstance(value, list):
        inner = _item_kinds(kinds)
        is_text = str in inner  # then the 1 in a JSON list such as [1, 2] is text too
        return [str(item) if is_text else _convert(item, inner) for item in value]
    if not isinstance(value, str):
        return value
    for choice in (choice for kind in kinds for choice in _choices(kind)):
        if snake_case(str(choice)) == snake_case(value):
            return choice
    takes_json = any(_is_a(kind, (Mapping, BaseModel)) for kind in kinds)
    return json_or_text(value) if takes_json else value
