"""Leaving the application room on its own event loop.

Hundreds of searches can all be ready in one iteration of the loop. None blocks, but together they
would hold up every timer and socket of the application until the last had run.
"""

import threading
import time

import anyio
from anyio.lowlevel import RunVar, checkpoint

_SLICE_SECONDS = 0.002


class _TimeSlice(threading.local):
    ends = 0.0
    waiting = 0


_slice = _TimeSlice()
_queue = RunVar[anyio.Lock]("tot.pacing")


async def pace() -> None:
    """Go on at once if the searches' time slice is not used up; else wait for the next."""
    if not _slice.waiting and time.perf_counter() < _slice.ends:
        return
    if (queue := _queue.get(None)) is None:
        _queue.set(queue := anyio.Lock(fast_acquire=True))
    _slice.waiting += 1
    try:
        async with queue:
            if time.perf_counter() >= _slice.ends:
                await checkpoint()
                _slice.ends = time.perf_counter() + _SLICE_SECONDS
    finally:
        _slice.waiting -= 1
