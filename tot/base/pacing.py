"""Leaving the application room on its own event loop.

Hundreds of searches can all be ready in one iteration of the loop. None blocks, but together they
would hold up every timer and socket of the application until the last had run.
"""

import time

import anyio
from anyio.lowlevel import RunVar, checkpoint

_SLICE_SECONDS = 0.002


class _TimeSlice:
    def __init__(self) -> None:
        self.queue = anyio.Lock(fast_acquire=True)
        self.started = time.perf_counter()


_time_slice = RunVar[_TimeSlice]("tot.time_slice")


async def pace() -> None:
    """Go on at once if the searches' time slice is not used up; else wait for the next."""
    current = _time_slice.get(None)
    if current is None:
        _time_slice.set(current := _TimeSlice())
    async with current.queue:
        if time.perf_counter() - current.started > _SLICE_SECONDS:
            await checkpoint()
            current.started = time.perf_counter()
