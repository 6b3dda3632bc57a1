"""From a grid of methods, as people write it, to each way that a problem will be posed."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from tot.base.errors import InputError
from tot.core.budget import DEFAULT_BUDGET, Budget
from tot.engine.search import Strategy
from tot.engine.task import Task
from tot.models.base import Model
from tot.problems.domain import Domain, Problem
from tot.problems.methods import Method, parse_setting
from tot.strategies import choose_strategy
from tot.thinking.baselines import BASELINES, baseline

__all__ = ["Arm", "Method", "make_arms", "parse_setting"]

_SAMPLING_BASELINES = ("self_consistency", "best_of_k", "refine")
_SAMPLES = 5
_VOTES = 5


@dataclass(frozen=True, kw_only=True)
class Arm:
    """One method with one value for each setting, on one model.

    Attributes:
        label: Its name in the results.
        name: As in `Method`.
        options: The settings of the strategy or the baseline.
        domain: The domain, with this arm's settings.
        limits: What replaces parts of the task's budget.
        model: The position of its model in the sweep's list.
    """

    label: str
    name: Strategy | str
    options: Mapping[str, Any]
    domain: Domain
    limits: Mapping[str, Any]
    model: int

    @property
    def is_baseline(self) -> bool:
        """Whether it answers without a tree."""
        return self.name in BASELINES

    def pose(self, problem: Problem, model: Model) -> tuple[Task[Any], Strategy, Budget]:
        """Return what `solve` needs."""
        task = self.domain.task(problem.input).for_model(model)
        if self.is_baseline:
            task = baseline(task, str(self.name), k=self.options.get("k", _SAMPLES))
            strategy = choose_strategy(None, task.strategy)
        else:
            strategy = _strategy(self.name, task, self.options)
        return task, strategy, dataclasses.replace(task.budget or DEFAULT_BUDGET, **self.limits)

    def most_calls(self, problem: Problem, model: Model) -> int | None:
        """Return the most calls that one trial can make, or None if nothing limits them."""
        task, _, budget = self.pose(problem, model)
        if not self.is_baseline:
            return budget.calls
        k = self.options.get("k", _SAMPLES) if self.name in _SAMPLING_BASELINES else 1
        # A server may give one sample a call, and each ballot has at least two choices.
        most = k + (self.name == "refine") + (_VOTES * (k - 1) if task.evaluator else 0)
        return int(most if budget.calls is None else min(most, budget.calls))


def make_arms(
    domain: Domain,
    methods: Sequence[Method],
    shared: Mapping[str, Any],
    models: Sequence[Model],
    example: Problem,
) -> list[Arm]:
    """Expand the grid, and try each arm on `example`, so that a bad one fails before any call."""
    arms: dict[str, Arm] = {}
    unused = set(shared)
    for (position, model), method in product(enumerate(models), methods):
        task = domain.task(example.input).for_model(model)
        own = _own_settings(method.name, task)
        known = [*own, *type(domain).model_fields, *get_type_hints(Budget)]
        if unknown := method.settings.keys() - known:
            raise InputError(
                f"{_title(method)} has no setting {min(unknown)!r}; it has {', '.join(known)}"
            )
        unused -= set(known)
        grid = {name: shared[name] for name in shared if name in known} | method.settings
        for values in _combinations(grid):
            named = () if method.label else method.settings
            words = [f"{n}={_show(v)}" for n, v in values.items() if n in named or _varies(grid[n])]
            on = [f"({model.name})"] if len(models) > 1 else []
            label = " ".join([method.label or _title(method), *words, *on])
            if label in arms:
                raise InputError(f"two methods would be called {label!r}; drop or label one")
            arms[label] = _make_arm(label, method.name, values, own, domain, position)
            arms[label].pose(example, model)
    if unused:
        raise InputError(f"none of these methods has a setting {min(unused)!r}")
    return list(arms.values())


def _make_arm(
    label: str,
    name: Strategy | str,
    values: Mapping[str, Any],
    own: Mapping[str, Any],
    domain: Domain,
    model: int,
) -> Arm:
    options: dict[str, Any] = {}
    changes: dict[str, Any] = {}
    limits: dict[str, Any] = {}
    fields = {field: info.annotation for field, info in type(domain).model_fields.items()}
    owners = ((own, options), (fields, changes), (get_type_hints(Budget), limits))
    setting = ""
    try:
        for setting, value in values.items():
            types, chosen = next(owner for owner in owners if setting in owner[0])
            chosen[setting] = _convert(value, types[setting])
        changed = type(domain)(**{**dict(domain), **changes})
    except ValidationError as error:
        fault = error.errors()[0]
        culprit = fault["loc"][0] if fault["loc"] and fault["loc"][0] in fields else setting
        raise InputError(f"{label}: {culprit}: {fault['msg']}, not {fault['input']!r}") from None
    return Arm(label=label, name=name, options=options, domain=changed, limits=limits, model=model)


def _convert(value: Any, kind: Any) -> Any:
    adapter = TypeAdapter(kind)
    try:
        return adapter.validate_python(value)
    except ValidationError:
        if str(value).lower() != "none":  # neither a flag nor TOML has another way to say it
            raise
        return adapter.validate_python(None)


def _own_settings(name: Strategy | str, task: Task[Any]) -> dict[str, Any]:
    if name in BASELINES:
        return {"k": int} if name in _SAMPLING_BASELINES else {}
    strategy = _strategy(name, task, {})
    return get_type_hints(type(strategy)) if dataclasses.is_dataclass(strategy) else {}


def _strategy(name: Strategy | str, task: Task[Any], options: Mapping[str, Any]) -> Strategy:
    strategy: Any = choose_strategy(None if name == "default" else name, task.strategy)
    chosen: Strategy = dataclasses.replace(strategy, **options) if options else strategy
    return chosen


def _combinations(grid: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    lists = [value if isinstance(value, list) else [value] for value in grid.values()]
    if [] in lists:
        raise InputError(f"the setting {list(grid)[lists.index([])]!r} has no values")
    return (dict(zip(grid, values, strict=True)) for values in product(*lists))


def _varies(values: object) -> bool:
    return isinstance(values, list) and len(values) > 1


def _title(method: Method) -> str:
    return method.name if isinstance(method.name, str) else type(method.name).__name__


def _show(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
