"""Starting a proxy on loopback, and stopping it."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import IO, NamedTuple

import aiohttp
import psutil


class Proxy(NamedTuple):
    """A running server."""

    url: str
    process: psutil.Process

    @property
    def workers(self) -> list[psutil.Process]:
        """The processes that take requests."""
        workers = []
        for child in self.process.children():
            with suppress(psutil.NoSuchProcess):
                if "--multiprocessing-fork" in child.cmdline():
                    workers.append(child)
        return workers or [self.process]

    @property
    def cpu_seconds(self) -> float:
        """The CPU time so far of all its threads and living workers."""
        times = [each.cpu_times() for each in {self.process, *self.workers}]
        return sum(each.user + each.system for each in times)


@asynccontextmanager
async def running(*command: str, log: IO[bytes] | None = None) -> AsyncIterator[Proxy]:
    """Run a command that takes `--port`, until it lists its models. SIGTERM ends it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/v1"
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("OPENAI_", "TOT_"))}
    output = log or subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        *command, "--port", str(port), stdout=output, stderr=output, env=environment
    )
    try:
        async with aiohttp.ClientSession() as session:
            while not await _answers(session, url):
                if process.returncode is not None:
                    raise SystemExit(f"{' '.join(command)} ended with status {process.returncode}")
                await asyncio.sleep(0.2)
        yield Proxy(url, psutil.Process(process.pid))
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


def tot_serve(
    upstream: str, cache: str, *flags: str, log: IO[bytes] | None = None
) -> AbstractAsyncContextManager[Proxy]:
    """Run `tot serve`, with its cache and a price, as an operator would."""
    model = ("--model", "toy", "--base-url", upstream, "--cache-dir", cache, "--price", "1,2")
    return running(sys.executable, "-m", "tot", "serve", *model, *flags, log=log)


async def _answers(session: aiohttp.ClientSession, url: str) -> bool:
    with suppress(aiohttp.ClientError):
        async with session.get(f"{url}/models") as response:
            return response.ok
    return False
