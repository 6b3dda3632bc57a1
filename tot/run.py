"""The ways to run a search: `solve`, `solve_sync` and `stream`."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any, TypedDict, Unpack

import anyio
from anyio.from_thread import start_blocking_portal
from anyio.lowlevel import current_token

from tot.base.checks import check, require_known
from tot.base.errors import InputError
from tot.base.pacing import pace
from tot.core.budget import Budget
from tot.core.calls import Purpose
from tot.engine.job import running_job
from tot.engine.ledger import Ledger
from tot.engine.search import Strategy
from tot.engine.state import RunState
from tot.engine.task import Output, Task
from tot.events import Event
from tot.methods import Method, build, one_method
from tot.models.base import Model
from tot.models.gateway import Gateway, default_gateway
from tot.models.shared import ModelLike
from tot.result import Result
from tot.runner import Run, Runner
from tot.vote.question import answer_task


class SolveOptions(TypedDict, total=False):
    """The keywords of `solve`, which `solve_sync` and `stream` take too."""

    strategy: Method | Strategy | str | None
    b: int | None
    widen: bool | None
    model: ModelLike | str | None
    evaluator_model: ModelLike | str | None
    budget: Budget | None
    seed: int
    gateway: Gateway | None
    progress: bool


async def solve(
    task: Task[Any, Output] | str,
    *,
    strategy: Method | Strategy | str | None = None,
    b: int | None = None,
    widen: bool | None = None,
    model: ModelLike | str | None = None,
    evaluator_model: ModelLike | str | None = None,
    budget: Budget | None = None,
    seed: int = 0,
    gateway: Gateway | None = None,
    progress: bool = False,
) -> Result[Output]:
    """Search for the answer to one problem.

    Args:
        task: A Task, or a plain question. A question is put to a vote, as by `answer_task`,
            unless a strategy, `b` or `widen` asks for a tree, as by `question_task`.
        strategy: `"bfs"`, `"beam"`, `"dfs"`, `"best_first"`, `"mcts"` or a strategy object; or any
            method with its settings, as a sweep takes it: `"cot model=NAME"`, `"default k=16"`.
            By default, the one that the task prefers.
        b: The strategy's breadth.
        widen: Whether to go back to dropped nodes, and draw again, when the frontier dies.
        model: A Model, a pydantic-ai or LangChain model, or a name; see `find_model`.
        evaluator_model: Another model for evaluating.
        budget: Limits that replace the task's own of the same kind. The others stay.
        seed: Another seed gives other samples. The same seed and cache repeat a run for free.
        gateway: The model settings and the cap of the command, sweep or server that runs this.
        progress: Show the search as it runs: as a live tree in a terminal or a notebook, and as a
            line now and then in a file.

    Raises:
        InputError: A setting cannot be used. Nothing has been sent.
        ModelError: The model failed. Its `result` holds what was found until then.
    """
    options = SolveOptions(
        strategy=strategy,
        b=b,
        widen=widen,
        model=model,
        evaluator_model=evaluator_model,
        budget=budget,
        seed=seed,
        gateway=gateway,
    )
    if progress:
        from tot.view import watch  # which imports rich

        async with stream(task, **options) as run:
            return await watch(run)
    async with AsyncExitStack() as exits:
        runner = await prepare(task, exits, None, **options)
        await runner.execute()
    return runner.result


def solve_sync(task: Task[Any, Output] | str, **options: Unpack[SolveOptions]) -> Result[Output]:
    """Run `solve` from a script, or from a notebook whose own event loop is running."""
    search = partial(solve, task, **options)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _in_another_thread(search)
    return anyio.run(search)


def _in_another_thread(search: Callable[[], Awaitable[Result]]) -> Result:
    job = running_job.get()
    while job is not None:
        if job.batch.ledger.limits_spending and job.batch.ledger.loop == current_token():
            raise InputError(
                "solve_sync would block the search whose budget it needs. In an async function, "
                "write `await solve(...)`."
            )
        job = job.enclosing
    # Leaving the portal on an interrupt cancels the search, so that it stops spending.
    with start_blocking_portal() as portal:
        return portal.call(search)


@asynccontextmanager
async def stream(
    task: Task[Any, Output] | str, **options: Unpack[SolveOptions]
) -> AsyncIterator[Run[Output]]:
    """Run `solve` in the background, and iterate over its events. Leaving the block stops it."""
    sender, receiver = anyio.create_memory_object_stream[Event](math.inf)
    error: BaseException | None = None

    async def execute() -> None:
        with sender:
            try:
                await runner.execute()
            except Exception as failure:
                runner.error = failure

    async with AsyncExitStack() as exits:
        exits.enter_context(receiver)
        exits.enter_context(sender)
        runner = await prepare(task, exits, sender.send_nowait, **options)
        async with anyio.create_task_group() as group:
            group.start_soon(execute)
            try:
                yield Run(runner, receiver)
            except (Exception, GeneratorExit, KeyboardInterrupt, SystemExit) as raised:
                error = raised  # raised outside the group, which would wrap it
            finally:
                group.cancel_scope.cancel()
    if error is not None:
        raise error


async def prepare(
    task: Task[Any] | str,
    exits: AsyncExitStack,
    emit: Callable[[Event], None] | None,
    **options: Unpack[SolveOptions],
) -> Runner:
    """Check the settings and open the models, which stay open until `exits` closes."""
    require_known(options, SolveOptions.__optional_keys__, "a search")
    if options.get("progress"):
        raise InputError("to show a stream, pass its run to tot.view.watch")
    budget = check("budget", options.get("budget"), Budget | None)
    seed = check("seed", options.get("seed", 0), int)
    if isinstance(task, str):
        task = answer_task(task)
    if not isinstance(task, Task):
        raise TypeError(f"expected a Task or a question, not {task!r:.60}")
    method = one_method(options.get("strategy"), b=options.get("b"), widen=options.get("widen"))
    await pace()
    gateway = options.get("gateway") or default_gateway()
    given = options.get("model")
    named = gateway.open(
        method.settings.get("model", given), offline=isinstance(given, Model) and given.offline
    )
    model = judge = await exits.enter_async_context(named)
    if other := options.get("evaluator_model"):
        judge = await exits.enter_async_context(gateway.open(other, offline=model.offline))
    task, budget = build(task, method, model, budget)
    ledger = Ledger(budget, exits, emit or _ignore, gateway)
    if ledger.budget.dollars is not None:  # refuse a missing price before anything is spent
        await ledger.client(model)
        await ledger.client(judge)
    for note in task.notes:
        ledger.note(note)
    models: dict[Purpose, Model] = {"generate": model, "evaluate": judge}
    return Runner(RunState(task, models, seed, ledger, emit))


def _ignore(event: Event) -> None:
    pass
