"""Concurrent jobs whose outcome does not depend on which reply comes first.

Jobs racing for the last of a budget would make the tree depend on timing. So each job gets a
share of what is left, and spends it freely. One that runs out waits until every job has finished
or is waiting too; then what remains is shared out again, in the jobs' order.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import anyio
from anyio.abc import TaskGroup

from tot.base.concurrency import costs_one_branch
from tot.base.errors import ModelError
from tot.base.pacing import pace
from tot.engine.job import PATIENCE, Job, Work, running_job
from tot.engine.ledger import NOTHING, Amount, Ledger
from tot.models.client import Client

# The seconds that jobs get to read the replies they have, when the deadline ends their other calls.
_GRACE = 1.0


class Batch:
    """Jobs that run at once under one budget.

    Attributes:
        in_flight: How many calls and tools are under way.
        out_of_budget: The batch was cut short by a limit.
        error: The exception that cut it short.
        ended: Whatever was still running has been cancelled.
    """

    def __init__(self, ledger: Ledger, deadline: float, judge: Client) -> None:
        self.ledger = ledger
        self.jobs: list[Job] = []
        self.in_flight = 0
        self.out_of_budget = False
        self.error: Exception | None = None
        self.ended = False
        self._deadline = deadline
        self._enclosing = running_job.get()
        self._scope = anyio.CancelScope(deadline=deadline)
        self._group: TaskGroup
        self._on_done: Callable[[Job], None]
        self._judge = judge
        self._queue: deque[Job] = deque()
        self._active = 0
        self._blocked: set[Job] = set()
        self._updates = 0
        self._changed: anyio.Event | None = None
        self._sharing = False

    async def run(
        self, works: Sequence[Work], on_done: Callable[[Job], None], *, queued: bool = False
    ) -> None:
        """Run a job for each of `works`.

        `on_done` sees each as it ends and, if there are several, may `start` more.
        """
        self._on_done = on_done
        self.ledger.learn_prices()
        share = self.ledger.left.share(len(works))
        with self._scope:
            if len(works) == 1:  # as in most steps of a depth-first search; it needs no task
                (job := self._add((0, 0), works[0])).allowance = share
                await anyio.lowlevel.checkpoint()
                await self._run_job(job)
            else:
                async with anyio.create_task_group() as self._group:
                    for position, work in enumerate(works):
                        self.start((0, position), work, queued=queued).allowance = share
        if self._scope.cancelled_caught and not self.ended:
            self.out_of_budget = True

    def start(self, order: tuple[int, ...], work: Work, *, queued: bool = False) -> Job:
        """Add a job, with no allowance yet. A `queued` one waits for room at the judge."""
        job = self._add(order, work)
        if not queued:
            self._group.start_soon(self._run_job, job)
            return job
        self._queue.append(job)
        if len(self._queue) == 1:
            self._group.start_soon(self._start_queued)
        return job

    def _add(self, order: tuple[int, ...], work: Work) -> Job:
        self.jobs.append(job := Job(self, order, work, self._enclosing))
        self._active += 1
        return job

    async def _start_queued(self) -> None:
        """Start jobs no faster than their calls go out.

        A level has many times more states to judge than to expand. Started at once, they would
        put every other search behind them, and each would hold a task while it waits.
        """
        while self._queue:
            await pace()
            await self._judge.wait_if_opening()
            if self.in_flight:
                await self._judge.wait_for_room()
            self._updates += 1
            self._group.start_soon(self._run_job, self._queue.popleft())
            if self._queue:
                await anyio.lowlevel.checkpoint()  # for that job to make its call

    @contextmanager
    def time_limit(self, optional: bool) -> Iterator[None]:
        """End a call at the deadline. If it is `optional`, its job may finish without it."""
        if self._deadline == math.inf:
            yield
            return
        if optional:
            self._scope.deadline = self._deadline + _GRACE
        with anyio.CancelScope(deadline=self._deadline) as scope:
            try:
                yield
            finally:
                if self.in_flight == 1 and anyio.current_time() < self._deadline:
                    self._scope.deadline = self._deadline
        if scope.cancelled_caught:
            self.out_of_budget = True
            if not optional:
                self.end()

    def end(self) -> None:
        """Cancel whatever is still running."""
        self.ended = True
        self._scope.cancel()
        for job in self._blocked:  # a search in another thread waits outside the scope
            job.refuse_waiting_calls()

    def end_on_budget(self) -> None:
        """Cancel whatever is still running, because the budget is spent."""
        self.out_of_budget = True
        self.end()

    def close(self) -> None:
        """Enter every call in the ledger, used or not."""
        self.ended = True
        for job in sorted(self.jobs, key=lambda job: job.order):
            for call in job.calls:
                self.ledger.calls.append(call)
                self.ledger.usage += call.usage
                for note in call.notes:
                    self.ledger.note(note)

    async def _run_job(self, job: Job) -> None:
        if self.ended:
            return
        token = running_job.set(job)
        try:
            try:
                job.value = await job.work(job)
            except ModelError as error:
                if not costs_one_branch(error):
                    raise
                job.error = error
            finally:
                running_job.reset(token)
            job.done = True
            self._on_done(job)
        except Exception as error:
            self.error = self.error or error
            self.end()
        self.update(job)

    def update(self, job: Job) -> None:
        """Take note of a change in `job`, and share the budget out again if all jobs are idle."""
        blocked = bool(job.waiting) and not job.in_flight
        idle = job.done or blocked
        self._active += job.idle - idle
        self._updates += 1
        job.idle = idle
        (self._blocked.add if blocked else self._blocked.discard)(job)
        if self._changed is not None:
            self._changed.set()
            self._changed = None
        if not self._active:
            self._share_again()

    async def wait_for(self, decided: anyio.Event) -> None:
        """Wait for the decision on a reservation, and force one if the batch is stuck."""
        while not (decided.is_set() or self.ended):
            updates = self._updates
            with anyio.move_on_after(PATIENCE):
                await decided.wait()
            if updates == self._updates and not self._queue:
                self._share_again()
        if self.ended:
            await anyio.lowlevel.checkpoint_if_cancelled()

    def _share_again(self) -> None:
        """With no call in flight, share all that is left among the first jobs that it can serve."""
        if not self._blocked or self.in_flight or self._sharing or self.ended:
            return
        self._sharing = True
        blocked = sorted(self._blocked, key=lambda job: job.order)
        if self.ledger.learn_prices():
            for reservation in (each for job in blocked for each in job.waiting or ()):
                reservation.estimate(self.ledger)
        for job in self.jobs:
            job.allowance = NOTHING
        if not self._fund_in_order(blocked) and not self._grant_one(blocked[0]):
            self._give_up(blocked)
        self._sharing = False

    def _fund_in_order(self, blocked: Sequence[Job]) -> bool:
        pool = self.ledger.left
        grants: list[tuple[Job, Amount]] = []
        for job in blocked:
            assert job.waiting
            first = job.waiting[0]
            if not (pool.covers(first.amount) and self.ledger.knows_price(first.client)):
                break
            pool = pool.minus(first.amount)
            grants.append((job, first.amount))
        for job, need in grants:
            job.fund(need.plus(pool.share(len(grants))))
        return bool(grants)

    def _grant_one(self, job: Job) -> bool:
        """Send one call alone, to learn its real price or shortened to fit what is left."""
        assert job.waiting
        first = job.waiting[0]
        if not first.nested:  # a shortened reply would falsify what its search measures
            first.request = self.ledger.shorten_to_fit(first.client, first.request) or first.request
            first.estimate(self.ledger)
        if not self.ledger.left.covers(first.amount):
            return False
        job.allowance = first.amount
        job.grant(job.waiting.popleft())
        self.update(job)
        return True

    def _give_up(self, blocked: Sequence[Job]) -> None:
        assert blocked[0].waiting
        if not self.out_of_budget:
            self.ledger.note_shortfall(blocked[0].waiting[0].amount)
        self.out_of_budget = True
        finishing = [job for job in blocked if job.skip_optional_calls()]
        for job in finishing:
            self.update(job)
        if not finishing:
            self.end()

    def is_busy_before(self, job: Job) -> bool:
        """Tell whether a job ahead of `job` is still working."""
        return any(other.order < job.order and not other.idle for other in self.jobs)

    async def changed(self) -> None:
        """Wait until some job changes."""
        self._changed = self._changed or anyio.Event()
        await self._changed.wait()
