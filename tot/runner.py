"""A search under way: running its strategy, and following its events."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Generic

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream

from tot.base.errors import ModelError
from tot.core.tree import Node
from tot.engine.outcome import conclude, conclude_now
from tot.engine.search import Halt, Search
from tot.engine.state import RunState
from tot.engine.task import Output
from tot.engine.tracing import search_span
from tot.events import Event
from tot.result import Result


class Run(Generic[Output]):
    """A search under way. `stream` makes one; iterate over it for its events.

    Attributes:
        task: The task, in the variant that suits the method and the model.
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
