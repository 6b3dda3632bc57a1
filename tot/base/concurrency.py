"""Structured concurrency that raises plain exceptions, never groups."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import anyio

from tot.base.errors import ModelError

T = TypeVar("T")
R = TypeVar("R")


async def gather(
    function: Callable[[T], Awaitable[R]], items: Iterable[T], *, limit: int | None = None
) -> list[R]:
    """Run `function` on every item, all or `limit` at once, and return the results in order.

    An exception cancels the rest and is raised as it is. One failed call does not: the
    replies on their way are paid for, so they arrive first.
    """
    items = list(items)
    if len(items) == 1:
        return [await function(items[0])]
    results: dict[int, R] = {}
    errors: dict[int, Exception] = {}

    indices = iter(range(len(items)))

    async def work() -> None:
        for index in indices if limit else [next(indices)]:
            try:
                results[index] = await function(items[index])
            except Exception as error:
                if not costs_one_branch(error):
                    errors.setdefault(-1, error)
                    group.cancel_scope.cancel()
                    return
                errors[index] = error

    async with anyio.create_task_group() as group:
        for _ in items[:limit]:
            group.start_soon(work)
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(items))]


def costs_one_branch(error: Exception) -> bool:
    """Tell whether a search can go on after this error."""
    return isinstance(error, ModelError) and error.kind != "fatal"
