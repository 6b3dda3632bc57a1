"""What an evaluator tells the search about its scores."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, fields
from functools import partial, wraps
from typing import Any, TypeVar, cast

from tot.base.callbacks import Callback

E = TypeVar("E")


@dataclass(frozen=True, kw_only=True)
class Traits:
    """How a search may use an evaluator.

    An evaluator's class declares these as attributes. A function declares them with the decorator
    `@Traits(independent=True)`, or takes those of an evaluator that it wraps with
    `@Traits.of(inner)`.

    Attributes:
        independent: Each state is judged on its own, so it can be judged as soon as it exists.
        relative: Scores compare only within one call, so no threshold applies to them.
        rechecks: A state tied at a cut may be judged so many more times; the mean counts.
        screen: The part of it that code does, as `(state, ctx)` -> a Score. It runs on answers,
            and on states that a strategy expands without scoring, so that none escapes a rejection.
    """

    independent: bool = False
    relative: bool = False
    rechecks: int = 0
    screen: Callable[[Any, Any], Awaitable[Any]] | None = None

    @classmethod
    def of(cls, evaluator: object) -> Traits:
        """Return an evaluator's traits, also from behind `functools.partial` or `wraps`."""
        inner = getattr(evaluator, "__wrapped__", None)
        if isinstance(evaluator, partial):
            inner = evaluator.func
        usual = cls() if inner is None else cls.of(inner)
        names = (field.name for field in fields(cls))
        return cls(**{name: getattr(evaluator, name, getattr(usual, name)) for name in names})

    def __call__(self, evaluator: E) -> E:
        """Return an evaluator that does the same, and has these traits."""
        call = Callback[Any](cast(Any, evaluator))

        @wraps(call.function, updated=())
        async def declared(*args: object) -> Any:
            return await call(*args)

        vars(declared).update(vars(self))
        return cast(E, declared)
