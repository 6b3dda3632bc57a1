"""A cap on what many searches really pay together, as in a sweep or a server."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field

import anyio

from tot.base.errors import InputError, ModelError
from tot.core.budget import Budget
from tot.core.calls import NOT_SENT, Reply, Request
from tot.core.usage import Usage
from tot.engine.ledger import NOTHING, Amount
from tot.models.client import Client
from tot.models.samples import split_reply, usage_of
from tot.models.sending.failures import LostReply
from tot.models.sending.retries import before_sending

CAP_REACHED = "The cap on total spending does not cover another call."

_POLL_SECONDS = 0.1  # nothing tells us when a call of another process has settled


class CapReached(ModelError):
    """A call does not fit under the cap."""


@dataclass(slots=True)
class Spending:
    """What counts against a cap.

    Attributes:
        billed: The calls that were answered.
        unsure: The worst case of the others: in flight, cancelled, lost or cut off by a kill.
        in_flight: The part of `unsure` that this cap still waits for.
        elsewhere: The part that other living processes wait for, if they share the account.
    """

    billed: Usage = field(default_factory=Usage)
    unsure: Amount = NOTHING
    in_flight: Amount = NOTHING
    elsewhere: Amount = NOTHING


class SpendCap:
    """Sends a call only if its worst case fits under the cap, whatever the calls in flight cost.

    Args:
        limit: The calls, tokens and dollars that may be spent.
        account: Lends out the `Spending` for one change, and then keeps it. By default, in memory.
            Caps in several processes can share an account that takes a lock.

    Attributes:
        spending: The account after this cap's last change to it.
        reached: A call has been refused.
        largest_call: The dollars of the highest worst case so far.
    """

    def __init__(
        self, limit: Budget, account: Callable[[], AbstractContextManager[Spending]] | None = None
    ) -> None:
        if limit != Budget(calls=limit.calls, tokens=limit.tokens, dollars=limit.dollars):
            raise InputError("a cap on total spending limits only calls, tokens and dollars")
        self.limit = limit
        self.reached = False
        self.largest_call = 0.0
        self._allowed = Amount.allowed_by(limit)
        self.spending = Spending()
        self._account = account or (lambda: nullcontext(self.spending))
        self._in_flight = NOTHING
        self._settled: anyio.Event | None = None
        with self._account() as self.spending:
            pass

    @property
    def left(self) -> Amount:
        """What is neither spent nor possibly spent, the calls in flight aside."""
        return self._allowed.minus(Amount.of(self.spending.billed)).minus(self._lost)

    @property
    def total(self) -> Usage:
        """What has been sent. A call that got no answer counts at its worst case."""
        calls, tokens, nanodollars = self._lost
        lost = Usage(calls=calls, prompt_tokens=tokens, cost=nanodollars / 1e9, estimated=calls > 0)
        return self.spending.billed + lost

    @property
    def _lost(self) -> Amount:
        return self.spending.unsure.minus(self._in_flight).minus(self.spending.elsewhere)

    def read_total(self) -> Usage:
        """Return `total` with what other processes have added since."""
        with self._account() as self.spending:
            return self.total

    async def send(self, client: Client, request: Request) -> Reply:
        """Send a request to any model, or raise `CapReached`; see `Gateway.send`."""
        client.require_price(self.limit)
        worst = Amount.of(client.worst_case(request))
        self.largest_call = max(self.largest_call, worst.nanodollars / 1e9)
        while not self._reserve(worst):
            # The calls in flight will use far less than was reserved for them.
            self._settled = self._settled or anyio.Event()
            with before_sending(), anyio.move_on_after(_POLL_SECONDS):
                await self._settled.wait()
        billed = None
        try:
            reply = await client.complete(request)
            billed = client.priced(usage_of(split_reply(request, reply)))
        except LostReply as error:
            billed = error.usage and client.lost_usage(request, error)
            raise
        except ModelError:
            billed = Usage(calls=1)
            raise
        except BaseException as error:
            if NOT_SENT in getattr(error, "__notes__", ()):
                billed = Usage()
            raise
        finally:
            self._settle(worst, billed)
        return reply

    def _reserve(self, worst: Amount) -> bool:
        with self._account() as self.spending:
            left = self.left
            fits = left.minus(self._in_flight).minus(self.spending.elsewhere).covers(worst)
            if fits:
                self.spending.unsure = self.spending.unsure.plus(worst)
                self.spending.in_flight = self._in_flight.plus(worst)
        if fits:
            self._in_flight = self.spending.in_flight
            return True
        if left.covers(worst):
            return False
        self.reached = True
        raise CapReached(CAP_REACHED)

    def _settle(self, worst: Amount, billed: Usage | None) -> None:
        self._in_flight = self._in_flight.minus(worst)
        if self._settled is not None:
            self._settled.set()
            self._settled = None
        # An account that cannot be kept must not cost the reply. The call stays at its worst case.
        with suppress(OSError), self._account() as self.spending:
            self.spending.in_flight = self._in_flight
            if billed is not None:
                self.spending.billed += billed
                self.spending.unsure = self.spending.unsure.minus(worst)
