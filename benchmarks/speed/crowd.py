"""200 searches on one model, while the application's own timer tries to tick.

The process is fresh, so the first pass includes importing the SDK and opening the cache.
"""

import tempfile
import time

import anyio

from benchmarks.speed.server import slow_server, toy_task
from tot import Model, OpenAIModel, solve

_SEARCHES = 200
_TICK = 0.001


async def crowd(label: str, model: Model) -> None:
    """Start all searches at once, and report the longest stall and the spread of their ends."""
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
    stalls.sort()
    print(
        f"{label}: longest stall {stalls[-1] * 1e3:.0f} ms, "
        f"99th percentile {stalls[len(stalls) * 99 // 100] * 1e3:.0f} ms; the last search took "
        f"{ends[-1]:.1f} s, {ends[-1] / ends[_SEARCHES // 2]:.2f} times the median"
    )


async def main(url: str) -> None:
    """Run on an empty cache, then on the full one."""
    with tempfile.TemporaryDirectory() as folder:
        model = OpenAIModel("fixed-0.1", base_url=url, api_key="none", cache_dir=folder)
        await crowd("cold", model)
        await crowd("cached", model)


if __name__ == "__main__":
    with slow_server() as address:
        anyio.run(main, address)
