"""The models of a trial, and the settings that vary them."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NamedTuple

from anyio.from_thread import start_blocking_portal
from pydantic import BaseModel, Field

from tot.methods import MODELS
from tot.models.base import Model
from tot.models.gateway import Gateway
from tot.problems.domain import Domain

MODEL_SETTINGS: dict[str, Any] = {
    "temperature": Annotated[float, Field(ge=0, allow_inf_nan=False)] | None,
    "model": Model,
    "evaluator_model": Model,
    "judge": Model,
}


class TrialModels(NamedTuple):
    """The models of one trial, by role.

    The judge is the grader's. `second` is the one that a method's own setting names, as `escalate`
    does; without such a setting it is not used.
    """

    generator: Model
    evaluator: Model
    judge: Model
    second: Model

    def with_settings(
        self,
        temperature: float | None = None,
        model: Model | None = None,
        evaluator_model: Model | None = None,
        judge: Model | None = None,
        second: Model | None = None,
    ) -> TrialModels:
        """Apply a setup's settings. Grading keeps its temperature, to compare methods fairly."""
        generator = model or self.generator
        evaluates_itself = self.evaluator is self.generator
        evaluator = evaluator_model or (generator if evaluates_itself else self.evaluator)
        if temperature is not None:
            # A shallow copy shares the model's client, and so its cache and its limits.
            copies = {each: copy.copy(each) for each in (generator, evaluator)}
            for each in copies.values():
                each.temperature = temperature
            generator, evaluator = copies[generator], copies[evaluator]
        return TrialModels(generator, evaluator, judge or self.judge, second or generator)


class ModelFinder:
    """Makes a Model of whatever `solve` takes as one, once for each name or object."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._found: dict[object, Model] = {}

    def one(self, given: Any) -> Model:
        """Return the Model that `given` stands for."""
        key = given if isinstance(given, str) else id(given)
        if key not in self._found:
            with start_blocking_portal() as portal:  # a sweep is made without `await`
                self._found[key] = portal.call(self._gateway.resolve, given)
        return self._found[key]

    def several(self, given: object) -> list[Model]:
        """Take one model, or any number of them."""
        if isinstance(given, Iterable) and not isinstance(given, str | Model | BaseModel):
            return list(map(self.one, given))
        return [self.one(given)]

    def in_settings(self, settings: Mapping[str, Any], domain: Domain) -> dict[str, Any]:
        """Return settings with Models for the values that stand for them."""
        # A domain's own field of such a name goes first.
        roles = settings.keys() & {*MODELS, "evaluator_model", "judge"} - {
            *type(domain).model_fields
        }
        return {**settings, **{role: self.several(settings[role]) for role in roles}}
