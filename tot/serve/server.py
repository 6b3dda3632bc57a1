"""The application on a port of its own, in one process or in several."""

import gc
import importlib
import logging
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import c_bool
from multiprocessing.process import BaseProcess
from pathlib import Path

import anyio
import uvicorn
from prometheus_client.multiprocess import mark_process_dead
from uvicorn.loops.auto import auto_loop_factory

from tot.base.errors import InputError
from tot.serve.app import App
from tot.serve.errors import log
from tot.serve.monitoring import METRICS_FOLDER, request_log

Hook = Callable[[], object]
Work = Callable[[socket.socket, Hook], Awaitable[None]]
"""Serves on a socket until SIGTERM, and calls the hook when it is ready."""

_BACKLOG = 2_048
# A load balancer must close an idle connection first, or a request may race with our closing it.
_IDLE_SECONDS = 3_600
_SECONDS_TO_ANSWER = 5  # after the grace, for the stopped searches' answers to go out
_TICK_SECONDS = 0.5
# Searches leave few cycles, so the usual frequent collections would mostly walk live requests.
_GC_THRESHOLDS = (10_000, 2, 2)
_LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"


def listen(host: str, port: int) -> socket.socket:
    """Open a listening socket, or raise `InputError`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from None
    # asyncio sets this only on sockets that it made. Without it a reply can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    """Uvicorn, which on SIGTERM or Ctrl-C has the searches answer before it closes connections."""

    def __init__(self, app: App, grace_seconds: int) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            backlog=_BACKLOG,
            timeout_keep_alive=_IDLE_SECONDS,
            log_level="warning",
            access_log=False,
            timeout_graceful_shutdown=grace_seconds + _SECONDS_TO_ANSWER,
        )
        super().__init__(config)
        self._app = app
        self._grace_seconds = grace_seconds

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Start the grace, and wait for the connections to close."""
        self._app.stop(self._grace_seconds)
        await super().shutdown(sockets)


def run_process(main: Callable[..., Awaitable[None]], *args: object) -> None:
    """Run a process's main function on the quickest event loop that is installed."""
    logging.basicConfig(format=_LOG_FORMAT)
    anyio.run(main, *args, backend_options={"loop_factory": auto_loop_factory()})


async def serve(server: Server, listener: socket.socket, on_ready: Hook, *, quiet: bool) -> None:
    """Give this process to a server, until SIGTERM or Ctrl-C."""
    if not quiet:  # on stdout, apart from the warnings
        (handler := logging.StreamHandler(sys.stdout)).setFormatter(logging.Formatter(_LOG_FORMAT))
        request_log.handlers, request_log.propagate = [handler], False
        request_log.setLevel(logging.INFO)
    # Uvicorn sends the signal again when it is done, which would skip closing the cache.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    importlib.import_module("aiohttp")  # or the first request would wait for it
    gc.freeze()  # a full collection then skips all that was imported
    gc.set_threshold(*_GC_THRESHOLDS)
    on_ready()
    await server.serve([listener])


@contextmanager
def private_folder() -> Iterator[Path]:
    """Give a folder for what workers share, which only this user can open. Metrics go in it."""
    with tempfile.TemporaryDirectory(prefix="tot-serve-") as folder:
        os.environ[METRICS_FOLDER] = folder
        try:
            yield Path(folder)
        finally:
            del os.environ[METRICS_FOLDER]


async def keep_workers(
    count: int, work: Work, listener: socket.socket, on_ready: Hook, on_tick: Hook
) -> None:
    """Keep so many processes at `work`, until SIGTERM or Ctrl-C. `on_tick` comes twice a second."""
    spawn, stopping, has_started = multiprocessing.get_context("spawn"), threading.Event(), False
    ready: dict[BaseProcess, c_bool] = {}
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    try:
        while not stopping.is_set():
            for dead in [process for process in ready if not process.is_alive()]:
                if not has_started:
                    raise InputError(f"a worker could not start; its status was {dead.exitcode}")
                log.warning("A worker ended with status %s, and is replaced.", dead.exitcode)
                mark_process_dead(dead.pid)  # type: ignore[no-untyped-call]
                del ready[dead]
            while len(ready) < count:
                flag = spawn.RawValue(c_bool)
                (worker := spawn.Process(target=_work, args=(work, listener, flag))).start()
                ready[worker] = flag
            if not has_started and all(flag.value for flag in ready.values()):
                has_started = True
                on_ready()
            on_tick()
            await anyio.sleep(_TICK_SECONDS)
    finally:
        listener.close()  # or connections would queue with nobody to take them
        for process in ready:
            process.terminate()
        for process in ready:
            process.join()


def _work(work: Work, listener: socket.socket, ready: c_bool) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None

    def stop_with_the_parent() -> None:
        """A worker whose parent was killed would hold the port, and go on spending."""
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_the_parent, daemon=True).start()
    with suppress(KeyboardInterrupt):
        run_process(work, listener, lambda: setattr(ready, "value", True))
    if not parent.is_alive():
        shutil.rmtree(os.environ[METRICS_FOLDER], ignore_errors=True)  # its pages hold prompts
