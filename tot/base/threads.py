"""Threads, and waiting that works across them, on asyncio and on trio."""

import contextvars
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import anyio.lowlevel
import anyio.to_thread

R = TypeVar("R")

_caller_left = contextvars.ContextVar[threading.Event | None]("caller left", default=None)


def current_loop() -> Any:
    """Return what identifies the running event loop: asyncio's loop, or trio's token."""
    return anyio.lowlevel.current_token().native_token


class Signal:
    """An event that tasks of one loop wait for, and that any thread may set."""

    def __init__(self) -> None:
        self._event = anyio.Event()
        self._loop = current_loop()
        self._thread = threading.get_ident()

    def set(self) -> None:
        """Wake the waiters, without blocking."""
        with suppress(RuntimeError):  # their loop has closed
            if threading.get_ident() == self._thread:
                self._event.set()
            elif hasattr(self._loop, "call_soon_threadsafe"):
                self._loop.call_soon_threadsafe(self._event.set)
            else:
                self._loop.run_sync_soon(self._event.set)

    async def wait(self) -> None:
        """Wait until it is set."""
        await self._event.wait()


class Slots:
    """A first-come, first-served semaphore that several threads' loops can share."""

    def __init__(self, count: int) -> None:
        self._count = self._free = count
        self._queue: OrderedDict[Signal, None] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["Slots"], tuple[int]]:
        return Slots, (self._count,)

    async def __aenter__(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            turn = Signal()
            self._queue[turn] = None
        try:
            await turn.wait()
        except BaseException:
            with self._lock:
                granted = turn not in self._queue
                self._queue.pop(turn, None)
            if granted:
                self._release()
            raise

    async def __aexit__(self, *exc_info: object) -> None:
        self._release()

    async def wait_for_room(self) -> None:
        """Wait until all who are waiting now have a slot, and one more is free."""
        async with self:
            pass

    def _release(self) -> None:
        with self._lock:
            if self._queue:
                self._queue.popitem(last=False)[0].set()
            else:
                self._free += 1


async def in_thread(function: Callable[..., R], *args: object) -> R:
    """Run a user's function in a thread that cancellation abandons.

    anyio's own threads are joined at exit, so one that is stuck would keep the process alive.
    """
    outcome, done, left = Future[R](), Signal(), threading.Event()

    def work() -> None:
        _caller_left.set(left)
        try:
            outcome.set_result(function(*args))
        except BaseException as error:
            outcome.set_exception(error)
        done.set()

    async with anyio.to_thread.current_default_thread_limiter():
        threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
        try:
            await done.wait()
        except BaseException:
            left.set()
            raise
    return outcome.result()


def is_abandoned() -> bool:
    """Tell a function that `in_thread` runs whether its caller has been cancelled."""
    return (left := _caller_left.get()) is not None and left.is_set()
