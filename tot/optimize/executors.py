"""Running a metric on a `concurrent.futures.Executor`, where a hang or a crash costs one call."""

import inspect
import signal
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import anyio

from tot.base.threads import Signal


async def run_on(
    executor: Executor, metric: Callable[[str], Any], text: str, seconds: float | None
) -> object:
    """Return `metric(text)`, computed by a worker."""
    try:
        return await _result(executor.submit(_work, metric, text, seconds))
    except BrokenProcessPool:
        if not isinstance(executor, ProcessPoolExecutor):
            raise
    # One crash breaks a pool for good, and fails every call that it held. In a process of its own,
    # only the text that is to blame fails again.
    pool: Any = executor
    alone = ProcessPoolExecutor(1, pool._mp_context, pool._initializer, pool._initargs)
    try:
        return await _result(alone.submit(_work, metric, text, seconds))
    except BrokenProcessPool:
        raise RuntimeError("the metric's process crashed") from None
    finally:
        alone.shutdown(wait=False)


async def _result(future: Future[object]) -> object:
    done = Signal()
    future.add_done_callback(lambda _: done.set())
    try:
        await done.wait()
    finally:
        future.cancel()
    return future.result()


def _work(metric: Callable[[str], Any], text: str, seconds: float | None) -> object:
    """Run in the worker. An alarm frees a worker process whose metric hangs; a thread has none."""

    def give_up(*_: object) -> None:
        raise TimeoutError(f"stopped after {seconds:g} seconds")

    has_alarm = (
        hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    )
    if has_alarm and seconds:
        signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        outcome = metric(text)
        return anyio.run(_awaited, outcome) if inspect.isawaitable(outcome) else outcome
    finally:
        if has_alarm and seconds:
            signal.setitimer(signal.ITIMER_REAL, 0)


async def _awaited(outcome: Awaitable[object]) -> object:
    return await outcome
