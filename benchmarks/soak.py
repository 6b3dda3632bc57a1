"""Many searches at once against a server that fails a fifth of its requests.

python -m benchmarks.soak
"""

import argparse
import asyncio
import json
import sys
import tempfile
import time
from itertools import cycle
from typing import Any
from urllib.parse import urlsplit

import psutil

from benchmarks.server import read_log, toy_server, toy_task, tree_of
from tot import OpenAIModel, Price, Result, solve
from tot.strategies import STRATEGIES

FAILING_SHARE = 0.2


async def soak(searches: int, timeout: float) -> dict[str, Any]:
    """Run the same searches without faults and with them, and compare."""
    with toy_server() as url:
        clean = await _search_all(url, searches, timeout, fail=0)
        read_log(url)
        tasks, started = asyncio.all_tasks(), time.monotonic()
        faulty = await _search_all(url, searches, timeout, fail=FAILING_SHARE)
        seconds = time.monotonic() - started
        open_tasks = len(asyncio.all_tasks() - tasks)
        peers = [each.raddr for each in psutil.Process().net_connections()]
        log = read_log(url)
    return {
        "searches": searches,
        "same_trees": sum(tree_of(a) == tree_of(b) for a, b in zip(clean, faulty, strict=True)),
        "calls": sum(result.usage.calls for result in faulty),
        "failed_calls": sum(result.failed for result in faulty),
        "requests": len(log["prompts"]),
        "faults": sum(log["faults"].values()),
        "faults_by_kind": log["faults"],
        "open_tasks": open_tasks,
        "open_sockets": sum(urlsplit(url).port in peer for peer in peers),
        "seconds": round(seconds, 1),
    }


async def _search_all(url: str, searches: int, timeout: float, fail: float) -> list[Result]:
    with tempfile.TemporaryDirectory() as cache_dir:
        model = OpenAIModel(
            "toy",
            base_url=url,
            api_key="",
            timeout=timeout,
            retries=20,
            extra={"fail": fail},
            cache_dir=cache_dir,
            price=Price(1, 2),
        )
        tasks = (toy_task(f"task {number}", proposals=4, verdicts=2) for number in range(searches))
        async with model:
            return await asyncio.gather(
                *(
                    solve(task, strategy=strategy, b=2, model=model)
                    for task, strategy in zip(tasks, cycle(STRATEGIES))
                )
            )


def main() -> int:
    """Print the figures. The status is 1 if faults changed a tree or left anything open."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=200)
    parser.add_argument("--timeout", type=float, default=2.0, help="seconds for one attempt")
    args = parser.parse_args()
    figures = asyncio.run(soak(args.searches, args.timeout))
    print(json.dumps(figures, indent=2))
    left_over = figures["failed_calls"] + figures["open_tasks"] + figures["open_sockets"]
    return int(figures["same_trees"] < args.searches or left_over > 0)


if __name__ == "__main__":
    sys.exit(main())
