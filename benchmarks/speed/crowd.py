"""200 searches on one model, while the application's own timer tries to tick.

Each run has a fresh process, so one on an empty cache includes importing aiohttp. Python's full
garbage collections stop every thread, whoever made the objects, so all is also run without them.
"""

import gc
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import median

import anyio

from benchmarks.replay import as_table
from benchmarks.server import toy_server, toy_task
from tot import Model, OpenAIModel, solve

_SEARCHES = 200
_TICK = 0.001
_NEVER = 2**31 - 1


async def crowd(model: Model) -> dict[str, float]:
    """Start all searches at once, and measure the stalls and the spread of their ends."""
    stalls: list[float] = []
    ends: list[float] = []
    start = time.perf_counter()

    async def tick() -> None:
        while len(ends) < _SEARCHES:
            before = time.perf_counter()
            await anyio.sleep(_TICK)
            stalls.append(time.perf_counter() - before - _TICK)

    async def search(number: int) -> None:
        result = await solve(toy_task(f"problem {number}"), b=2, model=model)
        if result.failed or result.answer is None:
            raise RuntimeError(f"search {number} failed: {result.notes}")
        ends.append(time.perf_counter() - start)

    async with anyio.create_task_group() as group:
        group.start_soon(tick)
        for number in range(_SEARCHES):
            group.start_soon(search, number)
    return {
        "seconds": ends[-1],
        "last_end_percent_of_median": 100 * ends[-1] / median(ends),
        "longest_stall_ms": max(stalls) * 1e3,
        "ticks": len(stalls),
        "ticks_50_ms_late": sum(stall >= 0.05 for stall in stalls),
    }


def measure(url: str, cache_dir: str, full_collections: bool) -> dict[str, float]:
    """Run the crowd, and then time a full collection of what is left: the imported modules."""
    if not full_collections:
        gc.set_threshold(*gc.get_threshold()[:2], _NEVER)
    model = OpenAIModel(
        "toy", base_url=url, api_key="", cache_dir=cache_dir, extra={"latency": 0.1}
    )
    figures = anyio.run(crowd, model)
    gc.collect()
    before = time.perf_counter()
    gc.collect()
    return figures | {"idle_collection_ms": (time.perf_counter() - before) * 1e3}


def main() -> None:
    """Run on an empty cache and then on the full one, with full collections and without."""
    figures = {}
    spawn = multiprocessing.get_context("spawn")
    with toy_server() as url, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh:
        for full_collections in (True, False):
            with tempfile.TemporaryDirectory() as folder:
                for cache in ("empty cache", "full cache"):
                    name = cache if full_collections else f"{cache}, no full collections"
                    print(name, file=sys.stderr)
                    figures[name] = fresh.submit(measure, url, folder, full_collections).result()
    print(f"Simulated:\n\n{as_table(figures)}")


if __name__ == "__main__":
    main()
