"""Working through a sweep's trials: how many at once, and when to stop."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable

import anyio

from tot.base.errors import ModelError
from tot.bench.job import Job
from tot.bench.spend import CAP_REACHED, Purse
from tot.bench.trials import Trial

_ERRORS_IN_A_ROW = 20
_MARGIN = 2  # for grading, and for trials dearer than any so far


class Runner:
    """Starts trials in order, and hands each to `record` as it ends.

    Args:
        execute: Runs one trial.
        record: Keeps a finished one.
        purse: What the models pay from.
        at_once: The most trials under way.
        methods: How many methods share the purse.
    """

    def __init__(
        self,
        execute: Callable[[Job], Awaitable[Trial]],
        record: Callable[[Trial], None],
        purse: Purse,
        *,
        at_once: int,
        methods: int,
    ) -> None:
        self._execute = execute
        self._record = record
        self._purse = purse
        self._at_once = at_once
        self._first_guess = purse.left / methods / _MARGIN
        self._dearest: dict[str, float] = {}
        self._running: Counter[str] = Counter()
        self._errors_in_a_row = 0
        self._error: Exception | None = None
        self._ended = anyio.Event()

    async def run(self, jobs: Iterable[Job]) -> None:
        """Run all jobs. After a fatal error start no more, finish the rest, and raise it."""
        async with anyio.create_task_group() as group:
            for job in jobs:
                while not self._has_room(job.arm.label):
                    await self._ended.wait()
                if self._error is not None or self._purse.reached:
                    break
                self._running[job.arm.label] += 1
                group.start_soon(self._attend, job)
        if self._error is not None:
            raise self._error

    def _has_room(self, method: str) -> bool:
        """Near the cap, start only what can finish: half of a trial is money for nothing."""
        if not (count := self._running.total()):
            return True
        wanted = (self._running + Counter([method])).items()
        expected = sum(self._dearest.get(name, self._first_guess) * n for name, n in wanted)
        usable = self._purse.left - self._purse.largest_hold
        return count < self._at_once and _MARGIN * expected <= usable

    async def _attend(self, job: Job) -> None:
        try:
            trial = await self._execute(job)
            self._record(trial)
            self._learn(trial)
        except Exception as error:
            if str(error) != CAP_REACHED:
                self._error = self._error or error
        finally:
            self._running[job.arm.label] -= 1
            self._ended.set()
            self._ended = anyio.Event()

    def _learn(self, trial: Trial) -> None:
        if trial.error is None:
            self._errors_in_a_row = 0
            known = self._dearest.get(trial.method, 0.0)
            self._dearest[trial.method] = max(known, trial.usage.cost or 0.0)
            return
        self._errors_in_a_row += 1
        if self._errors_in_a_row >= _ERRORS_IN_A_ROW:
            raise ModelError(f"{_ERRORS_IN_A_ROW} trials in a row failed. The last: {trial.error}")
