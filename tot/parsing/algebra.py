"""Comparing expressions with math-verify, in a process of its own.

One expression can keep sympy busy for ever or fill the memory, and a thread cannot be stopped.
Even a sound one can take seconds, so algebra is kept off the event loop and within a deadline.
"""

import atexit
import cmath
import json
import math
import os
import select
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from tot.base.threads import in_thread, is_abandoned

R = TypeVar("R")

_SCRIPT = Path(__file__).with_name("algebra_worker.py")
_POLL_MILLISECONDS = 50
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


def _require_time() -> None:
    """Raise `OutOfTime` if the deadline has passed, or nobody waits for this thread any more."""
    if time.monotonic() >= _deadline.get() or is_abandoned():
        raise OutOfTime


async def compare(work: Callable[[], R], answers: int) -> R:
    """Run `work`, which compares so many answers. It starts again in a thread if it needs one."""
    if answers <= _MOST_ON_LOOP:
        with suppress(OutOfTime), algebra_until(-math.inf):
            return work()
    return await in_thread(work)


class AlgebraProcess:
    """The process. It starts at the first request, and again after a limit has ended it."""

    def __init__(self, cpu_seconds: float = 3.0) -> None:
        self._command = [sys.executable, "-P", str(_SCRIPT), str(cpu_seconds)]
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, *request: str) -> Any:
        """Return the reply to a request, or None if it failed or passed a limit.

        Raises:
            OutOfTime: The reply is no longer wanted. A process that was busy with it is ended.
        """
        _require_time()
        with self._lock:
            _require_time()
            reply = b""
            try:
                if self._process is None or self._process.poll() is not None:
                    self._start()
                reply = self._exchange(json.dumps(request).encode() + b"\n")
            except OSError as error:
                _require_time()  # an abandoned thread sees the process end with the program
                message = f"math-verify could not run ({error}); algebra is compared as text"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
            finally:
                # Also after an interrupt, whose late reply would go to the next request.
                if not reply:
                    self.stop()
        if not reply:
            _require_time()  # so that a request which was cut short is not cached as a failure
        return json.loads(reply) if reply else None

    def stop(self) -> None:
        """End the process, even in the middle of a request."""
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()

    def forget(self) -> None:
        """Start afresh. After a fork, the process and the lock are the parent's."""
        self._lock, self._process = threading.Lock(), None

    def _start(self) -> None:
        self.stop()
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONHASHSEED": "0"},  # sympy's choices follow the order of sets
            start_new_session=True,  # Ctrl-C is the caller's to handle
        )
        if (greeting := self._exchange(b"").strip()) != b"ready":
            raise OSError(greeting.decode(errors="replace") or "its process ended at once")

    def _exchange(self, line: bytes) -> bytes:
        process = self._process
        if process is None or process.stdin is None or process.stdout is None:
            return b""
        process.stdin.write(line)
        process.stdin.flush()
        if line and sys.platform != "win32":
            output = select.poll()
            output.register(process.stdout, select.POLLIN)
            while not output.poll(_POLL_MILLISECONDS):
                _require_time()
        return process.stdout.readline()


_worker = AlgebraProcess()
atexit.register(_worker.stop)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_worker.forget)


def same_mathematics(a: str, b: str) -> bool:
    """Tell whether two LaTeX expressions are equal. One that cannot be worked out equals none."""
    if (one := _value(a)) is None or (other := _value(b)) is None:
        return False
    # Most pairs in a vote differ in value, which takes no algebra to see.
    is_close = cmath.isclose(complex(*one), complex(*other), rel_tol=1e-5, abs_tol=1e-30)
    if one and other and not is_close:
        return False
    return bool(_worker.ask("same", a, b))


@lru_cache(maxsize=1 << 14)
def _value(latex: str) -> list[float] | None:
    """Return a value's real and imaginary parts; [] for what has no value; None on failure.

    Asking about each expression alone lets a bad one cost its limit once, not once a pair.
    """
    parts: list[float] | None = _worker.ask("value", latex)
    return parts
