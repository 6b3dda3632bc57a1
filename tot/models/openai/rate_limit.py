"""When the next request may leave: the user's limits, and the server's 429s."""

import threading
import time
from collections import deque
from dataclasses import dataclass

import anyio

from tot.base.threads import Slots

_MINUTE = 60.0
_RECHECK = 0.25  # a reply may hand tokens back sooner than they would expire
_LULL = 1.0
_LEAST_GAP, _MOST_GAP, _GAP_EASING = 0.005, 1.0, 0.9


@dataclass(slots=True)
class Departure:
    """A request that has left, and the tokens that it counts for."""

    time: float
    tokens: int


@dataclass(slots=True)
class _Spell:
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
        self._spell = _Spell(0.0)
        self._turn = Slots(1)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["RateLimit"], tuple[float | None, float | None]]:
        return RateLimit, self._limits

    async def depart(self, tokens: int) -> Departure:
        """Wait until a request of at most `tokens` may leave. Callers go in order."""
        async with self._turn:
            while True:
                with self._lock:
                    now = time.monotonic()
                    wait = max(
                        self._not_before - now, 0 if self._has_room(tokens, now) else _RECHECK
                    )
                    if wait <= 0:
                        return self._book(Departure(now, tokens))
                await anyio.sleep(wait)

    def succeeded(self, departure: Departure, tokens: int | None) -> None:
        """Correct a request's tokens, if they are known, and speed up again after 429s."""
        with self._lock:
            self._gap = self._gap * _GAP_EASING if self._gap >= _LEAST_GAP else 0.0
            if tokens is not None:
                self._recount(departure, tokens)

    def refused(self, departure: Departure) -> None:
        """Hand back the tokens of a request that the server did not work on."""
        with self._lock:
            self._recount(departure, 0)

    def slow_down(self, departure: Departure, pause: float) -> None:
        """After a 429, hold everyone back, and then space them out lest they all meet another."""
        with self._lock:
            self._not_before = max(self._not_before, time.monotonic() + pause)
            self._spell.throttled += departure.time >= self._spell.began

    def _has_room(self, tokens: int, now: float) -> bool:
        while self._recent and self._recent[0].time <= now - _MINUTE:
            self._tokens -= self._recent.popleft().tokens
        # A request larger than the whole limit goes alone, rather than never.
        return (
            not self._token_limit or not self._tokens or self._tokens + tokens <= self._token_limit
        )

    def _widen_gap(self, spell: _Spell) -> None:
        """One 429 may be chance, and halves the pace. Several show what the server will bear."""
        served = max(spell.sent - spell.throttled, 1)
        borne = (self._not_before - spell.began) / served if spell.throttled > 1 else 0.0
        self._gap = min(max(2 * self._gap, borne, _LEAST_GAP), _MOST_GAP)

    def _book(self, departure: Departure) -> Departure:
        if self._spell.throttled:
            self._widen_gap(self._spell)
        if self._spell.throttled or departure.time > self._not_before + _LULL:
            self._spell = _Spell(departure.time)
        self._spell.sent += 1
        self._not_before = departure.time + max(self._spacing, self._gap)
        if self._token_limit:
            self._recent.append(departure)
            self._tokens += departure.tokens
        return departure

    def _recount(self, departure: Departure, tokens: int) -> None:
        if self._recent and departure.time >= self._recent[0].time:
            self._tokens += tokens - departure.tokens
            departure.tokens = tokens
