"""Load changes neither a tree nor the application's share of the loop. Time here is virtual."""

import time

import anyio
import trio
import trio.testing

from tot import Budget, FunctionModel, Task, Thought, solve
from tot.base.pacing import pace

REPLIES = {
    "expand ": ("a b", 0),
    "expand a": ("c d e f g h", 0.5),
    "expand b": ("i j", 2),
    "short": ("x", 0.5),
    "long": ("x", 5),
    "longer": ("x", 5),
}


async def reply(request):
    text, seconds = REPLIES.get(request.prompt, ("1" if request.prompt[-1] == "i" else "0.5", 0))
    await anyio.sleep(seconds)
    return text


def task(prompt=None):
    async def generator(state, ctx):
        [text] = await ctx.sample(prompt or f"expand {state}")
        return [Thought(word, state + word) for word in text.split()]

    async def evaluator(states, ctx):
        return [float(*await ctx.sample(f"score {states[0]}"))]

    evaluator.independent = True
    if prompt:
        return Task(root="", depth=1, generator=generator)
    return Task(root="", depth=2, generator=generator, evaluator=evaluator)


async def search_beside(others):
    async def other(start, prompt):
        await anyio.sleep(start)
        await solve(task(prompt), model=model)

    async with FunctionModel(reply, concurrency=2) as model, anyio.create_task_group() as group:
        await solve(task("warm up"), model=model)
        trio.lowlevel.current_clock().autojump_threshold = 0.05
        for each in others:
            group.start_soon(other, *each)
        result = await solve(task(), strategy="bfs", b=2, model=model, budget=Budget(calls=9))
    return result.answer, [node.state for node in result.nodes if node.score is not None]


def test_a_busy_model_does_not_change_the_tree():
    def run(*others):
        return trio.run(search_beside, others, clock=trio.testing.MockClock())

    assert run() == run((0.25, "short"), (0.75, "long"), (0.75, "longer"))


async def test_searches_that_are_ready_together_let_the_application_run_between_them():
    order = []

    async def search():
        await pace()
        time.sleep(0.003)  # more than a time slice
        order.append("search")

    async def application():
        while True:
            order.append("application")
            await anyio.lowlevel.checkpoint()

    async with anyio.create_task_group() as outer:
        outer.start_soon(application)
        async with anyio.create_task_group() as group:
            for _ in range(10):
                group.start_soon(search)
        outer.cancel_scope.cancel()
    assert "search search search" not in " ".join(order)
