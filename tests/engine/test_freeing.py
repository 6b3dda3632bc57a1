"""A finished search is freed without the garbage collector, unless a part of it is still held."""

import copy
import gc
import weakref

import anyio
import pytest

from tot import Budget, FunctionModel, Task, Thought, solve, solve_sync, stream
from tot.strategies import STRATEGIES

ALIVE = weakref.WeakSet()
ENDINGS = {
    "exhausted": {},
    "verified": {"verify": lambda state: True},
    "budget": {"budget": Budget(calls=3)},
    "merged": {"key": lambda state: state.total},
}


class State:
    def __init__(self, total):
        self.total = total
        ALIVE.add(self)


def counting(**changes):
    async def generator(state, ctx):
        await ctx.sample(f"After {state.total}?")
        return [Thought(f"+{step}", State(state.total + step)) for step in (1, 2, 3)]

    def evaluator(states, ctx):
        return [state.total / 10 for state in states]

    return Task(root=State(0), depth=3, generator=generator, evaluator=evaluator, **changes)


async def reply(request):
    await anyio.sleep(0.001)
    return "Go on."


async def all_are_freed():
    """A thread may still be running a function of the task's on one state."""
    with anyio.move_on_after(10):
        while ALIVE:
            await anyio.sleep(0.001)
    return not ALIVE


@pytest.fixture(autouse=True)
def no_collections():
    ALIVE.clear()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_dropping_the_result_frees_the_tree(strategy, ending):
    result = await solve(counting(**ENDINGS[ending]), strategy=strategy, model=FunctionModel(reply))
    assert len(ALIVE) >= len(result.nodes) > 3
    del result
    assert await all_are_freed()


def test_also_outside_an_event_loop():
    assert len(solve_sync(counting(), model=FunctionModel(reply)).path) == 3
    assert not ALIVE


async def test_so_does_leaving_a_stream():
    async def watch():
        async with stream(counting(), model=FunctionModel(reply)) as run:
            async for _ in run:
                if len(run.nodes) > 4:
                    break

    await watch()
    assert await all_are_freed()


@pytest.mark.parametrize(
    ("keep", "node_in"),
    [
        (lambda result: result.best, lambda kept: kept),
        (lambda result: result.nodes[0], lambda kept: kept),
        (lambda result: result.nodes, lambda kept: kept[0]),
        (lambda result: result.nodes[0].children, lambda kept: kept[0]),
        (lambda result: result.events, lambda kept: kept[0].node),
        (lambda result: result.events[0], lambda kept: kept.node),
        (lambda result: result.nodes[5].merged, lambda kept: kept[0][0]),
        (lambda result: result.nodes[5].merged[0], lambda kept: kept[0]),
        (copy.copy, lambda kept: kept.best),
        (copy.deepcopy, lambda kept: kept.best),
    ],
)
async def test_any_part_that_is_kept_still_reaches_the_whole_tree(keep, node_in):
    def shape(node):
        return node.id, [shape(child) for child in node.children]

    result = await solve(counting(**ENDINGS["merged"]), model=FunctionModel(reply))
    whole, kept = shape(result.nodes[0]), keep(result)
    del result
    await anyio.sleep(0.01)
    root = node_in(kept)
    while root.parent:
        root = root.parent
    assert shape(root) == whole
