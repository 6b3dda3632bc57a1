"""The table of methods: from a name such as `beam b=4` to the search that it stands for.

`solve`, the command line, sweeps and the server all go through `pose`.
"""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple, get_type_hints

from pydantic import TypeAdapter, ValidationError

from tot.base.callbacks import parameters_of
from tot.base.errors import InputError
from tot.base.text import snake_case
from tot.core.budget import DEFAULT_BUDGET, Budget
from tot.engine.search import Strategy
from tot.engine.task import Task, as_tree, replaced, require_strategy
from tot.models.base import Model
from tot.strategies import STRATEGIES, choose_strategy
from tot.vote.baselines import BASELINES, baseline

METHODS = (*BASELINES, "default", *STRATEGIES)

LIMITS = get_type_hints(Budget)
"""The limits that every method takes, and their types."""

SETTINGS: dict[str, Any] = {
    "k": int,
    "until": float | None,
    "escalate": Model,
    "model": Model,
}
"""What a baseline, or a function in `Task.methods`, may take. Every method takes `model`."""

MODELS = tuple(name for name, kind in SETTINGS.items() if kind is Model)
"""The settings whose value is a model, or its name."""

_OF_BASELINES = {"self_consistency": ("k", "until"), "best_of_k": ("k",), "refine": ("k",)}


class Method:
    """A way to attack a problem. In a sweep, a setting given as a list makes one for each value.

    Args:
        name: A baseline, a strategy's name, `"default"` for the task's own way, or a strategy.
        label: Its name in the results. By default, the name and the settings.
        settings: The strategy's (`b`), the vote's or the baseline's (`k`, `until`, `escalate`),
            the `model` to run it on, or the limits of one search (the fields of `Budget`). A sweep
            also takes the domain's fields, `temperature`, `evaluator_model` and `judge`.
    """

    def __init__(self, name: Strategy | str, /, *, label: str = "", **settings: Any) -> None:
        require_strategy(name)
        self.name = snake_case(name) if isinstance(name, str) else name
        self.label = label
        self.settings = settings
        if isinstance(self.name, str) and self.name not in METHODS:
            raise InputError(f"unknown method {name!r:.60}; use one of {', '.join(METHODS)}")

    @classmethod
    def parse(cls, text: str) -> Method:
        """Read a name and its settings, such as `bfs b=1,5 widen=false`."""
        try:
            name, *words = shlex.split(text) or [""]
        except ValueError as error:
            raise InputError(f"cannot read the method {text!r}: {error}") from None
        name, _, first = name.partition(":")
        settings: dict[str, Any] = dict(map(parse_setting, filter(None, [first, *words])))
        return cls(name, label=",".join(settings.pop("label", [])), **settings)


class Posed(NamedTuple):
    """What a search is run with."""

    task: Task[Any]
    strategy: Strategy
    budget: Budget


def parse_setting(text: str) -> tuple[str, list[str]]:
    """Read `name=value,value`."""
    name, _, values = text.partition("=")
    if not name.strip() or not values.strip(", "):
        raise InputError(f"a setting looks like b=5 or b=1,5, not {text!r}")
    return name.strip().replace("-", "_"), [v.strip() for v in values.split(",") if v.strip()]


def one_method(given: Method | Strategy | str | None, **settings: Any) -> Method:
    """Return a method with one value for each setting, and with those `settings` that are set."""
    method = Method.parse(given) if isinstance(given, str) else given
    if not isinstance(method, Method):
        method = Method("default" if method is None else method)
    values = dict(method.settings)
    for name, value in values.items():
        if isinstance(value, list):
            if len(value) != 1:
                raise InputError(f"{name} takes one value here, not {len(value)}")
            (values[name],) = value
    return Method(method.name, **values | {n: v for n, v in settings.items() if v is not None})


def pose(
    task: Task[Any], method: Method, model: Model | None = None, budget: Budget | None = None
) -> Posed:
    """Pose `task` as a method from `one_method` says, or raise `InputError`.

    The task takes the form that suits `model`, which the caller has chosen by the setting of that
    name. The method's limits replace parts of `budget`, or else of the task's own.
    """
    name, options, limits = method.name, dict[str, Any](), dict[str, Any]()
    own = settings_of(name, task) if method.settings else {}
    require_settings(method, [*own, *LIMITS, "model"])
    for setting, value in method.settings.items():
        types, chosen = (own, options) if setting in own else (LIMITS, limits)
        if isinstance(value, str) and setting not in MODELS:
            value = convert(setting, value, _adapter(types[setting]))
        if setting in types:
            chosen[setting] = value

    if name in BASELINES:
        task, name, options = baseline(task, str(name), **options), "default", {}
    elif name == "default" and (ours := options.keys() & form_settings(name, task)):
        if others := options.keys() - ours:
            raise InputError(f"{min(ours)} is not for a tree search, which {min(others)} asks for")
        # It has the same kind of states, so all that the caller replaced still fits.
        task, options = task.methods[name](**options).replace(**replaced(task)), {}
    elif name != "default" or options:
        task = as_tree(task)
    task = task if model is None else task.for_model(model)
    budget = budget or task.budget or DEFAULT_BUDGET
    budget = dataclasses.replace(budget, **limits) if limits else budget
    return Posed(task, _strategy(name, task, options), budget)


def settings_of(name: Strategy | str, task: Task[Any]) -> dict[str, Any]:
    """Return a method's own settings for this task, and their types."""
    if name in BASELINES:
        return form_settings(name, task)
    return _field_types(type(_strategy(name, task.tree or task, {}))) | form_settings(name, task)


def form_settings(name: Strategy | str, task: Task[Any]) -> dict[str, Any]:
    """Return the settings of a baseline or of the task's own form, and their types."""
    if not isinstance(name, str):
        return {}
    own = task.methods.get(name)
    takes = _OF_BASELINES.get(name, ()) if own is None else parameters_of(own)
    return {each: SETTINGS[each] for each in takes if each in SETTINGS and each != "model"}


def require_settings(method: Method, known: Iterable[str]) -> None:
    """Refuse a method that has any other setting."""
    if unknown := method.settings.keys() - known:
        raise InputError(
            f"{title_of(method)} has no setting {min(unknown)!r:.60}; it has {', '.join(known)}"
        )


def title_of(method: Method) -> str:
    """Return a method's name, without its settings."""
    return method.name if isinstance(method.name, str) else type(method.name).__name__


def convert(name: str, value: Any, adapter: TypeAdapter[Any]) -> Any:
    """Give a setting its type, or raise `InputError`."""
    try:
        try:
            return adapter.validate_python(value)
        except ValidationError:
            if str(value).lower() != "none":  # neither a flag nor TOML has another way to say it
                raise
            return adapter.validate_python(None)
    except ValidationError as error:
        raise InputError(f"{name}: {error.errors()[0]['msg']}, not {value!r:.60}") from None


_adapter = cache(TypeAdapter[Any])


@cache
def _field_types(kind: type) -> dict[str, Any]:
    if not dataclasses.is_dataclass(kind):
        return {}
    try:
        return get_type_hints(kind)
    except NameError:  # a type that is imported only for type checkers
        return dict.fromkeys((field.name for field in dataclasses.fields(kind)), Any)


def _strategy(name: Strategy | str, task: Task[Any], options: dict[str, Any]) -> Strategy:
    return choose_strategy(None if name == "default" else name, task.strategy, **options)
