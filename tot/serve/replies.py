"""Getting an answer to the client: one JSON object, or a stream of events."""

import json
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import anyio
from starlette.responses import Response
from starlette.types import Send

from tot.core.calls import Completion
from tot.core.tree import Node
from tot.core.usage import Usage
from tot.engine.record import SearchRecord
from tot.events import Added, Event, Noted, Scored
from tot.export.labels import one_line
from tot.serve.errors import ApiError
from tot.serve.request import ChatRequest
from tot.vote.attempts import Attempt

PING_SECONDS = 1.0
TRANSFER_SECONDS = 60
"""How long a client may take to send its request, or to take a part of its answer."""

Json = dict[str, Any]

to_json = json.JSONEncoder(separators=(",", ":")).encode

_LINE_WIDTH = 120
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or nginx holds the pings back
]


def json_response(body: object, status: int = 200, **headers: Any) -> Response:
    """Return JSON in ASCII, which can carry any text that a model wrote."""
    return Response(to_json(body), status, headers, "application/json")


class Exchange(ABC):
    """One request and its answer, in the words of one of OpenAI's APIs.

    A stream's parts are written in order: `opening`, each `thought`, then `ending` or `failure`.
    In each method, `about` is our own field, `tot`.

    Attributes:
        request: What is asked, as a chat request.
        id: The name of the answer, and of its run.
        wants_progress: Whether it is a stream that should tell of each thought.
    """

    id_prefix: ClassVar[str]

    def __init__(self, request: ChatRequest, *, wants_progress: bool) -> None:
        self.request = request
        self.id = self.id_prefix + secrets.token_hex(12)
        self.wants_progress = wants_progress and bool(request.stream)
        self._model = request.model
        self._created = int(time.time())

    @abstractmethod
    def whole(self, replies: Sequence[Completion], usage: Usage, about: Json) -> Json:
        """Return the body of an answer that is not streamed."""

    @abstractmethod
    def opening(self) -> str:
        """Return a stream's first events."""

    @abstractmethod
    def thought(self, line: str) -> str:
        """Return the events for a line of progress."""

    @abstractmethod
    def ending(self, replies: Sequence[Completion], usage: Usage, about: Json) -> str:
        """Return the events that give the answer."""

    @abstractmethod
    def failure(self, error: ApiError, about: Json) -> str:
        """Return the events that make the client's SDK raise."""

    def reworded(self, error: ApiError) -> ApiError:
        """Return an error that names fields as the client did."""
        return error


class Responder:
    """Sends one JSON object when the search has ended; or streams progress, then the answer.

    A stream starts with the first thought or ping, so a quick failure still gets its status.

    Args:
        send: The connection.
        exchange: What words the answer.
        run: The run's id, address and seed.
    """

    def __init__(self, send: Send, exchange: Exchange, run: Mapping[str, Any]) -> None:
        self._connection: Send | None = send
        self._exchange = exchange
        self._run = run
        self._started = self._ending = False
        self._unsent = exchange.opening() if exchange.request.stream else ""
        self._news = anyio.Event()
        self._writing = anyio.Lock(fast_acquire=True)

    def tell(self, event: Event) -> None:
        """Add a line to the stream for a thought, a score or a note."""
        if line := _describe(event):
            self._unsent += self._exchange.thought(f"{line}\n\n")
            if self._started or not isinstance(event, Noted):  # an error may follow a note
                self._news.set()

    async def keep_informed(self) -> None:
        """Stream progress until the end. In a lull, send pings, so that no proxy gives up."""
        while True:
            with anyio.move_on_after(PING_SECONDS) as lull:
                await self._news.wait()
            if self._ending:
                return
            self._news = anyio.Event()
            await self._write(": ping\n\n" if lull.cancelled_caught else "")

    async def answer(self, replies: Sequence[Completion], record: SearchRecord) -> None:
        """Send the answer, why it ended, and what the search used."""
        self._ending = True
        parts = replies, record.usage, self._about(record)
        if self._exchange.request.stream:
            await self._write(self._exchange.ending(*parts), last=True)
        else:
            await self._respond(json_response(self._exchange.whole(*parts)))

    async def fail(self, error: ApiError, record: SearchRecord | None) -> None:
        """Send an error. Once a stream has begun, it is an event."""
        self._ending = True
        about = self._about(record)
        if self._started or self._news.is_set():
            await self._write(self._exchange.failure(error, about), last=True)
        else:
            await self._respond(json_response(error.body | about, error.status, **error.headers))

    def _about(self, record: SearchRecord | None) -> Json:
        if record is None:
            return {}
        outcome = {
            "stop_reason": record.stop_reason,
            "share": record.share,
            "shares": dict(record.shares),
            "answered_by": record.answered_by,
            "escalation": record.escalation,
            "calls": record.usage.calls,
            "billed_dollars": record.billed.cost and round(record.billed.cost, 12),
            "notes": list(record.notes),
        }
        return {"tot": {**self._run, **outcome}}

    async def _respond(self, response: Response) -> None:
        start = self._start(response.status_code, response.raw_headers)
        await self._send(start, {"type": "http.response.body", "body": response.body})

    async def _write(self, text: str, *, last: bool = False) -> None:
        async with self._writing:
            start = [] if self._started else [self._start(200, _STREAM_HEADERS)]
            body, self._unsent, self._started = (self._unsent + text).encode(), "", True
            more = {"type": "http.response.body", "body": body, "more_body": not last}
            await self._send(*start, more)

    def _start(self, status: int, headers: list[tuple[bytes, bytes]]) -> Json:
        headers = [*headers, (b"x-request-id", self._exchange.id.encode())]
        return {"type": "http.response.start", "status": status, "headers": headers}

    async def _send(self, *messages: Json) -> None:
        """Send messages whole, or give the connection up."""
        if self._connection is None:
            return
        with anyio.move_on_after(TRANSFER_SECONDS, shield=True):
            for message in messages:
                await self._connection(message)
            return
        self._connection = None


def _describe(event: Event) -> str | None:
    """Each line names its node, since LiteLLM gives up on a stream of equal chunks."""
    match event:
        case Added(Node(id=number, state=Attempt(answer=str(answer)))):
            return f"Sample {number}: {one_line(answer, _LINE_WIDTH)}"
        case Added(node):
            return (
                f"Thought {node.id}, step {node.depth}: {one_line(node.thought.text, _LINE_WIDTH)}"
            )
        case Scored(node, score) if score is not None:
            return f"Number {node.id} scores {score:.2f}."
        case Noted(text):
            return text
    return None
