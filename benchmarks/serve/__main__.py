"""What a proxy adds to a request, beside its_hub's, on an upstream that answers at once.

python -m benchmarks.serve --peer "$(which its-iaas)"

Each proxy takes a vote among k samples. `tot serve` gets them with one call (`n`) where it can,
and its_hub with k calls, so another row has `tot serve` make k calls too. Only `tot serve` writes
each reply to a cache, and logs each request.
"""

import argparse
import asyncio
import json
import shutil
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from itertools import count
from typing import Any

import aiohttp

from benchmarks.serve.processes import Proxy, running, tot_serve
from benchmarks.server import read_log, toy_server

CLIENTS = (1, 200)
_numbers = count()


async def _load(url: str, fields: dict[str, Any], clients: int, seconds: float) -> list[float]:
    """Have each client ask until the time is up, and return the seconds that each request took."""
    latencies: list[float] = []
    end = time.monotonic() + seconds

    async def ask() -> None:
        messages = [{"role": "user", "content": f"Is case {next(_numbers)} sure or likely?"}]
        started = time.perf_counter()
        async with session.post(
            f"{url}/chat/completions", json={"messages": messages, **fields}
        ) as reply:
            body = await reply.json()
        if not reply.ok or body["choices"][0]["message"]["content"] not in ("sure", "likely"):
            raise SystemExit(f"{url} answered {body}")
        latencies.append(time.perf_counter() - started)

    async def client() -> None:
        await ask()
        while time.monotonic() < end:
            await ask()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(client() for _ in range(clients)))
    return latencies


async def _measure(
    upstream: str, proxy: Proxy, fields: dict[str, Any], clients: int, seconds: float
) -> dict[str, float]:
    await _load(proxy.url, fields, max(clients, 16), 0)  # imports and connections
    direct = await _load(upstream, {"model": "toy"}, clients, seconds / 10)
    await asyncio.to_thread(read_log, upstream)
    cpu, started = proxy.cpu_seconds, time.perf_counter()
    latencies = await _load(proxy.url, fields, clients, seconds)
    cpu, elapsed = proxy.cpu_seconds - cpu, time.perf_counter() - started
    calls = len((await asyncio.to_thread(read_log, upstream))["prompts"])
    return {
        "requests": len(latencies),
        "added_ms": round(1e3 * (statistics.median(latencies) - statistics.median(direct)), 2),
        "per_second": round(len(latencies) / elapsed, 1),
        "cpu_ms": round(1e3 * cpu / len(latencies), 2),
        "calls": round(calls / len(latencies), 2),
    }


async def _configure(peer: Proxy, upstream: str) -> None:
    settings = {"endpoint": upstream, "api_key": "none", "model": "toy"}
    vote = {"alg": "self-consistency", "regex_patterns": [r"(\w+)"]}
    url = f"{peer.url.removesuffix('/v1')}/configure"
    async with aiohttp.request("POST", url, json=settings | vote) as response:
        response.raise_for_status()


async def compare(peer_command: str, k: int, seconds: float) -> list[dict[str, Any]]:
    """Return a row for each proxy, number of samples and number of clients."""
    async with AsyncExitStack() as exits:
        upstream = exits.enter_context(toy_server())
        cache = exits.enter_context(tempfile.TemporaryDirectory())
        ours = await exits.enter_async_context(tot_serve(upstream, f"{cache}/n"))
        flags = ("--quirk", "max_samples=1")
        singly = await exits.enter_async_context(tot_serve(upstream, f"{cache}/1", *flags))
        two = await exits.enter_async_context(tot_serve(upstream, f"{cache}/2", "--workers", "2"))
        peer = await exits.enter_async_context(running(peer_command, "--log-level", "WARNING"))
        await _configure(peer, upstream)
        cases: list[tuple[str, int, Proxy, dict[str, Any]]] = [
            ("tot", k, ours, {"model": f"self_consistency k={k}"}),
            ("its_hub", k, peer, {"model": "toy", "budget": k}),
            ("tot without n", k, singly, {"model": f"self_consistency k={k}"}),
            ("tot, 2 workers", k, two, {"model": f"self_consistency k={k}"}),
            ("tot", 1, ours, {"model": "self_consistency k=1"}),
            ("its_hub", 1, peer, {"model": "toy", "budget": 1}),
        ]
        return [
            {"proxy": name, "k": samples, "clients": clients}
            | await _measure(upstream, proxy, fields, clients, seconds)
            for clients in CLIENTS
            for name, samples, proxy, fields in cases
        ]


def main() -> None:
    """Print the rows."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=shutil.which("its-iaas"), help="the its-iaas command")
    parser.add_argument("-k", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=2.0, help="for each row")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    if not args.peer:
        parser.error("install its-hub[iaas], in any environment, and give its its-iaas as --peer")
    rows = asyncio.run(compare(args.peer, args.k, args.seconds))
    if args.json:
        print(json.dumps(rows, indent=2))
        return
    for cells in (list(rows[0]), *(list(row.values()) for row in rows)):
        print("".join(f"{cell:>15}" for cell in cells))


if __name__ == "__main__":
    main()
