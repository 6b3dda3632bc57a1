"""Getting one request body answered: rate limits, a deadline, and bounded retries."""

import json
import random
from collections.abc import Mapping
from typing import Any

import anyio
import tenacity

from tot.base.pacing import pace
from tot.base.threads import current_loop
from tot.core.calls import NOT_SENT, Reply
from tot.models.openai.connection import Connection
from tot.models.openai.endpoint import Endpoint
from tot.models.openai.failures import Failure, read_json
from tot.models.openai.rate_limit import Departure, RateLimit
from tot.models.openai.replies import read_reply

FIRST_WAIT = 0.5
_LONGEST_WAIT = 40.0
_LONGEST_ASKED_WAIT = 120.0
_RETRIES_IF_NEVER_REACHED = 2  # most likely the URL is wrong

_jitter = random.Random()  # not the application's generator, which it may have seeded


class Sender:
    """Sends requests to one endpoint, over a connection for each event loop."""

    def __init__(
        self,
        endpoint: Endpoint,
        limit: RateLimit,
        *,
        concurrency: int,
        timeout: float,
        retries: int,
    ) -> None:
        self._endpoint = endpoint
        self._limit = limit
        self._concurrency = concurrency
        self._timeout = timeout
        self._retries = retries
        self._reached = False
        self._connections: dict[object, Connection] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_connections": {}}

    async def send(self, body: Mapping[str, Any], tokens: int) -> tuple[Reply, int]:
        """Return the reply and how many choices the server made, or raise the last `Failure`."""
        if (connection := self._connections.get(loop := current_loop())) is None:
            connection = self._connections[loop] = Connection(self._endpoint, self._concurrency)
        try:
            await connection.open()
            await pace()  # sending takes milliseconds, and many calls get their slots at once
            departure = await self._limit.depart(tokens)
        except anyio.get_cancelled_exc_class() as cancellation:
            cancellation.add_note(NOT_SENT)
            raise
        content = json.dumps(body, separators=(",", ":")).encode()
        try:
            return await self._attempt(connection, content, departure, 1)
        except Failure as failure:
            first_failure = failure
        return await self._retry(connection, content, tokens, first_failure)

    async def _retry(
        self, connection: Connection, content: bytes, tokens: int, first_failure: Failure
    ) -> tuple[Reply, int]:
        """Go on after a failure. Calls that succeed at once are spared tenacity's set-up."""
        async for attempt in tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=self._should_stop,
            wait=lambda state: _delay(_failure_of(state)),
            sleep=anyio.sleep,
            reraise=True,
        ):
            with attempt:
                if (number := attempt.retry_state.attempt_number) == 1:
                    raise first_failure
                departure = await self._limit.depart(tokens)
                answer = await self._attempt(connection, content, departure, number)
        return answer

    async def aclose(self) -> None:
        """Close this event loop's connection."""
        if connection := self._connections.pop(current_loop(), None):
            await connection.aclose()

    async def _attempt(
        self, connection: Connection, content: bytes, departure: Departure, number: int
    ) -> tuple[Reply, int]:
        try:
            response = await connection.post(content, self._timeout)
            self._reached = True
            data = read_json(response)
            reply = read_reply(data, self._endpoint.redact_reply)
        except Failure as failure:
            failure.attempts = number
            if failure.status or failure.cause == "unreachable":
                self._limit.refused(departure)
            if failure.cause == "rate" and not _asks_too_long(failure):
                self._limit.slow_down(departure, _delay(failure))
            raise
        self._limit.succeeded(departure, reply.usage.tokens if reply.usage else None)
        return reply, len(data["choices"])

    def _should_stop(self, state: tenacity.RetryCallState) -> bool:
        failure, retries = _failure_of(state), self._retries
        if failure.cause == "unreachable" and not self._reached:
            retries = min(retries, _RETRIES_IF_NEVER_REACHED)
        return failure.attempts > retries or _asks_too_long(failure)


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, Failure) and error.may_pass


def _failure_of(state: tenacity.RetryCallState) -> Failure:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Failure)
    return failure


def _asks_too_long(failure: Failure) -> bool:
    return failure.wait is not None and failure.wait > _LONGEST_ASKED_WAIT


def _delay(failure: Failure) -> float:
    if failure.wait is not None:
        return failure.wait
    growth = 3.0 if failure.cause == "rate" else 2.0  # a rate limit can take a minute to lift
    longest = min(FIRST_WAIT * growth ** min(failure.attempts - 1, 20), _LONGEST_WAIT)
    return longest * _jitter.uniform(0.5, 1)
