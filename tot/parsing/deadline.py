"""Keeping algebra, which can take seconds, off the event loop and within a time limit."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

from tot.base.threads import in_thread, is_abandoned

R = TypeVar("R")

_MOST_ON_LOOP = 64

_deadline = ContextVar("algebra deadline", default=math.inf)


class OutOfTime(Exception):
    """A comparison needs algebra that has not been done before, and there is no time for it."""


@contextmanager
def algebra_until(deadline: float) -> Iterator[None]:
    """Start no algebra in this block after `deadline`, by `time.monotonic`."""
    token = _deadline.set(min(deadline, _deadline.get()))
    try:
        yield
    finally:
        _deadline.reset(token)


def require_time() -> None:
    """Raise `OutOfTime` if the deadline has passed, or nobody waits for this thread any more."""
    if time.monotonic() >= _deadline.get() or is_abandoned():
        raise OutOfTime


async def compare(work: Callable[[], R], answers: int) -> R:
    """Run `work`, which compares so many answers. It starts again in a thread if it needs one."""
    if answers <= _MOST_ON_LOOP:
        with suppress(OutOfTime), algebra_until(-math.inf):
            return work()
    return await in_thread(work)
