"""200 searches on one model, while the application's own timer tries to tick.

The process is fresh, so the first pass includes importing the SDK and opening the cache.
Python's garbage collector stops every thread, for longer the more objects the process holds, so
stalls are given with and without its pauses.
"""

import gc
import tempfile
import time
from statistics import median

import anyio

from benchmarks.speed.server import slow_server, toy_task
from tot import Model, OpenAIModel, solve

_SEARCHES = 200
_TICK = 0.001


class Collector:
    """Adds up the time that garbage collections take."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def __call__(self, phase: str, info: object) -> None:
        """Note the start or the end of a collection."""
        self.seconds += time.perf_counter() * (1 if phase == "stop" else -1)


async def crowd(label: str, model: Model) -> None:
    """Start all searches at once, and report the longest stall and the spread of their ends."""
    stalls: list[float] = []
    own_stalls: list[float] = []
    ends: list[float] = []
    gc.callbacks.append(collector := Collector())
    start = time.perf_counter()

    async def tick() -> None:
        while len(ends) < _SEARCHES:
            before, collected = time.perf_counter(), collector.seconds
            await anyio.sleep(_TICK)
            stalls.append(time.perf_counter() - before - _TICK)
            own_stalls.append(stalls[-1] - (collector.seconds - collected))

    async def search(number: int) -> None:
        result = await solve(toy_task(f"problem {number}"), b=2, model=model)
        if result.failed or result.answer is None:
            raise RuntimeError(f"search {number} failed: {result.notes}")
        ends.append(time.perf_counter() - start)

    async with anyio.create_task_group() as group:
        group.start_soon(tick)
        for number in range(_SEARCHES):
            group.start_soon(search, number)
    gc.callbacks.remove(collector)
    long = sum(stall >= 0.05 for stall in stalls)
    print(f"{label}: longest stall {max(own_stalls) * 1e3:.0f} ms without the collector")
    print(f"  with it {max(stalls) * 1e3:.0f} ms; {long} of {len(stalls):,} ticks 50 ms late")
    print(
        f"  the last search took {ends[-1]:.1f} s, {ends[-1] / median(ends):.2f} times the median"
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
