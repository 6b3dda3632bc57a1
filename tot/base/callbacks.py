"""Calling users' functions, sync or async, without stalling the event loop."""

import inspect
import math
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar, cast

from tot.base.threads import Slots, in_thread

R = TypeVar("R")

MaybeAwaitable: TypeAlias = R | Awaitable[R]


def is_async(function: object) -> bool:
    """Tell whether this is an `async def`, or an object whose `__call__` is one."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


def requires_two(function: Callable[..., object]) -> bool:
    """Tell whether a function cannot be called with one argument, and can with two."""

    def takes(count: int) -> bool:
        try:
            inspect.signature(function).bind(*range(count))
        except (TypeError, ValueError):  # some built-ins have no signature
            return False
        return True

    return not takes(1) and takes(2)


class Callback(Generic[R]):
    """A user's function as an async one. A sync function runs in a thread, one call at a time."""

    def __init__(self, function: Callable[..., MaybeAwaitable[R]]) -> None:
        self.function = function
        self.is_async = is_async(function)
        self._turn = Slots(1)

    async def __call__(self, *args: object) -> R:
        """Call the function, and await what it returns if need be."""
        if self.is_async:
            return await cast(Awaitable[R], self.function(*args))
        async with self._turn:
            value = await in_thread(self.function, *args)
        return cast(R, await value if inspect.isawaitable(value) else value)

    async def map(self, items: Sequence[object], *first: object) -> list[R]:
        """Call `function(*first, item)` for each item in turn. All the calls share one thread."""
        if self.is_async or not items:
            return [await self(*first, item) for item in items]
        async with self._turn:
            values: list[Any] = await in_thread(
                lambda: [self.function(*first, item) for item in items]
            )
        return [await value if inspect.isawaitable(value) else value for value in values]


async def map_on_loop(
    function: Callable[[Any], MaybeAwaitable[R]], items: Sequence[Any]
) -> list[R]:
    """Call a function that is far quicker than a trip to a thread on each item, in turn."""
    results: list[Any] = []
    for item in items:
        value: Any = function(item)
        results.append(await value if hasattr(value, "__await__") else value)
    return results


async def call_checker(checker: Callable[..., MaybeAwaitable[R]], *args: object) -> R:
    """Call a checker. Unlike other callbacks, several sync ones may run at once."""
    outcome = checker(*args) if is_async(checker) else await in_thread(checker, *args)
    return cast(R, await outcome if inspect.isawaitable(outcome) else outcome)


async def passes(checker: Callable[..., object], *args: object) -> bool:
    """Call a checker that says yes or no."""
    return (await verdict_of(checker, *args))[0]


async def verdict_of(checker: Callable[..., object], *args: object) -> tuple[bool, str]:
    """Return a checker's yes or no, and why not. An answer that could be either is a TypeError."""
    answer: Any = as_python(await call_checker(checker, *args))
    reason = None
    if isinstance(answer, tuple) and len(answer) == 2:
        answer, reason = as_python(answer[0]), answer[1]
    if not answer or (isinstance(answer, float) and math.isnan(answer)):
        return False, str(reason or "")
    if isinstance(answer, re.Match) or answer == 1:
        return True, ""
    name = getattr(checker, "__name__", "the check")
    raise TypeError(f"verify must return True or False, but {name} returned {answer!r:.60}")


def as_python(value: object) -> object:
    """Turn a numpy or torch scalar into Python's own."""
    return cast(Any, value).item() if getattr(value, "ndim", None) == 0 else value
