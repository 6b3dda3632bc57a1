"""Threads, and waiting that works across them, on asyncio and on trio."""

import contextvars
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar, cast

import anyio
import anyio.lowlevel
import anyio.to_thread
import sniffio

R = TypeVar("R")

_current_job = contextvars.ContextVar["_Job"]("tot.job")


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


@dataclass
class _Job:
    """One call of a function in a thread."""

    function: Callable[[], Any]
    context: contextvars.Context
    done: Signal
    lock: threading.Lock
    abandoned: bool = False
    stop: Callable[[], None] | None = None
    value: Any = None
    error: BaseException | None = None

    def run(self) -> None:
        sniffio.current_async_library_cvar.set(None)  # so that the function can start a loop
        token = _current_job.set(self)
        try:
            self.value = self.function()
        except BaseException as error:
            self.error = error
        _current_job.reset(token)

    def abandon(self) -> None:
        with self.lock, suppress(OSError):  # what it would stop has just ended
            self.abandoned = True
            if self.stop is not None:
                self.stop()


_idle: list[SimpleQueue[_Job]] = []  # the inbox of each thread that waits for a job
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _work(inbox: SimpleQueue[_Job]) -> None:
    while True:
        job = inbox.get()
        job.context.run(job.run)
        _idle.append(inbox)
        job.done.set()
        del job


async def in_thread(function: Callable[..., R], *args: object) -> R:
    """Run a user's function in a daemon thread that cancellation abandons. Threads are reused.

    anyio's own threads are joined at exit, so one that is stuck would keep the process alive.
    """
    job = _Job(partial(function, *args), contextvars.copy_context(), Signal(), threading.Lock())
    async with anyio.to_thread.current_default_thread_limiter():
        try:
            inbox = _idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=_work, args=(inbox,), name="tot-worker", daemon=True).start()
        inbox.put(job)
        try:
            await job.done.wait()
        except BaseException:
            job.abandon()
            raise
    if job.error is not None:
        raise job.error
    return cast(R, job.value)


def is_abandoned() -> bool:
    """Tell a function that `in_thread` runs whether its caller has been cancelled."""
    return (job := _current_job.get(None)) is not None and job.abandoned


@contextmanager
def on_abandon(stop: Callable[[], None]) -> Iterator[None]:
    """In a function that `in_thread` runs: call `stop` if its caller is cancelled in this block."""
    job = _current_job.get()
    with job.lock:
        if job.abandoned:
            stop()
            raise InterruptedError
        job.stop = stop
    try:
        yield
    finally:
        with job.lock:
            job.stop = None
