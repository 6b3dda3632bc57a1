"""The CPU time of a typed vote beside that of validating its samples, and its longest stall.

The eight samples are simulated. Each lacks 2% of the records, and has a slip in 5% of them.
"""

import asyncio
import json
import time
from random import Random
from typing import Any

from pydantic import BaseModel

from benchmarks.replay import as_table
from tot import FunctionModel, Request, answer_task, solve


class _Line(BaseModel):
    sku: str
    count: int
    price: float


class _Order(BaseModel):
    lines: list[_Line]


class _Tree(BaseModel):
    name: str
    count: int
    parts: list["_Tree"]


def _order(rng: Random, size: int) -> dict[str, Any]:
    kept = (n for n in range(size) if rng.random() > 0.02)
    lines = [{"sku": f"s{n}", "count": n % 5 + (rng.random() < 0.05), "price": n / 2} for n in kept]
    return {"lines": lines}


def _tree(rng: Random, depth: int) -> dict[str, Any]:
    leaves = [
        {"name": f"{depth}.{n}", "count": rng.random() < 0.05, "parts": []} for n in range(40)
    ]
    return {
        "name": str(depth),
        "count": 0,
        "parts": [*leaves, _tree(rng, depth - 1)] if depth else [],
    }


async def _measure(kind: type[BaseModel], samples: list[Any]) -> dict[str, float]:
    texts = list(map(json.dumps, samples))
    start = time.process_time()
    validated = [kind.model_validate_json(text) for text in texts]
    validating, stall = time.process_time() - start, 0.0

    async def reply(request: Request) -> str:
        return texts[request.index % len(validated)]

    start = time.process_time()
    vote = asyncio.create_task(solve(answer_task("?", output=kind), model=FunctionModel(reply)))
    while not vote.done():
        before = time.process_time()
        await asyncio.sleep(0.002)
        stall = max(stall, time.process_time() - before)
    vote.result()
    voting = time.process_time() - start
    return {
        "vote_ms": 1e3 * voting,
        "times_validation": voting / validating,
        "stall_ms": 1e3 * stall,
    }


async def main() -> None:
    """Print the figures for lists and trees of two sizes."""
    seeds = range(8)
    await _measure(_Order, [_order(Random(seed), 5) for seed in seeds])  # to import
    figures = {}
    for size in 1_000, 4_000:
        samples = [_order(Random(seed), size) for seed in seeds]
        figures[f"{size:,} records"] = await _measure(_Order, samples)
    for depth in 7, 28:
        samples = [_tree(Random(seed), depth) for seed in seeds]
        figures[f"a tree {depth} deep"] = await _measure(_Tree, samples)
    print(as_table(figures))


if __name__ == "__main__":
    asyncio.run(main())
