"""The engine's own CPU and memory for a node, with a generator that costs nothing.

Needs `pip install treequest` for the comparison.
"""

import gc
import time
import tracemalloc
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from statistics import fmean, median
from typing import Any

import treequest

from tot import Budget, Context, Result, Task, Thought, solve_sync
from tot.strategies import STRATEGIES

_ROUNDS = 3


def _score(state: int) -> float:
    return 0.1 + state * 7919 % 899 / 1000


def free_task(depth: int, children: int) -> Task[int]:
    """A tree of numbers with no answer, so that only the budget ends its search."""

    async def generator(state: int, ctx: Context) -> list[Thought[int]]:
        return [Thought("", (state * children + n) % 10**9) for n in range(1, children + 1)]

    async def evaluator(states: Sequence[int], ctx: Context) -> list[float]:
        return [_score(state) for state in states]

    return Task(
        root=0, depth=depth, generator=generator, evaluator=evaluator, is_final=lambda _: False
    )


def in_turns(*cases: tuple[Callable[[], int], int]) -> list[float]:
    """Time each case in turn, since a shared machine's speed drifts; return each one's median."""
    rounds = [[microseconds_a_node(*case) for case in cases] for _ in range(_ROUNDS)]
    return list(map(median, zip(*rounds, strict=True)))


def microseconds_a_node(grow: Callable[[], int], repeats: int) -> float:
    """Return the mean CPU time for a node over several runs; `grow` returns the node count."""
    costs = []
    for _ in range(repeats):
        gc.collect()
        start = time.process_time()
        nodes = grow()
        costs.append((time.process_time() - start) / nodes * 1e6)
    return fmean(costs)


def ours_against_treequest() -> None:
    """Both keep 5 states a level and make 8 children of each, up to 1,000 nodes."""

    def ours() -> int:
        return len(solve_sync(free_task(100, 8), b=5, budget=Budget(nodes=1_000)).nodes)

    def theirs() -> int:
        algorithm: Any = treequest.TreeOfThoughtsBFSAlgo(breadth_limit=5, size_limit=8)
        tree, numbers = algorithm.init_tree(), count()
        actions = {"next": lambda _: (state := next(numbers), _score(state))}
        for _ in range(999):
            tree = algorithm.step(tree, actions, inplace=True)
        return 1_000

    mine, other = in_turns((ours, 10), (theirs, 1))
    print(
        f"BFS, 1,000 nodes: {mine:.0f} us a node; TreeQuest {other:.0f}; ratio {mine / other:.2f}"
    )


def grow(strategy: str, nodes: int) -> Result:
    """Search a tree of depth 8 with 10 children a state, until it has so many nodes."""
    b = {"bfs": nodes // 40, "beam": nodes // 40, "dfs": 10}.get(strategy)
    result = solve_sync(free_task(8, 10), strategy=strategy, b=b, budget=Budget(nodes=nodes))
    if len(result.nodes) != nodes:
        raise RuntimeError(f"{strategy} stopped at {len(result.nodes)} nodes")
    return result


def deep_beam() -> None:
    """A beam's paths grow with its depth, so measure one of depth 21 too."""

    def size(nodes: int) -> int:
        task, budget = free_task(30, 10), Budget(nodes=nodes)
        return len(solve_sync(task, strategy="beam", b=nodes // 200, budget=budget).nodes)

    small, large = in_turns((partial(size, 1_000), 30), (partial(size, 100_000), 1))
    print(f"{'deep beam':<11}{small:>9.0f}{large:>11.0f}{large / small:>8.2f}")


def growth(strategy: str) -> None:
    """Compare the cost of a node in a small tree and a large one."""

    def size(nodes: int) -> int:
        return len(grow(strategy, nodes).nodes)

    small, large = in_turns((partial(size, 1_000), 30), (partial(size, 100_000), 1))
    tracemalloc.start()
    size(100_000)
    peak = tracemalloc.get_traced_memory()[1] / 100_000
    tracemalloc.stop()
    print(f"{strategy:<11}{small:>9.0f}{large:>11.0f}{large / small:>8.2f}{peak:>13.0f}")


def main() -> None:
    """Print every figure."""
    ours_against_treequest()
    print(f"{'us a node':<11}{'at 1,000':>9}{'at 100,000':>11}{'ratio':>8}{'peak B/node':>13}")
    for strategy in STRATEGIES:
        growth(strategy)
    deep_beam()
    deep = free_task(5_000, 2).replace(is_final=None)
    print("DFS reached depth", len(solve_sync(deep, strategy="dfs").path))


if __name__ == "__main__":
    main()
