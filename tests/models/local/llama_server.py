"""A real llama-server on loopback."""

import asyncio
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx
import pytest

from tot import LocalModel


@contextmanager
def serving(repository, *options):
    """Serve a model on one thread, and yield the base URL."""
    program = os.environ.get("TOT_LLAMA_SERVER") or shutil.which("llama-server")
    if not program:
        pytest.skip("no llama-server on PATH; set TOT_LLAMA_SERVER")
    weights = asyncio.run(LocalModel(repository).download())
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    usual = f"--host 127.0.0.1 --port {port} -c 1024 -t 1".split()
    command = [program, "-m", weights, *usual, *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 120
            while not _is_healthy(f"http://127.0.0.1:{port}/health"):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _is_healthy(url):
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False
