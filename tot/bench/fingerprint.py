"""Hashes of all that decides a trial's outcome, so that a rerun never keeps a stale one."""

import hashlib
import inspect
import sys
from dataclasses import asdict
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from pydantic_core import PydanticSerializationError, to_json

from tot.base.errors import InputError
from tot.bench.methods import Arm
from tot.bench.models import TrialModels
from tot.engine.task import Task
from tot.models.base import Model
from tot.models.prices import Price
from tot.problems.domain import Problem
from tot.vote.typed import Typed

# The first release hashed its version. Changing this, or anything else that is hashed, sets aside
# every stored trial; `RULES` marks a change that old trials can be kept through.
_EPOCH = "0.1.0"


def digest(*parts: object) -> str:
    """Hash JSON values, data classes and pydantic models."""
    return hashlib.sha256(to_json(parts, fallback=_describe, bytes_mode="hex")).hexdigest()[:24]


def problem_hash(problem: Problem) -> str:
    """Hash what a problem asks and expects, but not its place in a file."""
    try:
        return digest(problem.input, problem.expected)
    except PydanticSerializationError as error:
        raise InputError(f"problem {problem.id} cannot be stored: {error!s:.200}") from None


def arm_hash(arm: Arm, models: TrialModels, example: Problem, revision: str) -> str:
    """Hash an arm's settings, its task's source code, and the models that it uses."""
    code = own_classes(arm)
    task = arm.domain.task(example.input)
    has_preset = bool(task.small_preset) or type(task).for_model is not Task.for_model
    # Each is left out unless true, so that the keys of earlier trials stay the same.
    traits = {
        "has a tree form": task.tree is not None,
        "small preset": models.generator.small and has_preset,
    }
    if isinstance(task.direct, Typed):  # a type's name stays the same when its fields change
        traits[digest(task.direct.output.schema)] = True
    used = models if arm.second else models[:-1]
    return digest(
        _EPOCH,
        revision,
        [(kind.__qualname__, _source(kind)) for kind in code],
        dict(arm.domain),
        _describe(arm.name),
        sorted(arm.options.items()),
        sorted(arm.limits.items()),
        [(each.identity(), each.temperature, each.max_tokens, _price(each)) for each in used],
        *(trait for trait, holds in traits.items() if holds),
    )


def _price(model: Model) -> object:
    """Leave out unset rates but for the first release's, so that a new one keeps every old key."""
    if not isinstance(model.price, Price):
        return model.price
    rates = asdict(model.price).items()
    return {name: rate for name, rate in rates if rate is not None or name == "cached_input"}


def own_classes(arm: Arm) -> list[type]:
    """Return the classes behind an arm's domain and strategy, but for this library's."""
    kinds = (*type(arm.domain).__mro__, *type(arm.name).__mro__)
    ours = ("tot", "pydantic", "builtins", "abc", "typing")
    return [kind for kind in kinds if kind.__module__.partition(".")[0] not in ours]


@cache
def is_installed_task(kind: type) -> bool:
    """Tell whether a class belongs to a package that offers tasks through entry points."""
    packages = {point.module.partition(".")[0] for point in entry_points(group="tot.tasks")}
    return kind.__module__.partition(".")[0] in packages


def _source(kind: type) -> list[str]:
    """Read a class's file or, for an installed task, all of its folder."""
    name = getattr(sys.modules.get(kind.__module__), "__file__", None)
    if name is None or not (path := Path(name)).is_file():
        # A notebook has no file, but it keeps the text of each function.
        return [_describe(member) for member in vars(kind).values() if inspect.isfunction(member)]
    files = sorted(path.parent.rglob("*.py")) if is_installed_task(kind) else [path]
    return [file.read_text(encoding="utf-8", errors="replace") for file in files]


def _describe(value: object) -> str:
    """Stand in for a value that JSON cannot hold, without its address in memory."""
    if inspect.isfunction(value):
        try:
            return inspect.getsource(value)
        except OSError:
            return value.__qualname__
    if type(value).__repr__ is object.__repr__:
        return digest(type(value).__qualname__, getattr(value, "__dict__", None))
    return repr(value)
