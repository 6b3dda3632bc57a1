"""`python -m benchmarks.sweep_scaling`: a sweep's time and memory at 1,000 and 10,000 trials.

The model is a function, so this measures the sweep, the engine and the cache. Each size runs in
a new process, cold and then resumed.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import anyio

from tot import Context, Direct, Domain, FunctionModel, Price, Problem, Task, Thought
from tot.bench import Sweep

_METHODS = ("io", "cot", "bfs", "dfs")
_SIZES = (1_000, 10_000)
_MOST_MEMORY = 1.5
_MOST_TIME = 13


class Figures(NamedTuple):
    """What one process took. `seconds` is CPU time, which other work on the machine spares."""

    seconds: float
    wall_seconds: float
    megabytes: float


class Chains(Domain):
    """Three calls in a row, each with a prompt of about a kilobyte."""

    def task(self, input: Any) -> Task[str]:
        """Pose one chain."""
        question = f"Problem {input}. {'Some words. ' * 80}"

        async def step(state: str, ctx: Context) -> Sequence[Thought[str]]:
            (reply,) = await ctx.sample(f"{question}{ctx.depth}")
            return [Thought(reply, reply)]

        return Task(root="", depth=3, generator=step, direct=Direct(question=question))


def measure(trials: int, folder: Path) -> Figures:
    """Run or resume a sweep in this process."""
    started, wall = time.process_time(), time.monotonic()
    problems = [Problem(n, expected=n % 2) for n in range(trials // len(_METHODS))]
    model = FunctionModel(lambda _: "Answer: 1", cache_dir=folder / "cache", price=Price(1, 2))
    report = anyio.run(Sweep(Chains(), _METHODS, model=model, folder=folder, problems=problems).run)
    if sum(row.trials for row in report.rows) != trials:
        raise RuntimeError(f"some trials failed:\n{report}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return Figures(time.process_time() - started, time.monotonic() - wall, megabytes)


def main() -> int:
    """Print the figures and their ratios; fail if a sweep does not scale."""
    spawn = multiprocessing.get_context("spawn")
    scales = True
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        for phase in ("cold", "resumed"):
            runs = [pool.submit(measure, n, Path(folder, str(n))).result() for n in _SIZES]
            for size, run in zip(_SIZES, runs, strict=True):
                print(
                    f"{phase:8}{size:>7,} trials: {run.seconds:6.2f} s CPU, "
                    f"{run.wall_seconds:6.2f} s wall, {run.megabytes:4.0f} MB"
                )
            ratio = Figures(*(large / small for small, large in zip(*runs, strict=True)))
            print(
                f"{phase:8}{'ratio':>14}: {ratio.seconds:6.2f} x CPU, "
                f"{ratio.wall_seconds:6.2f} x wall, {ratio.megabytes:4.2f} x memory"
            )
            scales &= ratio.megabytes <= _MOST_MEMORY and ratio.seconds <= _MOST_TIME
    return 0 if scales else 1


if __name__ == "__main__":
    sys.exit(main())
