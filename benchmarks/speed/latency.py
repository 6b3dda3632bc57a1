"""How much of a search's time is not the model's: BFS with b=5, 8 proposals, depth 3."""

import tempfile
from collections.abc import Sequence
from typing import Any

import anyio

from benchmarks.server import toy_server, toy_task, tree_of
from tot import Context, OpenAIModel, Result, Task, solve
from tot.base.callbacks import Callback

_ROUND_TRIPS = 6  # at each of three levels: propose, then judge
_TAIL_RUNS = 12
_FIXED = {"latency": 1.0}
_HEAVY_TAIL = {"latency": 0.25, "sigma": 1.0}


async def timed(
    url: str, delay: dict[str, float], task: Task[Any], concurrency: int = 64
) -> Result:
    """Search on an empty cache, after one call that opens the model."""
    with tempfile.TemporaryDirectory() as folder:
        model = OpenAIModel(
            "toy",
            extra=delay,
            base_url=url,
            api_key="none",
            cache_dir=folder,
            concurrency=concurrency,
        )
        async with model:
            await solve(toy_task("warm-up").replace(depth=1, evaluator=None), model=model)
            return await solve(task, strategy="bfs", b=5, model=model)


def in_phases(task: Task[Any]) -> Task[Any]:
    """Hide that the evaluator is independent, so that it waits for a level's last proposal."""

    async def evaluator(states: Sequence[Any], ctx: Context) -> Any:
        assert task.evaluator is not None
        return await Callback(task.evaluator)(states, ctx)

    return task.replace(evaluator=evaluator)


async def main(url: str) -> None:
    """Print every figure."""
    together = await timed(url, _FIXED, toy_task("fixed"))
    print(f"1 s latency: {together.usage.calls} calls in {together.seconds:.2f} s")
    print(f"  {together.seconds / _ROUND_TRIPS:.3f} times the critical path")
    singly = await timed(url, _FIXED, toy_task("fixed"), concurrency=1)
    print(f"  {singly.seconds / together.seconds:.1f} times faster than one at a time")

    overlapped = phased = 0.0
    for run in range(_TAIL_RUNS):
        task = toy_task(f"tail {run}")
        ours, theirs = [await timed(url, _HEAVY_TAIL, each) for each in (task, in_phases(task))]
        if tree_of(ours) != tree_of(theirs):
            raise RuntimeError("overlapping changed the tree")
        overlapped += ours.seconds
        phased += theirs.seconds
    print(
        f"Heavy tail, {_TAIL_RUNS} searches: {overlapped:.1f} s, or {phased:.1f} s phase by phase"
    )
    print(f"  {phased / overlapped:.2f} times faster")


if __name__ == "__main__":
    with toy_server() as address:
        anyio.run(main, address)
