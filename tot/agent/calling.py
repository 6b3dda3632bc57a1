"""Calling a tool's function, and writing out what it gives."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack
from typing import Any

import anyio.lowlevel
from pydantic_core import to_json

from tot.agent.failures import OutcomeUnknown, ToolError
from tot.base.callbacks import is_async
from tot.base.threads import in_thread

_MOST_ITEMS = 100_000


async def call_function(function: Callable[[], Any]) -> str:
    """Return a function's result as text. A sync one runs in a thread, as does its generator."""
    items: list[object] = []
    is_over = False

    def keep(item: object) -> None:
        items.append(item)
        if is_over or len(items) > _MOST_ITEMS:
            raise OutcomeUnknown(f"it was stopped after {_MOST_ITEMS:,} items")

    def exhausted(value: object) -> object:
        if not isinstance(value, Iterator):
            return value
        items.clear()
        with ExitStack() as exits:
            if inspect.isgenerator(value):
                exits.callback(value.close)
            for item in value:
                keep(item)
        return items

    try:
        value = function() if is_async(function) else await in_thread(lambda: exhausted(function()))
        if inspect.isawaitable(value):
            value = await value
        if isinstance(value, AsyncIterator):
            async for item in value:
                keep(item)
                await anyio.lowlevel.checkpoint()
            value = items
        elif isinstance(value, Iterator):
            value = await in_thread(exhausted, value)
    except SystemExit as exited:  # click exits even after a command has done its work
        if exited.code:
            raise ToolError(f"it exited with {exited.code}") from exited
        value = items or "It exited with 0."
    except BaseExceptionGroup as group:
        if group.subgroup(SystemExit) is None:
            raise
        raise ToolError("one of its tasks exited") from group
    finally:
        is_over = True  # a generator that has timed out stops at its next item
    try:
        return value if isinstance(value, str) else to_json(value, fallback=str).decode()
    except ValueError:
        return repr(value)
