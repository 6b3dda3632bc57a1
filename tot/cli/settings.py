"""A Domain's pydantic fields as flags."""

import argparse
import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import AliasChoices, BaseModel, ValidationError
from pydantic.fields import FieldInfo

from tot.base.errors import InputError
from tot.base.text import snake_case
from tot.models.cache import cache_folder
from tot.problems.domain import Domain

_PREFIX = "setting:"


def add_settings(parser: argparse.ArgumentParser, kind: type[Domain], title: str) -> None:
    """Add a flag for each field. One whose name the command has taken becomes `--task-NAME`."""
    summary = (kind.__doc__ or "").strip().partition("\n\n")[0]
    group = parser.add_argument_group(title, summary or None)

    def add(names: list[str], **options: Any) -> None:
        for prefix in ("--", "--task-"):
            with suppress(argparse.ArgumentError):
                flags = [prefix + name.replace("_", "-") for name in names]
                group.add_argument(*flags, default=argparse.SUPPRESS, **options)
                return

    for name, field in kind.model_fields.items():
        names, kinds, text = _names(name, field), _kinds(field.annotation), _help(field)
        dest, metavar = _PREFIX + name, _metavar(name, kinds)
        if kinds == [bool]:
            add(names, dest=dest, help=text, action=argparse.BooleanOptionalAction)
        elif plurals := [each for each in names if each.endswith("s") and _is_list(kinds)]:
            singulars = dict.fromkeys([*(n for n in names if n not in plurals), plurals[0][:-1]])
            add(plurals, dest=dest, metavar=metavar, help=text, action=_Several, nargs="+")
            if free := [n for n in singulars if n and (n == name or n not in kind.model_fields)]:
                text = f"one of --{plurals[0].replace('_', '-')}; repeatable"
                add(free, dest=dest, metavar=metavar, help=text, action="append")
        elif _is_list(kinds):
            add(names, dest=dest, metavar=metavar, help=text, action=_Several, nargs=1)
        else:
            add(names, dest=dest, metavar=metavar, help=text)


def domain_from(args: argparse.Namespace, kind: type[Domain]) -> Domain:
    """Make the Domain that the flags describe, or raise `InputError`.

    Its validation context names, as `written`, the files and folders that the command writes.
    """
    outputs = (getattr(args, name, None) for name in ("save", "out"))
    context = {"written": [cache_folder(args.cache_dir), *map(Path, filter(None, outputs))]}
    given = {
        name: _convert(getattr(args, _PREFIX + name), _kinds(field.annotation))
        for name, field in kind.model_fields.items()
        if hasattr(args, _PREFIX + name)
    }
    try:
        return kind.model_validate(given, by_name=True, by_alias=False, context=context)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise InputError(cause) from None
        flag = "--" + str(first["loc"][0]).replace("_", "-")
        if first["type"] == "missing":
            raise InputError(f"this task needs {flag}") from None
        raise InputError(f"{flag} {first['input']!s:.60}: {cause}") from None


class _Several(argparse.Action):
    """Extend a list. A lone value may be a whole list: as JSON, or with commas or bars."""

    def __call__(
        self, parser: object, namespace: argparse.Namespace, values: Any, option: object = None
    ) -> None:
        if len(values) == 1:
            whole = _json(values[0])
            parts = values[0].split("|" if "|" in values[0] else ",")
            values = whole if isinstance(whole, list) else [part.strip() for part in parts]
        setattr(namespace, self.dest, [*getattr(namespace, self.dest, ()), *values])


def _names(name: str, field: FieldInfo) -> list[str]:
    alias = field.validation_alias
    aliases = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return list(dict.fromkeys([name, *(each for each in aliases if isinstance(each, str))]))


def _kinds(annotation: Any) -> list[Any]:
    """Return the types that an annotation allows, but for None."""
    if get_origin(annotation) is Annotated:
        return _kinds(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for member in get_args(annotation) for kind in _kinds(member)]
    return [] if annotation is NoneType else [annotation]


def _is_a(kind: Any, bases: type | tuple[type, ...]) -> bool:
    origin = get_origin(kind) or kind
    return isinstance(origin, type) and issubclass(origin, bases)


def _is_list(kinds: list[Any]) -> bool:
    return all(_is_a(kind, Collection) and not _is_a(kind, (str, bytes, Mapping)) for kind in kinds)


def _choices(kind: Any) -> list[Any]:
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [member.value for member in kind] if _is_a(kind, Enum) else []


def _metavar(name: str, kinds: list[Any]) -> str:
    if kinds and all(map(_choices, kinds)):
        return "{" + ",".join(str(choice) for kind in kinds for choice in _choices(kind)) + "}"
    return "N" if kinds == [int] else name.upper().rpartition("_")[2]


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
        inner = [each for kind in kinds for item in get_args(kind) for each in _kinds(item)]
        is_text = str in inner  # then the 1 in a JSON list such as [1, 2] is text too
        return [str(item) if is_text else _convert(item, inner) for item in value]
    if not isinstance(value, str):
        return value
    for choice in (choice for kind in kinds for choice in _choices(kind)):
        if snake_case(str(choice)) == snake_case(value):
            return choice
    takes_json = any(_is_a(kind, (Mapping, BaseModel)) for kind in kinds)
    return _json(value) if takes_json else value


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
