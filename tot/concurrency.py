"""Structured concurrency that raises plain exceptions, never groups."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar, cast

import anyio
import anyio.to_thread

from tot.errors import ModelError

T = TypeVar("T")
R = TypeVar("R")


async def gather(function: Callable[[T], Awaitable[R]], items: Iterable[T]) -> list[R]:
    """Run `function` on every item at once and return the results in the items' order.

    An exception cancels the rest and is raised as it is. One failed call does not: the
    replies on their way are paid for, so they arrive first.
    """
    items = list(items)
    if len(items) == 1:
        return [await function(items[0])]
    results: dict[int, R] = {}
    errors: dict[int, Exception] = {}

    async def run(index: int) -> None:
        try:
            results[index] = await function(items[index])
        except Exception as error:
            if costs_one_branch(error):
                errors[index] = error
            else:
                errors.setdefault(-1, error)
                group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for index in range(len(items)):
            group.start_soon(run, index)
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(items))]


def costs_one_branch(error: Exception) -> bool:
    """Tell whether a search can go on after this error."""
    return isinstance(error, ModelError) and error.kind != "fatal"


async def call_checker(checker: Callable[[T], R | Awaitable[R]], state: T) -> R:
    """Call the user's function. A sync one may be slow, so it gets a thread."""
    outcome: R | Awaitable[R]
    if inspect.iscoroutinefunction(checker):
        outcome = checker(state)
    else:
        outcome = await anyio.to_thread.run_sync(checker, state, abandon_on_cancel=True)
    return cast(R, await outcome if inspect.isawaitable(outcome) else outcome)
