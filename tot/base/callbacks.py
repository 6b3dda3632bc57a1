"""Calling users' functions, sync or async, without stalling the event loop."""

import inspect
import math
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from time import perf_counter
from typing import Any, Generic, TypeAlias, TypeVar, cast

from tot.base.threads import Slots, in_thread

R = TypeVar("R")

MaybeAwaitable: TypeAlias = R | Awaitable[R]

_QUICK_SECONDS = 0.001
_QUICK_CALLS = 3
# How asyncio, sqlite3 and signal refuse to work in another thread.
_WRONG_THREAD = re.compile("no (current|running) event loop|in that same thread|in main thread")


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


def parameters_of(function: Callable[..., object]) -> Collection[str]:
    """Name a function's parameters. For a plain one, that is far quicker than a signature."""
    inner, bound = function, 0
    if isinstance(function, partial):
        inner, bound = function.func, len(function.args)
    if not inspect.isfunction(inner) or vars(inner):  # such as `__wrapped__`
        return inspect.signature(function).parameters
    code = inner.__code__
    return code.co_varnames[bound : code.co_argcount + code.co_kwonlyargcount]


class Callback(Generic[R]):
    """A user's function as an async one. A sync function runs in a thread, one call at a time.

    A thread costs far more than a typical `is_final` or prompt. So a `light` function moves to
    the event loop after a few quick calls, and back to a thread after a slow one.
    """

    def __init__(self, function: Callable[..., MaybeAwaitable[R]], *, light: bool = False) -> None:
        self.function = function
        self.is_async = is_async(function)
        self._calls_to_prove = _QUICK_CALLS if light else math.inf
        self._quick_calls = 0
        self._needs_loop = False
        self._waiting = 0
        self._turn = Slots(1)

    async def __call__(self, *args: object) -> R:
        """Call the function, and await what it returns if need be."""
        if self.is_async:
            return await cast(Awaitable[R], self.function(*args))
        value = await self._run(partial(self.function, *args), 1)
        if inspect.isawaitable(value):
            self.is_async = True  # a lambda around an async function
            return cast(R, await value)
        return cast(R, value)

    async def map(self, items: Sequence[object], *first: object) -> list[R]:
        """Call `function(*first, item)` for each item in turn. All the calls share one thread."""
        if self.is_async or not items:
            return [await self(*first, item) for item in items]
        function = self.function
        values = await self._run(lambda: [function(*first, item) for item in items], len(items))
        return [await value if hasattr(value, "__await__") else value for value in values]

    @property
    def _runs_on_loop(self) -> bool:
        return self._needs_loop or self._quick_calls >= self._calls_to_prove

    async def _run(self, work: Callable[[], Any], calls: int) -> Any:
        if self._runs_on_loop and not self._waiting:
            return self._timed(work, calls)
        self._waiting += 1
        try:
            async with self._turn:
                if not self._runs_on_loop:
                    try:
                        return await in_thread(self._timed, work, calls)
                    except Exception as error:
                        if not _WRONG_THREAD.search(str(error)):
                            raise
                        self._needs_loop = True
                return self._timed(work, calls)
        finally:
            self._waiting -= 1

    def _timed(self, work: Callable[[], Any], calls: int) -> Any:
        start = perf_counter()
        value = work()
        was_quick = perf_counter() - start < _QUICK_SECONDS * calls
        self._quick_calls = self._quick_calls + calls if was_quick else 0
        return value


async def call_checker(checker: Callable[..., MaybeAwaitable[R]], *args: object) -> R:
    """Call a checker. Unlike other callbacks, several sync ones may run at once."""
    outcome = checker(*args) if is_async(checker) else await in_thread(checker, *args)
    return cast(R, await outcome if inspect.isawaitable(outcome) else outcome)


async def passes(checker: Callable[..., object], *args: object) -> bool:
    """Call a checker that says yes or no. An answer that could mean either is a TypeError."""
    answer: Any = as_python(await call_checker(checker, *args))
    if isinstance(answer, tuple) and len(answer) == 2:  # (passed, reason)
        answer = as_python(answer[0])
    if isinstance(answer, float) and math.isnan(answer):
        return False
    if not answer or isinstance(answer, re.Match) or answer == 1:
        return bool(answer)
    name = getattr(checker, "__name__", "the check")
    raise TypeError(f"verify must return True or False, but {name} returned {answer!r:.60}")


def as_python(value: object) -> object:
    """Turn a numpy or torch scalar into Python's own."""
    return cast(Any, value).item() if getattr(value, "ndim", None) == 0 else value
