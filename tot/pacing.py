"""Leaving the application room on its own event loop.

Hundreds of searches can all be ready in one turn of the loop. None blocks, but together they
would hold up every timer and socket of the application until the last had run.
"""

import time

import anyio
from anyio.lowlevel import RunVar, checkpoint

_SLICE = 0.002


class _Turnstile:
    def __init__(self) -> None:
        self.queue = anyio.Lock(fast_acquire=True)
        self.opened = time.perf_counter()


_turnstile = RunVar[_Turnstile]("tot.turnstile")


async def pace() -> None:
    """Go on at once while this turn of the loop is young; else queue for a later one."""
    turnstile = _turnstile.get(None)
    if turnstile is None:
        _turnstile.set(turnstile := _Turnstile())
    async with turnstile.queue:
        if time.perf_counter() - turnstile.opened > _SLICE:
            await checkpoint()
            turnstile.opened = time.perf_counter()
