"""The ways to run a search: `solve`, `solve_sync` and `stream`."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, Generic, TypedDict, Unpack

import anyio
from anyio.from_thread import start_blocking_portal
from anyio.lowlevel import current_token
from anyio.streams.memory import MemoryObjectReceiveStream

from tot.base.checks import check, require_known
from tot.base.errors import InputError, ModelError
from tot.base.pacing import pace
from tot.core.budget import Budget
from tot.core.calls import Purpose
from tot.core.tree import Node
from tot.engine.job import running_job
from tot.engine.ledger import Ledger
from tot.engine.outcome import conclude, conclude_now
from tot.engine.search import Halt, Search, Strategy
from tot.engine.state import RunState
from tot.engine.task import Output, Task
from tot.engine.tracing import search_span
from tot.events import Event
from tot.methods import Method, build, one_method
from tot.models.base import Model
from tot.models.gateway import Gateway, default_gateway
from tot.models.shared import ModelLike
from tot.result import Result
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

    Raises:
        InputError: A setting cannot be used. Nothing has been sent.
        ModelError: The model failed. Its `result` holds what was found until then.
    """
    async with AsyncExitStack() as exits:
        runner = await prepare(
            task,
            exits,
            None,
            strategy=strategy,
            b=b,
            widen=widen,
            model=model,
            evaluator_model=evaluator_model,
            budget=budget,
            seed=seed,
            gateway=gateway,
        )
        await runner.execute()
    return runner.result


def solve_sync(task: Task[Any, Output] | str, **options: Unpack[SolveOptions]) -> Result[Output]:
    """Run `solve` from a script, or from a notebook whose own event loop is running."""
    search = partial(solve, task, **options)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        is_in_loop = False
    else:
        is_in_loop = True
    if not is_in_loop:
        return anyio.run(search)
    job = running_job.get()
    while job is not None:
        if job.batch.ledger.limits_spending and job.batch.ledger.loop == current_token():
            raise InputError(
                "solve_sync would block the search whose budget it needs. In an async function, "
                "write `await solve(...)`."
            )
        job = job.enclosing
    return _in_another_thread(search)


def _in_another_thread(search: Callable[[], Awaitable[Result]]) -> Result:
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


class Run(Generic[Output]):
    """A search under way. `stream` makes one; iterate over it for its events.

    Attributes:
        task: The task, in the form that suits the model.
        budget: The limits that apply.
    """

    def __init__(self, runner: Runner, events: MemoryObjectReceiveStream[Event]) -> None:
        self.task = runner.state.task
        self.budget = runner.state.ledger.budget
        self._runner = runner
        self._events = events

    @property
    def nodes(self) -> Sequence[Node[Any]]:
        """The tree so far, by id."""
        return self._runner.state.graph.nodes

    @property
    def result(self) -> Result[Output]:
        """The result; until the search has finished, the best so far."""
        return self._runner.result

    def __aiter__(self) -> Run:
        return self

    async def __anext__(self) -> Event:
        with suppress(anyio.EndOfStream):
            # A reader that yielded to the loop for each event would fall ever further behind.
            with suppress(anyio.WouldBlock):
                return self._events.receive_nowait()
            return await self._events.receive()
        raise self._runner.error or StopAsyncIteration


class Runner:
    """Runs a strategy on a run's state, and makes the Result."""

    def __init__(self, state: RunState[Any]) -> None:
        self.state = state
        self.error: Exception | None = None
        self._result: Result | None = None

    @property
    def result(self) -> Result:
        """The result; until the search has finished, the best so far."""
        return self._result or Result(**vars(conclude_now(self.state)))

    async def execute(self) -> None:
        """Search, and conclude."""
        with search_span(lambda: self.result), self.state.ledger.gateway.inherited():
            await self._search_and_conclude()

    async def _search_and_conclude(self) -> None:
        ledger = self.state.ledger
        try:
            await self._search()
            record = await conclude(self.state, interrupted=False)
            if record.answer is None:
                ledger.explain_no_answer()
            for note in record.notes:
                ledger.note(note)
            self._result = Result(**vars(record))
        except ModelError as error:
            ledger.note(f"The search ended on an error: {error}")
            self._result = Result(**vars(await conclude(self.state, interrupted=True)))
            error.result = self._result
            raise

    async def _search(self) -> None:
        state, search = self.state, Search(self.state)
        try:
            with suppress(Halt), state.time_limit:
                await state.task.run(search)
            state.out_of_budget |= state.time_limit.cancelled_caught
        finally:
            state.ended = time.monotonic()
            state.ledger.note_overspending()


async def prepare(
    task: Task[Any] | str,
    exits: AsyncExitStack,
    emit: Callable[[Event], None] | None,
    **options: Unpack[SolveOptions],
) -> Runner:
    """Check the settings and open the models, which stay open until `exits` closes."""
    require_known(options, SolveOptions.__optional_keys__, "a search")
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
