"""Methods as people write them, such as `beam b=4`, and the search that each stands for."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple, get_type_hints

from pydantic import TypeAdapter, ValidationError

from tot.base.errors import InputError
from tot.base.text import snake_case
from tot.core.budget import DEFAULT_BUDGET, Budget
from tot.engine.search import Strategy
from tot.engine.task import Task, as_tree
from tot.strategies import STRATEGIES, choose_strategy
from tot.vote.baselines import BASELINES, baseline

METHODS = (*BASELINES, "default", *STRATEGIES)

LIMITS = get_type_hints(Budget)
"""The settings that every method has, and their types."""

_BASELINE_SETTINGS: dict[object, dict[str, Any]] = {
    "self_consistency": {"k": int, "until": float | None},
    "best_of_k": {"k": int},
    "refine": {"k": int},
}


class Method:
    """A way to attack a problem. A setting given as a list makes one method for each value.

    Args:
        name: A baseline, a strategy's name, `"default"` for the task's own strategy, or a
            strategy object.
        label: Its name in the results. By default, the name and the settings.
        settings: The strategy's (`b`), the baseline's (`k`, `until`), or the limits of one trial
            (`calls`, `tokens`, `dollars`, `seconds`, `nodes`). A sweep also takes the domain's
            fields, `temperature`, `evaluator_model` and `judge`.
    """

    def __init__(self, name: Strategy | str, /, *, label: str = "", **settings: Any) -> None:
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
    """What `solve` needs to run a method."""

    task: Task[Any]
    strategy: Strategy
    budget: Budget


def parse_setting(text: str) -> tuple[str, list[str]]:
    """Read `name=value,value`."""
    name, _, values = text.partition("=")
    if not name.strip() or not values.strip(", "):
        raise InputError(f"a setting looks like b=5 or b=1,5, not {text!r}")
    return name.strip().replace("-", "_"), [v.strip() for v in values.split(",") if v.strip()]


def apply_method(method: Method, task: Task[Any]) -> Posed:
    """Pose `task` as one method says, or raise `InputError`.

    Only the strategy's or baseline's own settings and the limits are taken, one value each. For a
    parsed method all are numbers or switches, so its text cannot name a file, import or model.
    """
    own = own_settings(method.name, task)
    require_settings(method, [*own, *LIMITS])
    options: dict[str, Any] = {}
    limits: dict[str, Any] = {}
    for name, value in method.settings.items():
        if isinstance(value, list):
            if len(value) != 1:
                raise InputError(f"{name} takes one value here, not {len(value)}")
            (value,) = value
        types, chosen = (own, options) if name in own else (LIMITS, limits)
        chosen[name] = convert(name, value, types[name])
    return pose(task, method.name, options, limits)


def pose(
    task: Task[Any], name: Strategy | str, options: Mapping[str, Any], limits: Mapping[str, Any]
) -> Posed:
    """Pose `task` for a baseline or a strategy, whose settings have their right types."""
    if name in BASELINES:
        task = baseline(task, str(name), **options)
        strategy = choose_strategy(None, task.strategy)
    else:
        if task.tree is not None:
            # `solve` gets a strategy either way, and would take that as a call for the tree.
            task = as_tree(task) if name != "default" or options else task.replace(tree=None)
        strategy = _strategy(name, task, options)
    return Posed(task, strategy, dataclasses.replace(task.budget or DEFAULT_BUDGET, **limits))


def own_settings(name: Strategy | str, task: Task[Any]) -> dict[str, Any]:
    """Return the settings of a baseline or a strategy, and their types."""
    if name in BASELINES:
        return _BASELINE_SETTINGS.get(name, {})
    strategy = _strategy(name, task.tree or task, {})
    return _field_types(type(strategy)) if dataclasses.is_dataclass(strategy) else {}


def require_settings(method: Method, known: list[str]) -> None:
    """Refuse a method that has any other setting."""
    if unknown := method.settings.keys() - known:
        raise InputError(
            f"{title_of(method)} has no setting {min(unknown)!r:.60}; it has {', '.join(known)}"
        )


def title_of(method: Method) -> str:
    """Return a method's name, without its settings."""
    return method.name if isinstance(method.name, str) else type(method.name).__name__


def convert(name: str, value: Any, kind: Any) -> Any:
    """Give a setting its type, or raise `InputError`."""
    adapter = TypeAdapter(kind)
    try:
        try:
            return adapter.validate_python(value)
        except ValidationError:
            if str(value).lower() != "none":  # neither a flag nor TOML has another way to say it
                raise
            return adapter.validate_python(None)
    except ValidationError as error:
        raise InputError(f"{name}: {error.errors()[0]['msg']}, not {value!r:.60}") from None


_field_types = cache(get_type_hints)


def _strategy(name: Strategy | str, task: Task[Any], options: Mapping[str, Any]) -> Strategy:
    strategy: Any = choose_strategy(None if name == "default" else name, task.strategy)
    chosen: Strategy = dataclasses.replace(strategy, **options) if options else strategy
    return chosen
