"""Sending a request until it is answered: within rate limits, and a bounded number of times."""

import random
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import anyio
from anyio.lowlevel import checkpoint_if_cancelled

from tot.base.errors import ModelError
from tot.base.pacing import pace
from tot.base.threads import Slots
from tot.core.calls import NOT_SENT, Reply
from tot.models.sending.failures import Failure, classify
from tot.models.sending.rate_limit import Departure, RateLimit

FIRST_WAIT = 0.5
_LONGEST_WAIT = 40.0
_LONGEST_ASKED_WAIT = 120.0
_RETRIES_IF_NEVER_REACHED = 2  # most likely the URL is wrong
_RETRIES_OF_A_BAD_GENERATION = 2  # each may be billed
_BUSY = (429, 502, 503, 504)

_jitter = random.Random()  # not the application's generator, which it may have seeded


@contextmanager
def before_sending() -> Iterator[None]:
    """Mark a wait in which a call that is cancelled has cost nothing."""
    try:
        yield
    except anyio.get_cancelled_exc_class() as cancellation:
        cancellation.add_note(NOT_SENT)
        raise


class CallerRetries(NamedTuple):
    """A call whose caller sends it again after a lost reply, once its budget allows.

    Attributes:
        model: The model that was called. One that this wraps makes its own retries.
        failed: How many of the call's attempts have failed.
    """

    model: object
    failed: int


caller_retries = ContextVar[CallerRetries | None]("tot.attempts", default=None)


class Sender:
    """The retries and rate limits of one server.

    Args:
        retries: How many more attempts a request gets after a failure that may pass.
        limit: When a request may leave.
        client_retries: Attempts go through a provider's client, which retries HTTP errors itself.
    """

    def __init__(
        self, retries: int, limit: RateLimit | None = None, *, client_retries: bool = False
    ) -> None:
        self._retries = retries
        self._limit = limit or RateLimit(None, None)
        self._client_retries = client_retries
        self._reached = False

    async def send(
        self,
        attempt: Callable[[], Awaitable[Reply]],
        *,
        tokens: int = 0,
        n: int = 1,
        earlier: CallerRetries | None = None,
    ) -> Reply:
        """Get `n` samples, of `tokens` at most in all, or raise the last attempt's `Failure`."""
        with before_sending():
            await pace()  # many calls get their slots at once
            await checkpoint_if_cancelled()
            departure = await self._limit.depart(tokens)
        attempts = earlier.failed + 1 if earlier else 1
        while True:
            try:
                reply = await attempt()
            except Failure as failure:
                failure.attempts = attempts
                self._report(failure, departure)
                if not self._may_retry(failure, n):
                    raise
                wait = _delay(failure)
                if earlier and (failure.may_be_billed or failure.usage):
                    failure.retry_in = wait
                    raise
                # An overload that we caused does not count as a retry; fewer go at once instead.
                attempts += failure.cause != "crowded" or failure.was_alone
            else:
                self._reached = True
                self._limit.succeeded(departure, reply.usage.tokens if reply.usage else None)
                return reply
            finally:
                self._limit.ended()
            with before_sending():
                await anyio.sleep(wait)
                departure = await self._limit.depart(tokens)

    def _report(self, failure: Failure, departure: Departure) -> None:
        """Let the rate limit learn from a failure."""
        self._reached |= failure.cause != "unreachable"
        if failure.status or failure.cause == "unreachable":
            self._limit.refused(departure)
        if failure.cause == "rate" and not _asks_too_long(failure):
            self._limit.slow_down(departure, _delay(failure))
        if failure.cause == "crowded":
            failure.was_alone = self._limit.overflowed(departure)

    def _may_retry(self, failure: Failure, n: int) -> bool:
        retries, status = self._retries, failure.status or 0
        is_http = failure.cause == "unreachable" or status in (408, 409, 429) or status >= 500
        if self._client_retries and is_http:
            return False
        if failure.cause == "unreachable" and not self._reached:
            retries = min(retries, _RETRIES_IF_NEVER_REACHED)
        elif failure.cause == "bad_generation":
            retries = min(retries, _RETRIES_OF_A_BAD_GENERATION)
        elif failure.was_alone and n > 1:  # the model asks for fewer samples instead
            return False
        return failure.may_pass and failure.attempts <= retries and not _asks_too_long(failure)


class Retries:
    """Gives a tool's HTTP requests to one service the retries that a model's calls get.

    Args:
        retries: How many more attempts a request gets after a 429, 502, 503 or 504.
        concurrency: The most requests under way, over all searches and threads.
    """

    def __init__(self, retries: int = 2, *, concurrency: int = 64) -> None:
        self._sender = Sender(retries)
        self._slots = Slots(concurrency)
        self._closed_until = 0.0

    async def request(self, send: Callable[[], Awaitable[Any]]) -> Any:
        """Return the last response of `send()`, which has a `status_code` and `headers`.

        Raises:
            ModelError: The service has asked for a wait of over two minutes, which is not over.
        """
        responses = []

        async def attempt() -> Reply:
            responses.append(response := await send())
            if response.status_code in _BUSY:
                raise classify("", response.status_code, response.headers)
            return Reply([])

        async with self._slots:
            try:
                if self._closed_until <= time.monotonic():
                    await self._sender.send(attempt)
            except Failure as failure:
                if _asks_too_long(failure):
                    self._closed_until = time.monotonic() + _delay(failure)
        if not responses or self._closed_until > time.monotonic():
            wait = self._closed_until - time.monotonic()
            raise ModelError(f"the service asks for a wait of {wait:,.0f} s", kind="request")
        return responses[-1]


def _asks_too_long(failure: Failure) -> bool:
    return failure.wait is not None and failure.wait > _LONGEST_ASKED_WAIT


def _delay(failure: Failure) -> float:
    if failure.wait is not None:
        return failure.wait
    growth = 3.0 if failure.cause == "rate" else 2.0  # a rate limit can take a minute to lift
    longest = min(FIRST_WAIT * growth ** min(failure.attempts - 1, 20), _LONGEST_WAIT)
    return longest * _jitter.uniform(0.5, 1)
