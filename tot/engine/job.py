"""One run of a generator or an evaluator, and its share of the budget."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import anyio

from tot.base.errors import ModelError
from tot.core.calls import Call, Request
from tot.engine.ledger import NOTHING, Amount, Ledger
from tot.models.client import Client

if TYPE_CHECKING:
    from tot.engine.batch import Batch

# A job may be stuck behind a waiting one, on a lock of the user's own. After so many seconds in
# which nothing happened and nothing waited for a model, we stop waiting for it.
PATIENCE = 3.0

Work: TypeAlias = Callable[["Job"], Awaitable[Any]]

running_job = ContextVar["Job | None"]("running job", default=None)
"""The job whose code is running. No argument of ours reaches a search that this code starts."""


@dataclass(slots=True, eq=False)
class Reservation:
    """Budget set aside for the worst case of one call.

    Attributes:
        request: What to send. Its token limit is lowered if only that fits the budget.
        optional: The job can finish without this call, once another has been answered.
        nested: A search inside the job makes the call, and has its own limit on calls.
        granted: Whether the call may be made.
    """

    client: Client
    request: Request
    optional: bool
    nested: bool
    amount: Amount = NOTHING
    granted: bool = False
    decided: anyio.Event | None = None

    def estimate(self, ledger: Ledger) -> None:
        """Set `amount` to the request's worst case."""
        amount = ledger.worst_case(self.client, self.request)
        self.amount = amount._replace(calls=0) if self.nested else amount


@dataclass(slots=True, eq=False)
class Job:
    """One run of a generator or an evaluator.

    Attributes:
        order: Its place in the batch.
        enclosing: The job of another search whose code started this one.
    """

    batch: Batch
    order: tuple[int, ...]
    work: Work
    enclosing: Job | None
    allowance: Amount = NOTHING
    waiting: deque[Reservation] | None = None
    in_flight: int = 0
    idle: bool = False
    done: bool = False
    value: Any = None
    error: ModelError | None = None
    calls: list[Call] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    illegal_steps: dict[str, str] = field(default_factory=dict)

    async def reserve(
        self, client: Client, request: Request, *, optional: bool, nested: bool = False
    ) -> Reservation:
        """Wait until the budget has room for a call. If that is granted, pair it with `release`."""
        reservation = Reservation(client, request, optional, nested)
        reservation.estimate(self.batch.ledger)
        if not self.waiting and self._can_afford(reservation):
            self.grant(reservation)
            return reservation
        reservation.decided = anyio.Event()
        self.waiting = self.waiting or deque()
        self.waiting.append(reservation)
        self.batch.update(self)
        try:
            await self.batch.wait_for(reservation.decided)
        except BaseException:
            if reservation.granted:
                self.release(reservation, used=NOTHING)
            elif not reservation.decided.is_set():
                self.waiting.remove(reservation)
                self.batch.update(self)
            raise
        return reservation

    def grant(self, reservation: Reservation) -> None:
        """Let a call go ahead, at the cost of the allowance."""
        self.allowance = self.allowance.minus(reservation.amount)
        self.in_flight += 1
        self.batch.in_flight += 1
        reservation.granted = True
        if reservation.decided is not None:
            reservation.decided.set()

    def release(self, reservation: Reservation, *, used: Amount) -> None:
        """End a call, and take back what it did not use."""
        self.in_flight -= 1
        self.batch.in_flight -= 1
        self.fund(reservation.amount.minus(used))

    def fund(self, amount: Amount) -> None:
        """Add to the allowance, and let through the waiting calls that now fit."""
        self.allowance = self.allowance.plus(amount)
        while self.waiting and self._can_afford(self.waiting[0]):
            self.grant(self.waiting.popleft())
        self.batch.update(self)

    def skip_optional_calls(self) -> bool:
        """Let a job that has paid for replies finish with those. Tell whether it could."""
        if not self.waiting or not all(each.optional for each in self.waiting):
            return False
        if not any(call.completions for call in self.calls):
            return False
        self.refuse_waiting_calls()
        return True

    def refuse_waiting_calls(self) -> None:
        """Wake the calls that wait for the budget, without granting them."""
        while self.waiting:
            if decided := self.waiting.popleft().decided:
                decided.set()

    async def before_sending(self) -> None:
        """Hold the first real request until the jobs before this one have run.

        They may finish the search from the cache, and then this request need not be paid for.
        It may be one that was cancelled last time: the rerun of a finished search sends nothing.
        """
        ledger = self.batch.ledger
        if not ledger.has_sent and self.batch.is_busy_before(self):
            with anyio.move_on_after(PATIENCE):
                while not ledger.has_sent and self.batch.is_busy_before(self):
                    await self.batch.changed()
        await anyio.lowlevel.checkpoint_if_cancelled()
        if not ledger.has_sent:
            ledger.has_sent = True
            self.batch.update(self)

    def _can_afford(self, reservation: Reservation) -> bool:
        covered = self.allowance.covers(reservation.amount)
        return covered and self.batch.ledger.knows_price(reservation.client)
