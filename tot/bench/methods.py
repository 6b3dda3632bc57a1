"""From a grid of methods to its setups: one method, with one value for each setting."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tot.base.errors import InputError
from tot.bench.equal_cost import PLAIN_METHODS, plain_method
from tot.bench.models import MODEL_SETTINGS, TrialModels
from tot.core.usage import Usage
from tot.engine.search import Strategy
from tot.methods import (
    LIMITS,
    MODELS,
    SETTINGS,
    Method,
    build,
    convert,
    one_method,
    require_settings,
    settings_of,
    title_of,
)
from tot.models.base import Model
from tot.problems.domain import Domain, Problem
from tot.vote.baselines import BASELINES

_SAMPLES = 5
_VOTES = 5
_OF_DEFAULT = {name: SETTINGS[name] for name in ("k", "until", "escalate")}


@dataclass(frozen=True, kw_only=True)
class Setup:
    """One method with one value for each setting. It holds no model, so it can go to a worker.

    Attributes:
        label: Its name in the results.
        name: As in `Method`.
        options: The settings of the strategy or the baseline.
        domain: The domain, with this setup's settings.
        limits: What replaces parts of the task's budget.
        equal_cost_of: The label of the search whose cost it gets on each problem.
    """

    label: str
    name: Strategy | str
    options: Mapping[str, Any]
    domain: Domain
    limits: Mapping[str, Any]
    equal_cost_of: str | None = None

    @property
    def is_baseline(self) -> bool:
        """Whether it answers without a tree."""
        return self.name in (*BASELINES, "rollouts")

    @property
    def second(self) -> str | None:
        """The name of the model that one of its own settings gives, as `escalate` does."""
        return next((self.options[name] for name in MODELS if name in self.options), None)

    def method(self, models: TrialModels) -> Method:
        """Return the method, as `solve` takes it."""
        values = {**self.limits, **self.options}
        values |= {name: models.second for name in MODELS if name in values}
        # In a list, so that a value which is itself a list stays one value.
        settings: dict[str, Any] = {name: [value] for name, value in values.items()}
        return Method(self.name, **settings)

    def most_calls(self, problem: Problem, models: TrialModels) -> int | None:
        """Return the most calls that one trial can make, or None if nothing limits them."""
        whole = self.domain.task(problem.input)
        task, budget = build(whole, one_method(self.method(models)), models.generator)
        if self.equal_cost_of:
            return None
        if self.name not in BASELINES:
            return None if budget.calls is None else int(budget.calls)
        k = self.options.get("k", _SAMPLES) if "k" in settings_of(self.name, whole) else 1
        # A server may give one sample a call, and each ballot has at least two choices.
        most = k + (self.name == "refine") + (_VOTES * (k - 1) if task.evaluator else 0)
        return int(most if budget.calls is None else min(most, budget.calls))


def most_spent(setup: Setup, problem: Problem, models: TrialModels) -> tuple[float, float]:
    """Return the most tokens and dollars that one trial can use; infinite where not known."""
    task = setup.domain.task(problem.input)
    _, budget = build(task, one_method(setup.method(models)), models.generator)
    tokens, dollars = (math.inf if n is None else n for n in (budget.tokens, budget.dollars))
    tariffs = [model.tariff() for model in {models.generator, models.evaluator, models.second}]
    if tokens < math.inf and all(tariffs):
        uses = Usage(prompt_tokens=int(tokens)), Usage(completion_tokens=int(tokens))
        dollars = min(dollars, max(each(use) for each in filter(None, tariffs) for use in uses))
    return tokens, dollars


def make_setups(
    domain: Domain,
    methods: Sequence[Method],
    shared: Mapping[str, Any],
    models: Sequence[TrialModels],
    example: Problem,
) -> list[tuple[Setup, TrialModels]]:
    """Expand the grid. `example` tells which settings the task's own method has."""
    setups: dict[str, tuple[Setup, TrialModels]] = {}
    unused = set(shared)
    fields = {field: info.annotation for field, info in type(domain).model_fields.items()}
    for roles, method in product(models, methods):
        task = domain.task(example.input)
        # `--set k` does not change the default vote's `k`, and a domain's own `k` comes first.
        of_default = _OF_DEFAULT if method.name == "default" else {}
        hidden = of_default.keys() - (method.settings.keys() - fields.keys())
        own = of_default | settings_of(method.name, task)
        own = {name: kind for name, kind in own.items() if name not in hidden}
        owners = (own, fields, LIMITS, MODEL_SETTINGS)
        known = [name for owner in owners for name in owner]
        require_settings(method, [*known, *sorted(hidden)])
        unused -= set(known)
        has_model = "model" in method.settings.keys() - fields.keys()
        if has_model and roles is not models[0]:
            continue  # it names its own, so it runs once
        grid = {name: shared[name] for name in shared if name in known} | method.settings
        for values in _combinations(grid):
            named = () if method.label else method.settings
            words = [f"{n}={_show(v)}" for n, v in values.items() if n in named or _varies(grid[n])]
            on = [f"({roles.generator.name})"] if len(models) > 1 and not has_model else []
            label = " ".join([method.label or title_of(method), *words, *on])
            if label in setups:
                raise InputError(f"two methods would be called {label!r}; drop or label one")
            try:
                options, changes, limits, model_settings = _sort_settings(values, owners)
                changed = _with_settings(domain, changes)
            except InputError as error:
                raise InputError(f"{label}: {error}") from None
            for name in options.keys() & MODELS:
                model_settings["second"], options[name] = options[name], options[name].name
            setup = Setup(
                label=label, name=method.name, options=options, domain=changed, limits=limits
            )
            setups[label] = setup, roles.with_settings(**model_settings)
    if unused:
        raise InputError(
            f"none of these methods has a setting {min(unused)!r}. A setting of the task's default "
            'goes in the method itself, as in "default k=4,8"'
        )
    return list(setups.values())


def at_equal_cost(search: Setup, names: bool | Sequence[str], example: Problem) -> list[Setup]:
    """Return the plain methods that get a search's cost: these, or with True the usual one."""
    if not names or search.is_baseline:
        return []
    if names is True:
        names = [plain_method(search.domain.task(example.input), example)]
    if unknown := [name for name in names if name not in PLAIN_METHODS]:
        raise InputError(f"equal_cost takes True, or a list of {PLAIN_METHODS}, not {unknown[0]!r}")
    plain = replace(search, options={}, limits={}, equal_cost_of=search.label)
    return [replace(plain, name=name, label=f"{name} at cost of {search.label}") for name in names]


def _sort_settings(
    values: Mapping[str, Any], owners: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """Give each setting, with its right type, to the first owner that has it."""
    shares: list[dict[str, Any]] = [{} for _ in owners]
    for name, value in values.items():
        place = next(place for place, owner in enumerate(owners) if name in owner)
        kind = owners[place][name]
        shares[place][name] = value if kind is Model else convert(name, value, TypeAdapter(kind))
    return shares


def _with_settings(domain: Domain, changes: Mapping[str, Any]) -> Domain:
    try:
        changed = type(domain)(**{**dict(domain), **changes})
    except ValidationError as error:
        fault = error.errors()[0]
        cause = ": ".join([*map(str, fault["loc"][:1]), fault["msg"]])
        raise InputError(f"{cause}, not {fault['input']!r:.60}") from None
    # A domain may go by which of its settings the user gave.
    changed.model_fields_set.intersection_update({*domain.model_fields_set, *changes})
    return changed


def _combinations(grid: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    lists = [value if isinstance(value, list) else [value] for value in grid.values()]
    if [] in lists:
        raise InputError(f"the setting {list(grid)[lists.index([])]!r} has no values")
    return (dict(zip(grid, values, strict=True)) for values in product(*lists))


def _varies(values: object) -> bool:
    return isinstance(values, list) and len(values) > 1


def _show(value: object) -> str:
    if isinstance(value, Model):
        return value.name
    return str(value).lower() if isinstance(value, bool) else str(value)
