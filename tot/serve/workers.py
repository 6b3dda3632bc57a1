"""Several processes on one port. The parent serves nothing; it replaces workers that die."""

import multiprocessing
import os
import shutil
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import c_bool
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from prometheus_client.multiprocess import mark_process_dead

from tot.base.errors import InputError
from tot.serve.errors import log
from tot.serve.monitoring import METRICS_FOLDER

_TICK_SECONDS = 0.5

Work = Callable[[socket.socket, Callable[[], object]], None]
"""Serves on a socket until SIGTERM, and calls its second argument when it is ready."""


@contextmanager
def private_folder() -> Iterator[Path]:
    """Give a folder for what workers share, which only this user can open. Metrics go in it."""
    with tempfile.TemporaryDirectory(prefix="tot-serve-") as folder:
        os.environ[METRICS_FOLDER] = folder
        try:
            yield Path(folder)
        finally:
            del os.environ[METRICS_FOLDER]


class Workers:
    """Keeps so many processes at `work`, until SIGTERM or Ctrl-C."""

    def __init__(self, count: int, work: Work, listener: socket.socket) -> None:
        self._count = count
        self._work = work
        self._listener = listener
        self._ready: dict[BaseProcess, c_bool] = {}
        self._started = self._stopping = False

    def run(self, on_ready: Callable[[], None], on_tick: Callable[[], None]) -> None:
        """Call `on_ready` when all first serve, and `on_tick` twice a second."""
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_stopping", True))
        try:
            while not self._stopping:
                while len(self._ready) < self._count:
                    self._start()
                wait([process.sentinel for process in self._ready], _TICK_SECONDS)
                if not self._started and all(ready.value for ready in self._ready.values()):
                    self._started = True
                    on_ready()
                for process in [each for each in self._ready if not each.is_alive()]:
                    self._forget(process)
                on_tick()
        finally:
            self._listener.close()  # or connections would queue with nobody to take them
            for process in self._ready:
                process.terminate()
            for process in self._ready:
                process.join()

    def _start(self) -> None:
        spawn = multiprocessing.get_context("spawn")
        ready = spawn.RawValue(c_bool)
        process = spawn.Process(target=_run, args=(self._work, self._listener, ready))
        process.start()
        self._ready[process] = ready

    def _forget(self, process: BaseProcess) -> None:
        del self._ready[process]
        mark_process_dead(process.pid)  # type: ignore[no-untyped-call]
        if self._stopping:
            return
        if not self._started:
            raise InputError(f"a worker could not start; its status was {process.exitcode}")
        log.warning("A worker ended with status %s. Another takes its place.", process.exitcode)


def _run(work: Work, listener: socket.socket, ready: c_bool) -> None:
    threading.Thread(target=_stop_with_the_parent, daemon=True).start()
    with suppress(KeyboardInterrupt):
        work(listener, lambda: setattr(ready, "value", True))
    if (parent := multiprocessing.parent_process()) and not parent.is_alive():
        shutil.rmtree(os.environ[METRICS_FOLDER], ignore_errors=True)  # its pages hold prompts


def _stop_with_the_parent() -> None:
    """A worker whose parent was killed would hold the port, and go on spending."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
