"""Working through a sweep's trials: how many at once, and when to stop."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable

import anyio

from tot.base.errors import ModelError
from tot.bench.pending import PendingTrial
from tot.bench.trials import Trial
from tot.engine.cap import CapReached, SpendCap

_ERRORS_IN_A_ROW = 20
_MARGIN = 2  # for grading, and for trials costlier than any so far


class Runner:
    """Starts trials in order, and hands each to `record` as it ends.

    Args:
        execute: Runs one trial.
        record: Keeps a finished one.
        cap: The cap on spending.
        at_once: The most trials under way.
        methods: How many methods share the cap.
    """

    def __init__(
        self,
        execute: Callable[[PendingTrial], Awaitable[Trial]],
        record: Callable[[Trial], None],
        cap: SpendCap,
        *,
        at_once: int,
        methods: int,
    ) -> None:
        self._execute = execute
        self._record = record
        self._cap = cap
        self._at_once = at_once
        self._first_guess = cap.left.nanodollars / 1e9 / methods / _MARGIN
        self._highest_cost: dict[str, float] = {}
        self._running: Counter[str] = Counter()
        self._errors_in_a_row = 0
        self._error: Exception | None = None
        self._ended = anyio.Event()

    async def run(self, trials: Iterable[PendingTrial]) -> None:
        """Run all trials. After a fatal error start no more, finish the rest, and raise it."""
        async with anyio.create_task_group() as group:
            for pending in trials:
                while not self._has_room(pending.arm.label):
                    await self._ended.wait()
                if self._error is not None or self._cap.reached:
                    break
                self._running[pending.arm.label] += 1
                group.start_soon(self._run_one, pending)
        if self._error is not None:
            raise self._error

    def _has_room(self, method: str) -> bool:
        """Near the cap, start only what can finish: a trial cut short is paid for in vain."""
        if not (count := self._running.total()):
            return True
        wanted = (self._running + Counter([method])).items()
        expected = sum(self._highest_cost.get(name, self._first_guess) * n for name, n in wanted)
        usable = self._cap.left.nanodollars / 1e9 - self._cap.largest_call
        return count < self._at_once and _MARGIN * expected <= usable

    async def _run_one(self, pending: PendingTrial) -> None:
        try:
            trial = await self._execute(pending)
            self._record(trial)
            self._learn(trial)
        except Exception as error:
            if not isinstance(error, CapReached):
                self._error = self._error or error
        finally:
            self._running[pending.arm.label] -= 1
            self._ended.set()
            self._ended = anyio.Event()

    def _learn(self, trial: Trial) -> None:
        if trial.error is None:
            self._errors_in_a_row = 0
            known = self._highest_cost.get(trial.method, 0.0)
            self._highest_cost[trial.method] = max(known, trial.usage.cost or 0.0)
            return
        self._errors_in_a_row += 1
        if self._errors_in_a_row >= _ERRORS_IN_A_ROW:
            raise ModelError(f"{_ERRORS_IN_A_ROW} trials in a row failed. The last: {trial.error}")
