"""Running a metric, here or on an executor, so that a hang or a crash costs one call."""

import inspect
import signal
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import anyio

from tot.base.callbacks import call_checker
from tot.base.threads import Signal

_POLL_SECONDS = 0.05
_STARTUP_SECONDS = 30  # a process pool says that a call is running while it starts a worker


async def run_on(
    executor: Executor | None, call: Callable[[], Any], seconds: float | None
) -> object:
    """Return `call()`, or raise `TimeoutError`. Waiting for a worker does not count as time."""
    if executor is None:
        with anyio.move_on_after(seconds):  # a sync metric's thread is then left behind
            return await call_checker(call)
        raise _too_slow(seconds)
    if isinstance(executor, ThreadPoolExecutor):
        return await _result(executor.submit(_finished, call), seconds)
    # The worker keeps the time. Our own clock is for one that is stuck where no signal reaches it.
    patience = seconds and 2 * seconds + _STARTUP_SECONDS
    try:
        return await _result(executor.submit(_work, call, seconds, uuid.uuid4().hex), patience)
    except BrokenProcessPool:
        if not isinstance(executor, ProcessPoolExecutor):
            raise
    # One crash breaks a pool for good, and fails every call that it held. In a process of its own,
    # only the text that is to blame fails again.
    pool: Any = executor
    alone = ProcessPoolExecutor(1, pool._mp_context, pool._initializer, pool._initargs)
    try:
        return await _result(alone.submit(_work, call, seconds, ""), patience)
    except BrokenProcessPool:
        raise RuntimeError("the metric's process crashed") from None
    finally:
        alone.shutdown(wait=False)


async def _result(future: Future[object], seconds: float | None) -> object:
    done = Signal()
    future.add_done_callback(lambda _: done.set())
    try:
        while not (future.running() or future.done()):
            with anyio.move_on_after(_POLL_SECONDS):
                await done.wait()
        with anyio.move_on_after(seconds):
            await done.wait()
            return future.result()
        raise _too_slow(seconds)
    finally:
        future.cancel()


def _work(call: Callable[[], Any], seconds: float | None, _nonce: str) -> object:
    """Run in a worker, and free it if the call hangs. Without a nonce, Dask would skip a repeat."""
    if not seconds:
        return _finished(call)
    if not hasattr(signal, "setitimer") or threading.current_thread() != threading.main_thread():
        return anyio.run(run_on, None, call, seconds)

    def give_up(*_: object) -> None:
        raise _too_slow(seconds)

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return _finished(call)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _finished(call: Callable[[], Any]) -> object:
    outcome = call()
    return anyio.run(call_checker, lambda: outcome) if inspect.isawaitable(outcome) else outcome


def _too_slow(seconds: float | None) -> TimeoutError:
    return TimeoutError(f"stopped after {seconds:g} seconds")
