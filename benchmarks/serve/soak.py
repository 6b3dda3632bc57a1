"""Many requests to `tot serve`, while its upstream fails a fifth of calls and clients leave.

python -m benchmarks.serve.soak

The upstream and the clients share this process, and every check is made from what they see. A
client leaves while its search's only call is at the upstream, so any later call is one too many.
Of several workers, one is killed in the middle of a call, both in the long run and under the cap.
The first kill comes before memory is first read, since the survivor then holds every client.
"""

import argparse
import asyncio
import json
import math
import re
import socket
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

import aiohttp
import psutil
from aiohttp import web

from benchmarks.faults import FAULTS
from benchmarks.serve.processes import Proxy, tot_serve

FAILING_SHARE = 0.2
LEAVING_SHARE = 0.1
CLIENTS = 100
BUDGET_CALLS, BUDGET_TOKENS, BUDGET_SECONDS = 3, 3_000, 60
REPLY_TOKENS = 64
CAP_REQUESTS, CAP_TOKENS = 300, 20_000
MOST_GROWTH = 0.05
KILL_AT_CAPPED_CALL = 20

# The last three would pass the budget if they could.
_METHODS = {
    "default": 8,
    "passthrough": 3,
    "cot": 3,
    "self_consistency k=8": 3,
    "self_consistency k=64 tokens=999999": 1,
    "refine k=9 calls=99": 1,
    "beam b=2": 1,
}
# Each makes one call at first, and would go on after it.
_LEAVERS_METHODS = ("refine k=9", "beam b=2")
_CASE = re.compile(r"case (\d+)")


@dataclass
class Case:
    """One request, as the upstream saw it."""

    leaves: bool
    connection: asyncio.Task[str] | None = None
    has_left: bool = False
    calls_after_leaving: int = 0
    calls: int = 0
    tokens: int = 0


@dataclass
class Soak:
    """The upstream, the clients, and what they have seen.

    Attributes:
        kill_at: From this request to the upstream on, the first that is billed kills its worker.
        killed: When that was.
    """

    kill_at: float = math.inf
    killed: float | None = None
    proxy: Proxy | None = None
    cases: list[Case] = field(default_factory=list)
    outcomes: Counter[str] = field(default_factory=Counter)
    attempts: int = 0
    faults: int = 0
    luck: Random = field(default_factory=lambda: Random(0))

    async def complete(self, request: web.Request) -> web.StreamResponse:
        """Play the model. Every sample uses its whole token limit."""
        text = await request.text()
        body, case = json.loads(text), self.cases[int(_CASE.findall(text)[0])]
        self.attempts += 1
        case.calls_after_leaving += case.has_left
        if case.leaves and case.connection and not case.has_left:
            case.has_left = True
            case.connection.cancel()
            await asyncio.sleep(0.1)
        if self.luck.random() < FAILING_SHARE:
            self.faults += 1
            return await self.luck.choice(FAULTS)(request)
        n, limit = body.get("n", 1), body.get("max_tokens") or body["max_completion_tokens"]
        usage = {"prompt_tokens": len(text) // 8, "completion_tokens": n * limit}
        case.calls += 1
        case.tokens += sum(usage.values())
        if self.killed is None and self.attempts >= self.kill_at:
            self._kill_sender(request)
        choices = [
            {"index": index, "message": {"content": self._sample(text)}, "finish_reason": "stop"}
            for index in range(n)
        ]
        return web.json_response({"choices": choices, "usage": usage})

    def _kill_sender(self, request: web.Request) -> None:
        assert self.proxy is not None
        address = request.get_extra_info("peername")
        for worker in self.proxy.workers:
            if any(each.laddr == address for each in worker.net_connections()):
                worker.kill()
                self.killed = time.monotonic()

    def _sample(self, prompt: str) -> str:
        if "Verdict" in prompt:
            return "Verdict: likely"
        if "Best choice" in prompt:
            return "Best choice: 1"
        return f"Let me see.\nAnswer: {42 if self.luck.random() < 0.9 else 41}"

    async def run(self, proxy: Proxy, requests: int) -> None:
        """Make so many more requests."""
        turns, self.proxy = iter(range(requests)), proxy

        async def client() -> None:
            for _ in turns:
                self.cases.append(case := Case(leaves=self.luck.random() < LEAVING_SHARE))
                case.connection = asyncio.create_task(
                    self._ask(session, proxy, len(self.cases) - 1)
                )
                await asyncio.wait([case.connection])
                self.outcomes[
                    "left" if case.connection.cancelled() else case.connection.result()
                ] += 1
                case.connection = None

        timeout = aiohttp.ClientTimeout(2 * BUDGET_SECONDS)
        async with aiohttp.ClientSession(timeout=timeout) as session:
            await asyncio.gather(*(client() for _ in range(CLIENTS)))

    async def _ask(self, session: aiohttp.ClientSession, proxy: Proxy, number: int) -> str:
        """Return "answered", an error's code, or what went wrong."""
        (method,) = self.luck.choices(list(_METHODS), list(_METHODS.values()))
        body = {
            "model": self.luck.choice(_LEAVERS_METHODS) if self.cases[number].leaves else method,
            "messages": [{"role": "user", "content": f"What is the answer in case {number}?"}],
            "max_tokens": REPLY_TOKENS,
            "stream": self.luck.random() < 0.5,
        }
        sent = time.monotonic()
        try:
            async with session.post(f"{proxy.url}/chat/completions", json=body) as response:
                text = await response.text()
        except TimeoutError:
            return "hung"
        except aiohttp.ClientError:
            # A killed worker's connections take a moment to close.
            return "cut off" if self.killed and sent < self.killed + 1 else "broken"
        if error := re.search(r'"code":"(\w+)"', text):
            return error[1]
        is_whole = response.ok and (not body["stream"] or text.endswith("[DONE]\n\n"))
        return "answered" if is_whole and "Answer: 4" in text else "broken"


@asynccontextmanager
async def _serving(soak: Soak, folder: Path, *flags: str) -> AsyncIterator[Proxy]:
    upstream = web.Application()
    upstream.router.add_post("/v1/chat/completions", soak.complete)
    runner = web.AppRunner(upstream, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(runner, listener, backlog=1024).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        limits = f"--max-calls {BUDGET_CALLS} --max-total-tokens {BUDGET_TOKENS}"
        limits += f" --max-seconds {BUDGET_SECONDS} --timeout 5 --concurrency {CLIENTS}"
        with (folder / "log").open("ab") as log:
            async with tot_serve(
                url, str(folder / "cache"), *limits.split(), *flags, log=log
            ) as proxy:
                yield proxy
    finally:
        await runner.cleanup()


def _megabytes(worker: psutil.Process) -> float:
    """Resident memory, less the pages of files such as the cache's, which the system can drop."""
    memory = worker.memory_info()
    return round(int(memory.rss - getattr(memory, "shared", 0)) / 1e6, 1)


async def measure(requests: int, workers: int) -> dict[str, Any]:
    """Run the soak, and then a short one that reaches a cap, and goes on after a restart."""
    soak, capped, memory = Soak(), Soak(), []
    if workers > 1:
        soak.kill_at, capped.kill_at = requests // 20, KILL_AT_CAPPED_CALL
    flags = ["--workers", str(workers)]
    with tempfile.TemporaryDirectory() as name:
        async with _serving(soak, folder := Path(name), *flags) as proxy:
            started = time.monotonic()
            for _ in range(10):
                await soak.run(proxy, requests // 10)
                memory.append({worker.pid: _megabytes(worker) for worker in proxy.workers})
                print(f"{len(soak.cases):,} requests; MB by worker: {memory[-1]}", file=sys.stderr)
            seconds = time.monotonic() - started
            await asyncio.sleep(2)  # for any call of the last clients who left
        cache_bytes = sum(file.stat().st_size for file in (folder / "cache").iterdir())
        flags += ["--cap-tokens", str(CAP_TOKENS), "--cap-file", str(folder / "cap")]
        for _ in range(2):
            async with _serving(capped, folder, *flags) as proxy:
                await capped.run(proxy, CAP_REQUESTS)
        log = (folder / "log").read_text()
    survivor = min(memory[0].keys() & memory[-1].keys())
    cases = [*soak.cases, *capped.cases]
    return {
        "requests": len(soak.cases),
        "outcomes": soak.outcomes,
        "upstream_requests": soak.attempts,
        "faults": soak.faults,
        "most_calls": max(case.calls for case in cases),
        "most_tokens": max(case.tokens for case in cases),
        "calls_after_leaving": sum(case.calls_after_leaving for case in cases),
        "megabytes": [each[survivor] for each in memory],
        "workers": workers,
        "workers_at_the_end": len(memory[-1]),
        "killed": sum(each.killed is not None for each in (soak, capped)),
        "cache_megabytes": round(cache_bytes / 1e6, 1),
        "seconds": round(seconds),
        "capped_outcomes": capped.outcomes,
        "capped_tokens": sum(case.tokens for case in capped.cases),
        "errors_logged": log.count(" ERROR ") + log.count("Traceback"),
    }


def failures(figures: dict[str, Any]) -> list[str]:
    """Name each promise that the figures break."""
    outcomes = Counter(figures["outcomes"]) + Counter(figures["capped_outcomes"])
    first, *later = figures["megabytes"]
    broken = {
        "a request hung": outcomes["hung"],
        "a reply was broken": outcomes["broken"] or outcomes["internal_error"],
        "too few were answered": figures["outcomes"].get("answered", 0) < 0.8 * figures["requests"],
        "a budget of calls was passed": figures["most_calls"] > BUDGET_CALLS,
        "a budget of tokens was passed": figures["most_tokens"] > BUDGET_TOKENS,
        "the cap was passed": figures["capped_tokens"] > CAP_TOKENS,
        "the cap was never reached": not outcomes["insufficient_quota"],
        "a call was begun for a client that had left": figures["calls_after_leaving"],
        "no worker was killed": figures["workers"] > 1 and figures["killed"] < 2,
        "a worker was not replaced": figures["workers_at_the_end"] < figures["workers"],
        "memory grew": max(later) > first * (1 + MOST_GROWTH),
        "the server logged an error": figures["errors_logged"],
    }
    return [what for what, happened in broken.items() if happened]


def main() -> int:
    """Print the figures. The status is 1 if any check failed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000, help="memory fills by 1,000")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    figures = asyncio.run(measure(args.requests, args.workers))
    print(json.dumps(figures | {"failures": failures(figures)}, indent=2))
    return int(bool(failures(figures)))


if __name__ == "__main__":
    sys.exit(main())
