"""The table of methods: from a name such as `beam b=4` to the search that it stands for.

`solve`, the command line, sweeps and the server all go through `build`.
"""

from __future__ import annotations

import dataclasses
import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from tot.base.checks import Samples, Share, check
from tot.base.errors import InputError
from tot.base.text import snake_case
from tot.core.budget import Budget, combine
from tot.engine.search import Strategy
from tot.engine.task import Task, require_strategy
from tot.models.base import Model
from tot.models.function import FunctionModel
from tot.strategies import STRATEGIES, choose_strategy
from tot.strategies.rollouts import as_rollouts
from tot.vote.baselines import BASELINES, baseline_task
from tot.vote.question import answer_task

METHODS = (*BASELINES, "rollouts", "default", *STRATEGIES)

LIMITS = get_type_hints(Budget)
"""The limits that every method takes, and their types."""

SETTINGS: dict[str, Any] = {
    "k": int,
    "until": float | None,
    "escalate": Model,
    "model": Model,
}
"""What a baseline or a vote may take. Every method takes `model`."""

MODELS = tuple(name for name, kind in SETTINGS.items() if kind is Model)
"""The settings whose value is a model, or its name."""

_OF_BASELINES = {"self_consistency": ("k", "until"), "best_of_k": ("k",), "refine": ("k",)}
# Stands in where a task is built before its model is known.
_ANY_MODEL = FunctionModel(lambda _: "")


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


class _Approach:
    """A method without its limits and its model; see `Approach`."""

    def __init__(self, method: Method, settings: Mapping[str, Any]) -> None:
        self.name = title_of(method)
        self.settings = settings
        self.is_baseline = method.name in BASELINES
        self._method = method
        self._strategy = None if method.name == "default" else method.name

    @property
    def is_tree(self) -> bool:
        is_named = self._strategy is not None or bool(self.settings.keys() - SETTINGS.keys())
        return is_named and not self.is_baseline

    def apply(self, task: Task[Any]) -> Task[Any]:
        if self.is_baseline:
            return baseline_task(task, self.name, **self.settings)
        if self.name == "rollouts":
            return as_rollouts(task)
        strategy = choose_strategy(self._strategy, task.strategy)
        if self.settings:
            types = _field_types(type(strategy))
            require_settings(self._method, [*types, *LIMITS, "model"])
            strategy = choose_strategy(strategy, strategy, **_typed(self.settings, types))
        return task if strategy is task.strategy else task.replace(strategy=strategy)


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


def build(
    task: Task[Any], method: Method, model: Model | None = None, budget: Budget | None = None
) -> tuple[Task[Any], Budget]:
    """Return the task to run for a method from `one_method`, and its limits.

    The caller has chosen `model` by the setting of that name. The method's limits go before
    `budget`, which goes before the task's own.
    """
    if method.name != "default":
        require_settings(method, [*settings_of(method.name, task), *LIMITS, "model"])
    settings = _typed(method.settings, SETTINGS | LIMITS)
    settings.pop("model", None)
    limits = {name: settings.pop(name) for name in LIMITS if name in settings}
    task = task.variant(_Approach(method, settings), model or _ANY_MODEL)
    if isinstance(task.strategy, str):
        task = task.replace(strategy=choose_strategy(None, task.strategy))
    given = Budget(**{name: math.inf if n is None else n for name, n in limits.items()})
    return task, combine(task.budget, budget, given)


def baseline(
    task: Task[Any] | str,
    kind: str,
    *,
    k: int = 5,
    until: float | None = None,
    models: Sequence[Model | str] = (),
) -> Task[Any]:
    """Return `task` without a tree, to be run by `solve` with the same cache and accounts.

    Args:
        task: A task that has `direct`, or a plain question.
        kind: `"io"` asks for the answer alone, and `"cot"` for reasoning first.
            `"self_consistency"` takes the commonest answer of `k` chains of thought.
            `"best_of_k"` takes the first of `k` that code verifies or, where code cannot, the
            winner of a vote. `"refine"` revises one answer up to `k` times, or until it verifies.
        k: The number of samples or revisions.
        until: For self-consistency: stop before `k` once the leader is this sure, such as 0.95.
        models: Models that take turns to give the samples, in place of the search's own.
    """
    if snake_case(str(kind)) not in BASELINES:
        raise InputError(f"unknown baseline {kind!r}; use one of {', '.join(BASELINES)}")
    if not isinstance(task, Task | str):
        raise InputError(f"task must be a Task or a question, not {task!r:.60}")
    settings: dict[str, Any] = {"k": check("k", k, Samples)}
    if until is not None:
        settings["until"] = check("until", until, Share)
    if models:
        settings["models"] = check("models", models, list[Any])
    task = answer_task(task) if isinstance(task, str) else task
    return task.variant(_Approach(Method(kind), settings), _ANY_MODEL)


def settings_of(name: Strategy | str, task: Task[Any]) -> dict[str, Any]:
    """Return the settings of a baseline or a strategy, and their types."""
    if name in (*BASELINES, "rollouts"):
        return {each: SETTINGS[each] for each in _OF_BASELINES.get(str(name), ())}
    strategy = choose_strategy(None if name == "default" else name, task.strategy)
    return _field_types(type(strategy))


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


def _typed(settings: Mapping[str, Any], types: Mapping[str, Any]) -> dict[str, Any]:
    """Give the settings that are still text their types, as far as those are known."""
    typed = dict(settings)
    for name, value in settings.items():
        if isinstance(value, str) and name in types and name not in MODELS:
            typed[name] = convert(name, value, _adapter(types[name]))
    return typed
