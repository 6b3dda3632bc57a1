"""The ways to run a search: `solve`, `solve_sync` and `stream`."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, TypedDict, Unpack

import anyio
from anyio.from_thread import start_blocking_portal
from anyio.streams.memory import MemoryObjectReceiveStream

from tot.budget import DEFAULT_BUDGET, Budget
from tot.engine.context import Setting
from tot.engine.graph import Graph
from tot.engine.ledger import Ledger
from tot.engine.outcome import conclude
from tot.engine.search import Halt, Search, Strategy
from tot.errors import ModelError
from tot.events import Event
from tot.models.base import Model
from tot.models.default import shared_model
from tot.pacing import pace
from tot.question import question_task
from tot.result import Result, StopReason
from tot.strategies import choose_strategy
from tot.task import Task
from tot.tree import Node


class SolveOptions(TypedDict, total=False):
    """The keywords of `solve`, which `solve_sync` and `stream` take too."""

    strategy: Strategy | str | None
    b: int | None
    widen: bool | None
    model: Model | str | None
    evaluator_model: Model | str | None
    budget: Budget | None
    seed: int


async def solve(
    task: Task[Any] | str,
    *,
    strategy: Strategy | str | None = None,
    b: int | None = None,
    widen: bool | None = None,
    model: Model | str | None = None,
    evaluator_model: Model | str | None = None,
    budget: Budget | None = None,
    seed: int = 0,
) -> Result:
    """Search for the answer to one problem.

    Args:
        task: A Task, or a plain question.
        strategy: `"bfs"`, `"beam"`, `"dfs"`, `"best_first"`, `"mcts"` or a strategy object.
            By default, the one that the task prefers.
        b: The strategy's breadth.
        widen: Whether to go back to dropped nodes, and draw again, when the frontier dies.
        model: A Model or a name; see `find_model` for the default.
        evaluator_model: Another model for evaluating.
        budget: Replaces the default limits.
        seed: Another seed draws other samples. The same seed and cache repeat a run for free.

    Raises:
        InputError: A setting cannot be used. Nothing has been sent.
        ModelError: The model failed. Its `result` holds what was found until then.
    """
    async with AsyncExitStack() as exits:
        run = await Run._prepare(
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
        )
        await run._execute()
    return run.result


def solve_sync(task: Task[Any] | str, **options: Unpack[SolveOptions]) -> Result:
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
    # Leaving the portal on an interrupt cancels the search, so that it stops spending.
    with start_blocking_portal() as portal:
        return portal.call(search)


@asynccontextmanager
async def stream(task: Task[Any] | str, **options: Unpack[SolveOptions]) -> AsyncIterator[Run]:
    """Run `solve` in the background, and iterate over its events. Leaving the block stops it."""
    sender, receiver = anyio.create_memory_object_stream[Event](math.inf)
    error: BaseException | None = None

    async def execute() -> None:
        with sender:
            try:
                await run._execute()
            except Exception as failure:
                run._error = failure

    async with AsyncExitStack() as exits:
        exits.enter_context(receiver)
        exits.enter_context(sender)
        run = await Run._prepare(task, exits, sender.send_nowait, **options)
        run._events = receiver
        async with anyio.create_task_group() as group:
            group.start_soon(execute)
            try:
                yield run
            except (Exception, GeneratorExit, KeyboardInterrupt, SystemExit) as raised:
                error = raised  # raised outside the group, which would wrap it
            finally:
                group.cancel_scope.cancel()
    if error is not None:
        raise error


class Run:
    """A search under way. `stream` makes one; iterate over it for its events.

    Attributes:
        task: The task, in the form that suits the model.
        budget: The limits that apply.
    """

    def __init__(self, search: Search[Any], strategy: Strategy) -> None:
        self.task = search.task
        self.budget = search._ledger.budget
        self._search = search
        self._strategy = strategy
        self._started = time.monotonic()
        self._ended: float | None = None
        self._result: Result | None = None
        self._events: MemoryObjectReceiveStream[Event]
        self._error: Exception | None = None

    @property
    def nodes(self) -> Sequence[Node[Any]]:
        """The tree so far, by id."""
        return self._search.nodes

    @property
    def result(self) -> Result:
        """The result; until the search has finished, the best so far."""
        return self._result or self._conclude(interrupted=True)

    def __aiter__(self) -> Run:
        return self

    async def __anext__(self) -> Event:
        with suppress(anyio.EndOfStream):
            # Taking one event for each turn of the loop, a reader would fall ever further behind.
            with suppress(anyio.WouldBlock):
                return self._events.receive_nowait()
            return await self._events.receive()
        raise self._error or StopAsyncIteration

    @classmethod
    async def _prepare(
        cls,
        task: Task[Any] | str,
        exits: AsyncExitStack,
        emit: Callable[[Event], None] | None,
        *,
        strategy: Strategy | str | None = None,
        b: int | None = None,
        widen: bool | None = None,
        model: Model | str | None = None,
        evaluator_model: Model | str | None = None,
        budget: Budget | None = None,
        seed: int = 0,
    ) -> Run:
        await pace()
        if isinstance(task, str):
            task = question_task(task)
        if not isinstance(task, Task):
            raise TypeError(f"expected a Task or a question, not {task!r:.60}")
        model = await exits.enter_async_context(shared_model(model))
        judge = await exits.enter_async_context(shared_model(evaluator_model or model))
        task = task.for_model(model)
        chosen = choose_strategy(strategy, task.strategy, b=b, widen=widen)
        ledger = Ledger(budget or task.budget or DEFAULT_BUDGET, exits, emit or _ignore)
        if ledger.budget.dollars is not None:  # refuse a missing price before anything is spent
            await ledger.client(model)
            await ledger.client(judge)
        for note in task.notes:
            ledger.note(note)
        setting = Setting(task, {"generate": model, "evaluate": judge}, seed)
        return cls(Search(setting, Graph(task.root, task.title, emit), ledger), chosen)

    async def _execute(self) -> None:
        try:
            try:
                with suppress(Halt):
                    await self._strategy.run(self._search)
            finally:
                self._ended = time.monotonic()
            result = self._conclude(interrupted=False)
            if result.answer is None:
                self._search._ledger.explain_no_answer()
            self._result = result
        except ModelError as error:
            error.result = self.result
            raise

    def _conclude(self, *, interrupted: bool) -> Result:
        search = self._search
        outcome = conclude(self.task, search.nodes, search._accepted)
        reason: StopReason = "solved" if outcome.solved else "exhausted"
        if interrupted or search._out_of_budget:
            reason = "interrupted" if interrupted else "budget"
        return Result(
            answer=outcome.answer,
            path=outcome.path,
            stop_reason=reason,
            verified=outcome.solved and bool(outcome.best.verified),
            candidates=outcome.candidates,
            best=outcome.best,
            nodes=list(search.nodes),
            calls=list(search._ledger.calls),
            events=search._graph.events.copy(),
            notes=list(search._ledger.notes),
            title=self.task.title,
            strategy=_describe(self._strategy),
            model=search._setting.models["generate"].name,
            seed=search._setting.seed,
            budget=self.budget,
            seconds=(self._ended or time.monotonic()) - self._started,
            draw=self.task.draw,
        )


def _describe(strategy: Strategy) -> str:
    has_own_repr = type(strategy).__repr__ is not object.__repr__
    return repr(strategy) if has_own_repr else type(strategy).__name__


def _ignore(event: Event) -> None:
    pass
