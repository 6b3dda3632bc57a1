"""The names that an operator gave to models and methods, as a request's `model` uses them."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from tot.base.checks import require_type
from tot.base.errors import InputError
from tot.base.text import snake_case
from tot.models.base import Model
from tot.serve.errors import ApiError


class Choice(NamedTuple):
    """What a request's `model` stands for.

    Attributes:
        name: Its first word, which is one of the catalog's.
        method: A task's or a method's own name, and the settings.
        model: The model that answers, unless a setting names another.
    """

    name: str
    method: str
    model: Model


class Catalog:
    """Reads a name such as `thorough`, `large` or `large cot`.

    Args:
        built_in: The names of the methods and tasks.
        models: The operator's models.
        methods: The operator's names for methods.
    """

    def __init__(
        self, built_in: Collection[str], models: Mapping[str, Model], methods: Mapping[str, str]
    ) -> None:
        taken = set(built_in)
        for name in (*models, *methods):
            if name in taken or name.split() != [name]:
                raise InputError(f"{name!r} is taken, or is not one word; use another name")
            taken.add(name)
        require_type(Model, "a Model", **models)
        require_type(str, 'a method as text, such as "default k=16"', **methods)
        self.models = dict(models)
        self.methods = dict(methods)
        self._built_in = built_in

    def names(self, served: Model) -> list[str]:
        """List all that `model` may start with. `served` is the model that answers by default."""
        return list(dict.fromkeys([*self._built_in, served.name, *self.models, *self.methods]))

    def find(self, name: str, served: Model) -> Model:
        """Return one of the operator's models, or raise `ApiError`."""
        models = {served.name: served} | self.models
        if name not in models:
            message = f"This server has no model {name!r:.60}. It has {', '.join(models)}."
            raise ApiError(400, message, param="model")
        return models[name]

    def choose(self, text: str, served: Model) -> Choice:
        """Read a request's `model`, or raise `ApiError`."""
        name, rest = (served.name, "") if text == served.name else _first_word(text)
        first, model = name, served
        if name in self.methods:
            first, rest = _first_word(f"{self.methods[name]} {rest}")
        if first in self.models or (first == served.name and first not in self._built_in):
            # A model's name stands for the default method, so changing base_url is all it takes.
            model = self.find(first, served)
            first, rest = _first_word(with_method(rest))
        known = first if first in self._built_in else snake_case(first.partition(":")[0])
        if known not in self._built_in:
            names = ", ".join(self.names(served))
            message = f"There is no model {first!r:.60} here. Use one of {names}."
            raise ApiError(404, message, param="model", code="model_not_found")
        return Choice(known if name == first else name, f"{first} {rest}", model)


def with_method(text: str) -> str:
    """Put `default` before settings that have no method."""
    first, _ = _first_word(text)
    return text if first and "=" not in first.partition(":")[0] else f"default {text}"


def _first_word(text: str) -> tuple[str, str]:
    first, *rest = text.split(maxsplit=1) or [""]
    return first, "".join(rest)
