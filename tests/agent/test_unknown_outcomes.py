"""Real clients against a loopback server that takes the request and then fails."""

import asyncio
import socket
import struct
import subprocess
import sys
import urllib.request
import uuid
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

import aiohttp
import httpx
import httpx2
import pytest
import requests

from tests.agent.players import call, scripted
from tot import NoEffect, OutcomeUnknown, Tool, agent_task, solve


class Bank(StreamRequestHandler):
    def handle(self):
        fault = self.rfile.readline().split()[1].decode().strip("/")
        while self.rfile.readline().strip():
            pass
        if fault == "slow":
            self.rfile.read()
        elif fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
        elif fault == "cut":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npa")
        elif fault.isdigit():
            self.wfile.write(f"HTTP/1.1 {fault} No\r\nContent-Length: 0\r\n\r\n".encode())


@pytest.fixture(scope="module")
def bank():
    with ThreadingTCPServer(("127.0.0.1", 0), Bank) as server:
        server.daemon_threads = True
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def by_httpx(url, timeout):
    httpx.post(url, timeout=timeout, trust_env=False, verify=False).raise_for_status()


async def by_httpx2(url, timeout):
    async with httpx2.AsyncClient(timeout=timeout, trust_env=False, verify=False) as client:
        (await client.post(url)).raise_for_status()


def by_requests(url, timeout):
    with requests.Session() as session:
        session.trust_env = False
        session.post(url, timeout=timeout).raise_for_status()


def by_urllib(url, timeout):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, b"", timeout) as reply:
        reply.read()


async def by_aiohttp(url, timeout):
    options = {"timeout": aiohttp.ClientTimeout(timeout), "raise_for_status": True}
    async with aiohttp.request("POST", url, **options) as reply:
        await reply.read()


CLIENTS = [by_httpx, by_httpx2, by_requests, by_urllib, by_aiohttp]


async def attempts(work, **options):
    """Count the calls that are made for a model that tries 1 cent, 1 cent again, and 2 cents."""
    made = []

    def pay(cents: int, memo: str):
        made.append(cents)
        return work()

    replies = [call("pay", cents=cents, memo=f"Try {n}") for n, cents in enumerate([1, "1", 2])]
    model = scripted(lambda seen: [[*replies, "Answer: unsure"][len(seen)]])
    task = agent_task("Pay.", [Tool(pay, **options)], samples=1, run_id=uuid.uuid4().hex)
    result = await solve(task, model=model)
    assert made in ([1], [1, 2], [1, 1, 2])
    assert any("unknown whether pay" in note for note in result.notes) == (len(made) == 1)
    return len(made)


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("fault", ["slow", "closed", "reset", "cut", "504"])
async def test_a_request_that_got_no_whole_reply_is_not_sent_again(client, fault, bank):
    assert await attempts(lambda: client(f"{bank}/{fault}", 0.05 if fault == "slow" else 60)) == 1


@pytest.mark.parametrize("client", CLIENTS)
async def test_a_request_that_was_refused_may_be_sent_again(client, bank):
    assert await attempts(lambda: client(f"{bank}/402", 60)) == 3
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert await attempts(lambda: client(f"http://127.0.0.1:{deaf.getsockname()[1]}", 60)) == 3


@pytest.mark.parametrize("client", CLIENTS)
async def test_a_request_that_failed_inside_the_server_is_not_repeated(client, bank):
    assert await attempts(lambda: client(f"{bank}/500", 60)) == 2


def raising(error, cause=None):
    def work():
        raise error from cause

    return work


def hiding_its_cause():
    try:
        raise httpx.ReadTimeout("")
    except httpx.HTTPError:
        raise RuntimeError("the payment failed") from None


def failing_after_a_refusal():
    try:
        raise ConnectionRefusedError
    except OSError:
        int("the second server's receipt")


def slow_command():
    subprocess.run([sys.executable, "-c", "import time; time.sleep(60)"], timeout=0.05)


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        (slow_command, 1),
        (failing_after_a_refusal, 2),
        (raising(NoEffect("the bank is closed"), TimeoutError()), 3),
        (hiding_its_cause, 1),
        (raising(OutcomeUnknown("the bank said 202")), 1),
        (raising(ValueError(), requests.ReadTimeout()), 1),
        (raising(ExceptionGroup("", [ValueError(), httpx2.WriteError("")])), 1),
        (raising(requests.ConnectionError("Connection aborted.")), 1),
        (raising(ConnectionRefusedError(), TimeoutError()), 1),
        (raising(ValueError("timeout must be a number")), 2),
        (raising(FileNotFoundError()), 2),
        (raising(SystemExit(2)), 2),
        (raising(BaseExceptionGroup("", [SystemExit(2)])), 2),
        (raising(httpx.CloseError("")), 1),
        (raising(subprocess.CalledProcessError(-9, "pay")), 1),
        (raising(subprocess.CalledProcessError(124, "timeout 1 pay")), 1),
        (raising(subprocess.CalledProcessError(28, ["curl", "-m1"])), 1),
        (raising(subprocess.CalledProcessError(28, "pay")), 2),
    ],
)
async def test_an_error_is_judged_with_its_causes(work, expected):
    assert await attempts(work) == expected


async def test_a_read_only_call_that_timed_out_may_be_made_again():
    assert await attempts(raising(httpx.ReadTimeout("")), read_only=True) == 3


def test_an_error_that_the_caller_is_handling_is_no_cause():
    async def fail():
        raise ValueError

    try:
        raise TimeoutError
    except TimeoutError:
        assert asyncio.run(attempts(fail)) == 2
