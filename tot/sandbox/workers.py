"""Driving a sandbox's process from a thread, which works the same on asyncio and on trio."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from tot.base.threads import Slots, in_thread

R = TypeVar("R")

CORES = os.cpu_count() or 1

# Many searches at once must not start more workers than there are cores.
_slots = Slots(CORES)


class Worker:
    """Lets the event loop kill the process that a thread is waiting for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kill: Callable[[], None] | None = None
        self._cancelled = False

    @contextmanager
    def killed_by(self, kill: Callable[[], None]) -> Iterator[None]:
        """Call `kill` if the caller is cancelled before this block ends."""
        with self._lock:
            if self._cancelled:
                kill()
                raise InterruptedError
            self._kill = kill
        try:
            yield
        finally:
            with self._lock:
                self._kill = None

    def cancel(self) -> None:
        """Kill the present process, and any that the thread starts later."""
        with self._lock, suppress(OSError):  # it has just ended
            self._cancelled = True
            if self._kill is not None:
                self._kill()


async def in_worker(work: Callable[[Worker], R]) -> R:
    """Run `work` in a thread, once a core is free."""
    worker = Worker()
    async with _slots:
        try:
            return await in_thread(work, worker)
        finally:
            worker.cancel()
