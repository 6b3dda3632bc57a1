"""Sending a request until it is answered: within rate limits, and a bounded number of times."""

import math
import random
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import anyio
from anyio.lowlevel import checkpoint_if_cancelled

from tot.base.errors import ModelError
from tot.base.pacing import pace
from tot.base.threads import Slots
from tot.core.calls import NOT_SENT, Reply
from tot.models.sending.failures import Cause, Failure, classify

FIRST_WAIT = 0.5
_LONGEST_WAIT = 40.0
_LONGEST_ASKED_WAIT = 120.0
_FEW_RETRIES = 2
_BUSY = (429, 502, 503, 504)
_MINUTE = 60.0
_RECHECK = 0.05  # a reply may make room at any time
_LULL = 1.0
_ROUNDS_BEFORE_ONE_MORE = 8  # an overflow wastes the work of every request in flight
_LEAST_GAP, _MOST_GAP, _GAP_EASING = 0.005, 1.0, 0.9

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


@dataclass(slots=True)
class Departure:
    """A request that has left, and the tokens that it counts for."""

    time: float
    tokens: int
    was_first: bool = False  # no other was in flight when it left


@dataclass(slots=True)
class _Burst:
    """The requests since the last pause or lull, and how many of them met a 429."""

    began: float
    sent: int = 0
    throttled: int = 0


class RateLimit:
    """One model's rate limits, shared by all its callers on all threads.

    Requests are spaced evenly, because servers enforce a minute's limit over seconds too. Tokens
    are counted over the last minute: a call's worst case at first, then what it really used.
    """

    def __init__(self, requests_per_minute: float | None, tokens_per_minute: float | None) -> None:
        self._limits = requests_per_minute, tokens_per_minute
        self._spacing = _MINUTE / requests_per_minute if requests_per_minute else 0.0
        self._token_limit = tokens_per_minute
        self._recent: deque[Departure] = deque()
        self._tokens = 0
        self._not_before = self._gap = 0.0
        self._burst = _Burst(0.0)
        self._in_flight = 0
        self._most_in_flight = math.inf
        self._last_departure = self._last_overflow = 0.0
        self._turn = Slots(1)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["RateLimit"], tuple[float | None, float | None]]:
        return RateLimit, self._limits

    async def depart(self, tokens: int) -> Departure:
        """Wait until a request of at most `tokens` may leave. Pair it with `ended`."""
        async with self._turn:
            while True:
                with self._lock:
                    now = time.monotonic()
                    if self._has_room(tokens, now) and now >= self._not_before:
                        return self._book(Departure(now, tokens, not self._in_flight))
                wait = self._not_before - now
                await anyio.sleep(wait if wait > 0 else _RECHECK)

    def succeeded(self, departure: Departure, tokens: int | None) -> None:
        """Correct a request's tokens, if they are known, and speed up again after 429s."""
        with self._lock:
            self._gap = self._gap * _GAP_EASING if self._gap >= _LEAST_GAP else 0.0
            self._most_in_flight += 1 / (_ROUNDS_BEFORE_ONE_MORE * self._most_in_flight)
            if tokens is not None:
                self._recount(departure, tokens)

    def failed(self, departure: Departure, failure: Failure, pause: float) -> None:
        """Hold everyone back after a 429, and halve the requests in flight after an overflow."""
        with self._lock:
            if failure.status or failure.cause is Cause.UNREACHABLE:  # the server did no work
                self._recount(departure, 0)
            if failure.cause is Cause.RATE and pause <= _LONGEST_ASKED_WAIT:
                self._not_before = max(self._not_before, time.monotonic() + pause)
                self._burst.throttled += departure.time >= self._burst.began
            if failure.cause is Cause.CROWDED:
                failure.was_alone = departure.was_first and departure.time == self._last_departure
                # Once for all that failed together.
                if not failure.was_alone and departure.time > self._last_overflow:
                    self._most_in_flight = max(1, self._in_flight // 2)
                    self._last_overflow = time.monotonic()

    def ended(self) -> None:
        """Count one request less in flight."""
        with self._lock:
            self._in_flight -= 1

    def _has_room(self, tokens: int, now: float) -> bool:
        while self._recent and self._recent[0].time <= now - _MINUTE:
            self._tokens -= self._recent.popleft().tokens
        if self._in_flight + 1 > self._most_in_flight:
            return False
        # A request larger than the whole limit goes alone, rather than never.
        return not self._tokens or self._tokens + tokens <= (self._token_limit or math.inf)

    def _book(self, departure: Departure) -> Departure:
        burst = self._burst
        if burst.throttled:
            # Halve the rate after one 429. After several, use the rate that the server accepted.
            served = max(burst.sent - burst.throttled, 1)
            accepted = (self._not_before - burst.began) / served if burst.throttled > 1 else 0.0
            self._gap = min(max(2 * self._gap, accepted, _LEAST_GAP), _MOST_GAP)
        if burst.throttled or departure.time > self._not_before + _LULL:
            self._burst = _Burst(departure.time)
        self._burst.sent += 1
        self._in_flight += 1
        self._last_departure = departure.time
        self._not_before = departure.time + max(self._spacing, self._gap)
        if self._token_limit:
            self._recent.append(departure)
            self._tokens += departure.tokens
        return departure

    def _recount(self, departure: Departure, tokens: int) -> None:
        if self._recent and departure.time >= self._recent[0].time:
            self._tokens += tokens - departure.tokens
            departure.tokens = tokens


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
        tokens: int = 0,
        n: int = 1,
        earlier: CallerRetries | None = None,
    ) -> Reply:
        """Get `n` samples, of `tokens` at most in all, or raise the last attempt's `Failure`."""
        attempts, wait = earlier.failed + 1 if earlier else 1, 0.0
        while True:
            with before_sending():
                await (anyio.sleep(wait) if wait else pace())  # many calls get their slots at once
                await checkpoint_if_cancelled()
                departure = await self._limit.depart(tokens)
            try:
                reply = await attempt()
            except Failure as failure:
                failure.attempts = attempts
                self._reached |= failure.cause is not Cause.UNREACHABLE
                self._limit.failed(departure, failure, wait := _delay(failure))
                if attempts > self._retries_after(failure, n) or wait > _LONGEST_ASKED_WAIT:
                    raise
                if earlier and (failure.may_be_billed or failure.usage):
                    failure.retry_in = wait
                    raise
                # An overload that we caused does not count as a retry; fewer go at once instead.
                attempts += failure.cause is not Cause.CROWDED or failure.was_alone
            else:
                self._reached = True
                self._limit.succeeded(departure, reply.usage.tokens if reply.usage else None)
                return reply
            finally:
                self._limit.ended()

    def _retries_after(self, failure: Failure, n: int) -> int:
        status = failure.status or 0
        is_http = failure.cause is Cause.UNREACHABLE or status in (408, 409, 429) or status >= 500
        if not failure.may_pass or (self._client_retries and is_http):
            return 0
        if failure.was_alone and n > 1:  # the model asks for fewer samples instead
            return 0
        # Each bad sample may be billed, and a server that was never reached is likely a wrong URL.
        if failure.cause is Cause.BAD_SAMPLE or not self._reached:
            return min(self._retries, _FEW_RETRIES)
        return self._retries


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
                if (wait := failure.wait or 0.0) > _LONGEST_ASKED_WAIT:
                    self._closed_until = time.monotonic() + wait
        if not responses or self._closed_until > time.monotonic():
            wait = self._closed_until - time.monotonic()
            raise ModelError(f"the service asks for a wait of {wait:,.0f} s", kind="request")
        return responses[-1]


def _delay(failure: Failure) -> float:
    if failure.wait is not None:
        return failure.wait
    growth = 3.0 if failure.cause is Cause.RATE else 2.0  # a rate limit can take a minute to lift
    longest = min(FIRST_WAIT * growth ** min(failure.attempts - 1, 20), _LONGEST_WAIT)
    return longest * _jitter.uniform(0.5, 1)
