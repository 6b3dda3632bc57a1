"""Getting one request body answered: rate limits, a deadline, and bounded retries."""

from __future__ import annotations

import json
import random
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import anyio

from tot.base.pacing import pace
from tot.base.threads import current_loop
from tot.core.calls import NOT_SENT, Reply
from tot.models.openai.connection import Connection
from tot.models.openai.endpoint import Endpoint
from tot.models.openai.failures import Failure, read_json
from tot.models.openai.rate_limit import Departure, RateLimit
from tot.models.openai.replies import read_reply
from tot.models.openai.response import Response

if TYPE_CHECKING:
    from openai import AsyncOpenAI

FIRST_WAIT = 0.5
_LONGEST_WAIT = 40.0
_LONGEST_ASKED_WAIT = 120.0
_RETRIES_IF_NEVER_REACHED = 2  # most likely the URL is wrong
_RETRIES_OF_A_BAD_GENERATION = 2  # each may be billed
_GET_TIMEOUT = 10.0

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
        client: AsyncOpenAI | None = None,
    ) -> None:
        self._endpoint = endpoint
        self._limit = limit
        self._concurrency = concurrency
        self._timeout = timeout
        self._retries = retries
        self._client = client
        self._reached = False
        self._connections: dict[object, Connection] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_connections": {}}

    async def send(
        self,
        body: Mapping[str, Any],
        tokens: int,
        *,
        url: str | None = None,
        read: Callable[[dict[str, Any]], Reply] | None = None,
    ) -> tuple[Reply, dict[str, Any]]:
        """Return the reply and the JSON that it was read from, or raise the last `Failure`.

        It is a chat completion, unless `url` and `read` name another route and its reader.
        """
        try:
            connection = await self._connect()
            await pace()  # sending takes milliseconds, and many calls get their slots at once
            content = json.dumps(body, separators=(",", ":")).encode()
            departure = await self._limit.depart(tokens)
        except anyio.get_cancelled_exc_class() as cancellation:
            cancellation.add_note(NOT_SENT)
            raise
        attempts = 1
        while True:
            try:
                data = read_json(await self._post(connection, content, url))
                tier = body.get("service_tier")
                reply = read(data) if read else read_reply(data, self._endpoint.redact_reply, tier)
            except Failure as failure:
                failure.attempts = attempts
                self._report(failure, departure)
                if not self._may_retry(failure, body):
                    raise
                wait = _delay(failure)
                # Being crowded out by our own requests is free: each time, fewer go at once.
                attempts += failure.cause != "crowded" or failure.was_alone
            else:
                self._limit.succeeded(departure, reply.usage.tokens if reply.usage else None)
                return reply, data
            finally:
                self._limit.ended()
            await anyio.sleep(wait)
            departure = await self._limit.depart(tokens)

    async def get(self, url: str) -> dict[str, Any]:
        """Return the JSON object at `url`, or an empty one if the server does not give it soon."""
        connection = await self._connect()
        try:
            return read_json(await connection.get(url, min(self._timeout, _GET_TIMEOUT)))
        except Failure:
            return {}

    async def aclose(self) -> None:
        """Close this event loop's connection."""
        if connection := self._connections.pop(current_loop(), None):
            await connection.aclose()

    async def _connect(self) -> Connection:
        if (connection := self._connections.get(loop := current_loop())) is None:
            connection = Connection(self._endpoint, self._concurrency, self._client)
            self._connections[loop] = connection
        await connection.open()
        return connection

    async def _post(self, connection: Connection, content: bytes, url: str | None) -> Response:
        response = await connection.post(content, self._timeout, url)
        self._reached = True
        return response

    def _report(self, failure: Failure, departure: Departure) -> None:
        """Let the rate limit learn from a failure."""
        if failure.status or failure.cause == "unreachable":
            self._limit.refused(departure)
        if failure.cause == "rate" and not _asks_too_long(failure):
            self._limit.slow_down(departure, _delay(failure))
        if failure.cause == "crowded":
            failure.was_alone = self._limit.overflowed(departure)

    def _may_retry(self, failure: Failure, body: Mapping[str, Any]) -> bool:
        retries = self._retries
        if failure.cause == "unreachable" and not self._reached:
            retries = min(retries, _RETRIES_IF_NEVER_REACHED)
        elif failure.cause == "bad_generation":
            retries = min(retries, _RETRIES_OF_A_BAD_GENERATION)
        elif failure.was_alone and "n" in body:  # the model asks for fewer samples instead
            return False
        return failure.may_pass and failure.attempts <= retries and not _asks_too_long(failure)


def _asks_too_long(failure: Failure) -> bool:
    return failure.wait is not None and failure.wait > _LONGEST_ASKED_WAIT


def _delay(failure: Failure) -> float:
    if failure.wait is not None:
        return failure.wait
    growth = 3.0 if failure.cause == "rate" else 2.0  # a rate limit can take a minute to lift
    longest = min(FIRST_WAIT * growth ** min(failure.attempts - 1, 20), _LONGEST_WAIT)
    return longest * _jitter.uniform(0.5, 1)
