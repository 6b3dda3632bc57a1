"""Concurrent jobs whose outcome does not depend on which reply comes first.

Jobs racing for the last of a budget would make the tree depend on timing. So each job gets a
share of what is left, and spends it freely. One that runs out waits until the whole batch has
come to rest; then what remains is dealt out again, in the jobs' order.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import anyio
from anyio.abc import TaskGroup

from tot.concurrency import costs_one_branch
from tot.engine.ledger import Amount, Ledger
from tot.errors import ModelError
from tot.models.base import Model
from tot.models.calls import Call
from tot.pacing import pace

# A job may be stuck behind a waiting one, on a lock of the user's own. After so many seconds
# with no call in flight, we stop waiting for it.
_PATIENCE = 3.0

Work: TypeAlias = Callable[["Job"], Awaitable[Any]]


@dataclass(slots=True, eq=False)
class _Claim:
    amount: Amount
    granted: anyio.Event = field(default_factory=anyio.Event)


class Job:
    """One run of a generator or an evaluator. `order` is its place in the batch."""

    __slots__ = (
        "allowance",
        "batch",
        "calls",
        "claims",
        "done",
        "error",
        "in_flight",
        "notes",
        "order",
        "resting",
        "value",
        "work",
    )

    def __init__(self, batch: Batch, order: tuple[int, ...], work: Work) -> None:
        self.batch = batch
        self.order = order
        self.work = work
        self.allowance = Amount()
        self.claims: deque[_Claim] | None = None
        self.in_flight = 0
        self.resting = False
        self.done = False
        self.value: Any = None
        self.error: ModelError | None = None
        self.calls: list[Call] = []
        self.notes: list[str] = []

    async def reserve(self, amount: Amount) -> None:
        """Wait until the budget has room for a call's worst case. Pair it with `release`."""
        if not self.claims and self.allowance.covers(amount):
            self._take(amount)
            return
        claim = _Claim(amount)
        if self.claims is None:
            self.claims = deque()
        self.claims.append(claim)
        self.batch.update(self)
        try:
            while not claim.granted.is_set():
                with anyio.move_on_after(_PATIENCE):
                    await claim.granted.wait()
                if not claim.granted.is_set():
                    self.batch.deal_if_stuck()
        except BaseException:
            if claim.granted.is_set():
                self.release(amount, used=Amount())
            else:
                self.claims.remove(claim)
                self.batch.update(self)
            raise

    def release(self, reserved: Amount, *, used: Amount) -> None:
        """End a call, and take back what it did not use."""
        self.in_flight -= 1
        self.batch.in_flight -= 1
        self.fund(reserved.minus(used))

    def fund(self, amount: Amount) -> None:
        """Add to the allowance, and let through the waiting calls that now fit."""
        self.allowance = self.allowance.plus(amount)
        while self.claims and self.allowance.covers(self.claims[0].amount):
            claim = self.claims.popleft()
            self._take(claim.amount)
            claim.granted.set()
        self.batch.update(self)

    async def before_sending(self) -> None:
        """Hold the first real request until the jobs before this one have run.

        They may finish the search from the cache, and then this request need not be paid for.
        It may be one that was cancelled last time: the rerun of a finished search sends nothing.
        """
        ledger = self.batch.ledger
        with anyio.move_on_after(_PATIENCE):
            while not ledger.has_sent and self.batch.is_busy_before(self):
                await self.batch.changed()
        await anyio.lowlevel.checkpoint_if_cancelled()
        if not ledger.has_sent:
            ledger.has_sent = True
            self.batch.update(self)

    def _take(self, amount: Amount) -> None:
        self.allowance = self.allowance.minus(amount)
        self.in_flight += 1
        self.batch.in_flight += 1


class Batch:
    """Jobs that run at once under one budget.

    Attributes:
        out_of_budget: The batch was cut short by a limit.
        error: The exception that cut it short.
    """

    def __init__(self, ledger: Ledger, deadline: float, judge: Model) -> None:
        self.ledger = ledger
        self.jobs: list[Job] = []
        self.in_flight = 0
        self.out_of_budget = False
        self.error: Exception | None = None
        self._scope = anyio.CancelScope(deadline=deadline)
        self._group: TaskGroup
        self._on_done: Callable[[Job], None]
        self._judge = judge
        self._queue: deque[Job] = deque()
        self._active = 0
        self._blocked: set[Job] = set()
        self._changed: anyio.Event | None = None
        self._dealing = False
        self._ended = False

    async def run(
        self, works: Sequence[Work], on_done: Callable[[Job], None], *, queued: bool = False
    ) -> None:
        """Run a job for each of `works`. `on_done` sees each as it ends, and may `start` more."""
        self._on_done = on_done
        share = self.ledger.left.share(len(works))
        with self._scope:
            async with anyio.create_task_group() as self._group:
                for position, work in enumerate(works):
                    self.start((0, position), work, queued=queued).allowance = share
        if self._scope.cancelled_caught and not self._ended:
            self.out_of_budget = True

    def start(self, order: tuple[int, ...], work: Work, *, queued: bool = False) -> Job:
        """Add a job, with no allowance yet. A `queued` one waits for room at the judge."""
        job = Job(self, order, work)
        self.jobs.append(job)
        self._active += 1
        if not queued:
            self._group.start_soon(self._run_job, job)
            return job
        self._queue.append(job)
        if len(self._queue) == 1:
            self._group.start_soon(self._start_queued)
        return job

    async def _start_queued(self) -> None:
        """Start jobs no faster than their calls go out.

        A level has many times more states to judge than to expand. Started at once, they would
        put every other search behind them, and each would hold a task while it waits.
        """
        while self._queue:
            await pace()
            await self._judge._client.wait_if_opening()
            if self.in_flight:
                await self._judge._slots.wait_for_room()
            self._group.start_soon(self._run_job, self._queue.popleft())
            if self._queue:
                await anyio.lowlevel.checkpoint()  # for that job to make its call

    def end(self) -> None:
        """Cancel whatever is still running."""
        self._ended = True
        self._scope.cancel()

    @property
    def ended(self) -> bool:
        """Whether the batch has been cut short."""
        return self._ended

    async def _run_job(self, job: Job) -> None:
        if self._ended:
            return
        try:
            try:
                job.value = await job.work(job)
            except ModelError as error:
                if not costs_one_branch(error):
                    raise
                job.error = error
            job.done = True
            self._on_done(job)
        except Exception as error:
            self.error = self.error or error
            self.end()
        self.update(job)

    def update(self, job: Job) -> None:
        """Take note of a change in `job`, and deal the budget again if all have come to rest."""
        blocked = bool(job.claims) and not job.in_flight
        resting = job.done or blocked
        self._active += job.resting - resting
        job.resting = resting
        (self._blocked.add if blocked else self._blocked.discard)(job)
        if self._changed is not None:
            self._changed.set()
            self._changed = None
        if not self._active:
            self.deal_if_stuck()

    def deal_if_stuck(self) -> None:
        """With no call in flight, share all that is left among the first jobs that it can serve."""
        if not self._blocked or self.in_flight or self._dealing or self._ended:
            return
        pool = self.ledger.left
        grants: list[tuple[Job, Amount]] = []
        for job in sorted(self._blocked, key=lambda job: job.order):
            assert job.claims
            need = job.claims[0].amount
            if not pool.covers(need):
                break
            pool = pool.minus(need)
            grants.append((job, need))
        if not grants:
            self._give_up(need)
            return
        for job in self.jobs:
            job.allowance = Amount()
        self._dealing = True
        for job, need in grants:
            job.fund(need.plus(pool.share(len(grants))))
        self._dealing = False

    def _give_up(self, need: Amount) -> None:
        if self.ledger.left.calls >= need.calls:
            cost = f" or ${need.nanodollars / 1e9:.4g}" if need.nanodollars else ""
            self.ledger.note(
                f"The next call could take {need.tokens:,} tokens{cost}, which the budget no "
                "longer covers. A lower max_tokens lowers that worst case."
            )
        self.out_of_budget = True
        self.end()

    def is_busy_before(self, job: Job) -> bool:
        """Tell whether a job ahead of `job` is still working."""
        return any(other.order < job.order and not other.resting for other in self.jobs)

    async def changed(self) -> None:
        """Wait until some job changes."""
        self._changed = self._changed or anyio.Event()
        await self._changed.wait()
