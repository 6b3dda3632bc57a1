"""From a grid of methods to its setups: one method, with one value for each setting."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

from anyio.from_thread import start_blocking_portal
from pydantic import BaseModel, TypeAdapter, ValidationError

from tot.base.checks import Number
from tot.base.errors import InputError
from tot.bench.equal_cost import PLAIN_METHODS, plain_method
from tot.core.budget import Budget
from tot.core.usage import Usage
from tot.engine.search import Strategy
from tot.engine.task import Task
from tot.methods import (
    LIMITS,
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
from tot.models.gateway import Gateway
from tot.problems.domain import Domain, Problem
from tot.vote.baselines import BASELINES

_SAMPLES = 5
_VOTES = 5
_OF_VOTE = ("k", "until", "escalate")
_OF_MODELS: dict[str, Any] = {
    "temperature": Number | None,
    "model": Model,
    "evaluator_model": Model,
    "judge": Model,
}


@dataclass(frozen=True)
class Setup:
    """One method with one value for each setting.

    Attributes:
        label: Its name in the results.
        name: As in `Method`.
        settings: Those of the strategy or the baseline, and the limits.
        domain: The domain, with this setup's settings.
        models: The `model`, `evaluator_model` and `judge`, and for a cascade `escalate`.
        position: Its place in the table.
        equal_cost_of: The label of the search whose cost it gets on each problem.
    """

    label: str
    name: Strategy | str
    settings: Mapping[str, Any]
    domain: Domain
    models: Mapping[str, Model]
    position: int = 0
    equal_cost_of: str | None = None

    @property
    def is_baseline(self) -> bool:
        """Whether it answers without a tree."""
        return self.name in (*BASELINES, "rollouts")

    @property
    def method(self) -> Method:
        """The method, as `solve` takes it."""
        # In a list, so that a value which is itself a list stays one value.
        settings: dict[str, Any] = {name: [value] for name, value in self.settings.items()}
        if "escalate" in self.models:
            settings["escalate"] = self.models["escalate"]
        return Method(self.name, **settings)

    def build(self, problem: Problem) -> tuple[Task[Any], Budget]:
        """Return the task that this method runs for a problem, and its limits."""
        return build(self.domain.task(problem.input), one_method(self.method), self.models["model"])

    def most_calls(self, problem: Problem) -> float:
        """Return the most calls that one trial can make; infinite if nothing limits them."""
        task, budget = self.build(problem)
        limit = _or_infinite(budget.calls)
        if self.equal_cost_of:
            return math.inf
        if self.name not in BASELINES:
            return limit
        k: int = self.settings.get("k", _SAMPLES) if "k" in settings_of(self.name, task) else 1
        # A server may give one sample a call, and each ballot has at least two choices.
        return min(limit, k + (self.name == "refine") + (_VOTES * (k - 1) if task.evaluator else 0))

    def most_spent(self, problem: Problem) -> tuple[float, float]:
        """Return the most tokens and dollars that one trial can use; infinite where not known."""
        _, budget = self.build(problem)
        tokens, dollars = _or_infinite(budget.tokens), _or_infinite(budget.dollars)
        tariffs = [model.tariff() for role, model in self.models.items() if role != "judge"]
        if tokens < math.inf and all(tariffs):
            uses = Usage(prompt_tokens=int(tokens)), Usage(completion_tokens=int(tokens))
            dollars = min(dollars, max(each(use) for each in filter(None, tariffs) for use in uses))
        return tokens, dollars

    def rivals(self, names: bool | Sequence[str], problems: Sequence[Problem]) -> Iterator[Self]:
        """Give the plain methods that get this search's cost: these, or with True the usual one."""
        if not names or self.is_baseline:
            return
        if names is True:
            names = [plain_method(self.domain, problems)]
        models = {role: model for role, model in self.models.items() if role != "escalate"}
        plain = replace(self, settings={}, models=models, equal_cost_of=self.label)
        for name in names:
            if name not in PLAIN_METHODS:
                raise InputError(f"equal_cost takes any of {PLAIN_METHODS}, not {name!r}")
            yield replace(plain, name=name, label=f"{name} at cost of {self.label}")


class ModelFinder:
    """Makes a Model of whatever `solve` takes as one, once for each name or object."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._found: dict[object, Model] = {}

    def __call__(self, given: Any) -> list[Model]:
        """Take one model, or any number of them."""
        if isinstance(given, Iterable) and not isinstance(given, str | Model | BaseModel):
            return [model for each in given for model in self(each)]
        key = given if isinstance(given, str) else id(given)
        if key not in self._found:
            with start_blocking_portal() as portal:  # a sweep is made without `await`
                self._found[key] = portal.call(self._gateway.resolve, given)
        return [self._found[key]]


def make_setups(
    domain: Domain,
    example: Problem,
    methods: Sequence[Method],
    shared: Mapping[str, Any],
    compared: Sequence[dict[str, Model]],
    find: ModelFinder,
) -> Iterator[Setup]:
    """Expand each method, with the `shared` settings that it has, for each set of models."""
    fields = {field: info.annotation for field, info in type(domain).model_fields.items()}
    unused = set(shared)
    for models, method in product(compared, methods):
        own = settings_of(method.name, domain.task(example.input))
        if method.name == "default":
            # `--set k` does not change the default vote's `k`, and a domain's own `k` comes first.
            own = {name: kind for name, kind in own.items() if name not in _OF_VOTE}
            own |= {n: SETTINGS[n] for n in _OF_VOTE if n in method.settings and n not in fields}
        # Of two settings with one name, the later has it.
        types: dict[str, Any] = _OF_MODELS | LIMITS | fields | own
        require_settings(method, types)
        unused -= types.keys()
        has_model = "model" in method.settings and "model" not in fields
        if has_model and models is not compared[0]:
            continue  # it names its own, so it runs once
        grid = {name: shared[name] for name in shared if name in types} | method.settings
        for name, given in grid.items():
            grid[name] = find(given) if types[name] is Model else listed(given)
            if not grid[name]:
                raise InputError(f"the setting {name!r} has no values")
        shown = [n for n in grid if len(grid[n]) > 1 or (n in method.settings and not method.label)]
        for combination in product(*grid.values()):
            values = dict(zip(grid, combination, strict=True))
            words = [f"{name}={_show(values[name])}" for name in shown]
            if len(compared) > 1 and not has_model:
                words.append(f"({models['model'].name})")
            label = " ".join([method.label or title_of(method), *words])
            roles = {name: values.pop(name) for name in grid if types[name] is Model}
            try:
                values = {n: convert(n, v, TypeAdapter(types[n])) for n, v in values.items()}
                changes = {n: values.pop(n) for n in values.keys() & (fields.keys() - own.keys())}
                changed = _with_settings(domain, changes)
            except InputError as error:
                raise InputError(f"{label}: {error}") from None
            temperature = None if "temperature" in own else values.pop("temperature", None)
            yield Setup(label, method.name, values, changed, _tuned(models | roles, temperature))
    if unused:
        raise InputError(
            f"none of these methods has a setting {min(unused)!r}. A setting of the task's default "
            'goes in the method itself, as in "default k=4,8"'
        )


def _tuned(models: dict[str, Model], temperature: float | None) -> dict[str, Model]:
    """Fill in the evaluator, and set the temperature. Grading keeps its own, to be fair."""
    model, evaluator = models["model"], models.get("evaluator_model", models["model"])
    if temperature is not None:
        # A shallow copy shares the model's client, and so its cache and its limits.
        copies = {each: copy.copy(each) for each in (model, evaluator)}
        model, evaluator = copies[model], copies[evaluator]
        model.temperature = evaluator.temperature = temperature
    return models | {"model": model, "evaluator_model": evaluator}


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


def listed(value: Any) -> list[Any]:
    """Return a setting's values, whether it has one or a list."""
    return value if isinstance(value, list) else [value]


def _or_infinite(limit: float | None) -> float:
    return math.inf if limit is None else limit


def _show(value: object) -> str:
    if isinstance(value, Model):
        return value.name
    return str(value).lower() if isinstance(value, bool) else str(value)
