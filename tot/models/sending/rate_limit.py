"""When the next request may leave: the user's limits, and what the server has refused."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass

import anyio

from tot.base.threads import Slots

_MINUTE = 60.0
_RECHECK = 0.05  # a reply may make room at any time
_LULL = 1.0
_ROUNDS_BEFORE_ONE_MORE = 8  # an overflow wastes the work of every request in flight
_LEAST_GAP, _MOST_GAP, _GAP_EASING = 0.005, 1.0, 0.9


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
                    wait = max(
                        self._not_before - now, 0 if self._has_room(tokens, now) else _RECHECK
                    )
                    if wait <= 0:
                        return self._book(Departure(now, tokens, not self._in_flight))
                await anyio.sleep(wait)

    def succeeded(self, departure: Departure, tokens: int | None) -> None:
        """Correct a request's tokens, if they are known, and speed up again after 429s."""
        with self._lock:
            self._gap = self._gap * _GAP_EASING if self._gap >= _LEAST_GAP else 0.0
            self._most_in_flight += 1 / (_ROUNDS_BEFORE_ONE_MORE * self._most_in_flight)
            if tokens is not None:
                self._recount(departure, tokens)

    def ended(self) -> None:
        """Count one request less in flight."""
        with self._lock:
            self._in_flight -= 1

    def overflowed(self, departure: Departure) -> bool:
        """Halve the requests in flight, once for all that failed together.

        Returns whether this one was alone, so that having fewer cannot help it.
        """
        with self._lock:
            if departure.was_first and departure.time == self._last_departure:
                return True
            if departure.time > self._last_overflow:
                self._most_in_flight = max(1, self._in_flight // 2)
                self._last_overflow = time.monotonic()
            return False

    def refused(self, departure: Departure) -> None:
        """Hand back the tokens of a request that the server did not work on."""
        with self._lock:
            self._recount(departure, 0)

    def slow_down(self, departure: Departure, pause: float) -> None:
        """After a 429, hold everyone back, and then space them out so that not all meet another."""
        with self._lock:
            self._not_before = max(self._not_before, time.monotonic() + pause)
            self._burst.throttled += departure.time >= self._burst.began

    def _has_room(self, tokens: int, now: float) -> bool:
        while self._recent and self._recent[0].time <= now - _MINUTE:
            self._tokens -= self._recent.popleft().tokens
        if self._in_flight + 1 > self._most_in_flight:
            return False
        # A request larger than the whole limit goes alone, rather than never.
        return (
            not self._token_limit or not self._tokens or self._tokens + tokens <= self._token_limit
        )

    def _widen_gap(self, burst: _Burst) -> None:
        """Halve the rate after one 429. After several, use the rate that the server accepted."""
        served = max(burst.sent - burst.throttled, 1)
        accepted = (self._not_before - burst.began) / served if burst.throttled > 1 else 0.0
        self._gap = min(max(2 * self._gap, accepted, _LEAST_GAP), _MOST_GAP)

    def _book(self, departure: Departure) -> Departure:
        if self._burst.throttled:
            self._widen_gap(self._burst)
        if self._burst.throttled or departure.time > self._not_before + _LULL:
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
