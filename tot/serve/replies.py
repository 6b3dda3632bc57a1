"""Getting an answer to the client, whole or as a stream, and its form as a chat completion."""

import json
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import anyio
from anyio.abc import TaskGroup
from starlette.responses import Response
from starlette.types import Send

from tot.core.calls import Completion
from tot.core.tree import Node
from tot.core.usage import Usage
from tot.engine.record import SearchRecord
from tot.events import Added, Event, Noted, Scored
from tot.export.labels import one_line
from tot.serve.errors import ApiError
from tot.serve.request import ChatRequest, parse
from tot.vote.attempts import Attempt

PING_SECONDS = 1.0
TRANSFER_SECONDS = 60
"""How long a client may take to send its request, or to take a part of its answer."""

Json = dict[str, Any]
_Headers = list[tuple[bytes, bytes]]

to_json = json.JSONEncoder(separators=(",", ":")).encode

_LINE_WIDTH = 120
_LOWEST_LOGPROB = -9999.0  # as OpenAI writes it, since JSON has no infinity
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or nginx holds the pings back
]


def json_response(body: object, status: int = 200, **headers: Any) -> Response:
    """Return JSON in ASCII, which can carry any text that a model wrote."""
    return Response(to_json(body), status, headers, "application/json")


class Exchange(ABC):
    """One request and its answer. A subclass words them for one of OpenAI's APIs.

    A stream is `opening`, each `thought`, then `ending` or `failure`. It starts with the first
    thought or ping, so a quick failure still gets its status.

    Attributes:
        request: What is asked, as a chat request.
        id: The name of the answer, and of its run.
        about: Our own field in the answer, `tot`, once a search has run.
        wants_progress: Whether a stream should tell of each thought.
    """

    id_prefix: ClassVar[str]
    request: ChatRequest
    wants_progress: bool

    def __init__(self, send: Send) -> None:
        self.id = self.id_prefix + secrets.token_hex(12)
        self.about: Json = {}
        self._created = int(time.time())
        self._connection: Send | None = send
        self._started = self._ending = False
        self._unsent = ""
        self._news = anyio.Event()
        self._writing = anyio.Lock(fast_acquire=True)

    @abstractmethod
    def read(self, body: bytes) -> None:
        """Set `request` and `wants_progress`, or raise `ApiError`."""

    @abstractmethod
    def whole(self, replies: Sequence[Completion], usage: Usage) -> Json:
        """Return the body of an answer that is not streamed."""

    @abstractmethod
    def opening(self) -> str:
        """Return a stream's first events."""

    @abstractmethod
    def thought(self, line: str) -> str:
        """Return the events for a line of progress."""

    @abstractmethod
    def ending(self, replies: Sequence[Completion], usage: Usage) -> str:
        """Return the events that give the answer."""

    @abstractmethod
    def failure(self, error: ApiError) -> str:
        """Return the events that make the client's SDK raise."""

    def start_stream(self, group: TaskGroup) -> None:
        """Send progress from now until the end."""
        self._unsent = self.opening()
        group.start_soon(self._keep_informed)

    def tell(self, event: Event) -> None:
        """Add a line to the stream for a thought, a score or a note."""
        if line := _describe(event):
            self._unsent += self.thought(f"{line}\n\n")
            if self._started or not isinstance(event, Noted):  # an error may follow a note
                self._news.set()

    def report(self, record: SearchRecord, url: str) -> None:
        """Have the answer, or the error, say how the search went and where its page is."""
        self.about["tot"] = {
            "id": self.id,
            "url": url,
            "seed": record.seed,
            "stop_reason": record.stop_reason,
            "share": record.share,
            "shares": dict(record.shares),
            "answered_by": record.answered_by,
            "escalation": record.escalation,
            "calls": record.usage.calls,
            "billed_dollars": record.billed.cost and round(record.billed.cost, 12),
            "notes": list(record.notes),
        }

    async def answer(self, replies: Sequence[Completion], usage: Usage) -> None:
        """Send the answer."""
        self._ending = True
        if self.request.stream:
            await self._stream(self.ending(replies, usage), more=False)
        else:
            await self._respond(json_response(self.whole(replies, usage)))

    async def fail(self, error: ApiError) -> None:
        """Send an error. Once a stream has begun, it is an event."""
        self._ending = True
        if self._started or self._news.is_set():
            await self._stream(self.failure(error), more=False)
        else:
            body = error.body | self.about
            await self._respond(json_response(body, error.status, **error.headers))

    async def _keep_informed(self) -> None:
        """In a lull, send pings, so that no proxy gives up."""
        while True:
            with anyio.move_on_after(PING_SECONDS) as lull:
                await self._news.wait()
            if self._ending:
                return
            self._news = anyio.Event()
            await self._stream(": ping\n\n" if lull.cancelled_caught else "", more=True)

    async def _respond(self, response: Response) -> None:
        await self._send(response.status_code, response.raw_headers, bytes(response.body), False)

    async def _stream(self, text: str, *, more: bool) -> None:
        async with self._writing:
            text, self._unsent = self._unsent + text, ""
            await self._send(200, _STREAM_HEADERS, text.encode(), more)

    async def _send(self, status: int, headers: _Headers, body: bytes, more: bool) -> None:
        """Send a part of the response, or give the connection up."""
        if (send := self._connection) is None:
            return
        with anyio.move_on_after(TRANSFER_SECONDS):
            if not self._started:
                self._started = True
                headers = [*headers, (b"x-request-id", self.id.encode())]
                await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": body, "more_body": more})
            return
        self._connection = None


def _describe(event: Event) -> str | None:
    """Each line names its node, since LiteLLM gives up on a stream of equal chunks."""
    match event:
        case Added(Node(id=number, state=Attempt(answer=str(answer)))):
            return f"Sample {number}: {one_line(answer, _LINE_WIDTH)}"
        case Added(Node(id=number, depth=depth, thought=thought)):
            return f"Thought {number}, step {depth}: {one_line(thought.text, _LINE_WIDTH)}"
        case Scored(node, score) if score is not None:
            return f"Number {node.id} scores {score:.2f}."
        case Noted(text):
            return text
    return None


class ChatExchange(Exchange):
    """A stream gives progress as `reasoning_content`."""

    id_prefix = "chatcmpl-"

    def read(self, body: bytes) -> None:
        """With tools there is no progress: that field is then the model's own, and comes back."""
        self.request = parse(ChatRequest, body)
        self.wants_progress = not self.request.tool_names

    def whole(self, replies: Sequence[Completion], usage: Usage) -> Json:
        """Return a choice for each reply."""
        choices = [
            _choice(index, _finish_reason(reply), message=_message(reply), **_logprobs(reply))
            for index, reply in enumerate(replies)
        ]
        return self._body("chat.completion", choices, usage=_usage(usage), **self.about)

    def opening(self) -> str:
        """Give the role, which must come only once."""
        return self._chunk(_choice(0, delta={"role": "assistant", "content": ""}))

    def thought(self, line: str) -> str:
        """Return one chunk."""
        return self._chunk(_choice(0, delta={"reasoning_content": line}))

    def ending(self, replies: Sequence[Completion], usage: Usage) -> str:
        """Give each reply and why it ended, then the usage if it was asked for."""
        events = []
        for index, reply in enumerate(replies):
            delta = _message(reply)
            if index == 0:
                del delta["role"]
            if calls := delta.get("tool_calls"):
                delta["tool_calls"] = [{**call, "index": n} for n, call in enumerate(calls)]
            events.append(self._chunk(_choice(index, delta=delta, **_logprobs(reply))))
            events.append(
                self._chunk(_choice(index, _finish_reason(reply), delta={}), **self.about)
            )
        if (self.request.stream_options or {}).get("include_usage"):
            events.append(self._chunk(usage=_usage(usage)))
        return "".join(events) + "data: [DONE]\n\n"

    def failure(self, error: ApiError) -> str:
        """Give the error as the last event."""
        return _event(error.body | self.about)

    def _body(self, kind: str, choices: Sequence[Json], **more: object) -> Json:
        head = {"id": self.id, "created": self._created, "model": self.request.model}
        return {**head, "object": kind, "choices": choices, **more}

    def _chunk(self, *choices: Json, **more: object) -> str:
        return _event(self._body("chat.completion.chunk", choices, **more))


def _choice(index: int, finish_reason: str | None = None, **fields: object) -> Json:
    return {"index": index, "logprobs": None, "finish_reason": finish_reason, **fields}


def _message(reply: Completion) -> Json:
    return reply.message | {"content": reply.text or (None if reply.tool_calls else "")}


def _finish_reason(reply: Completion) -> str:
    return "tool_calls" if reply.tool_calls else "length" if reply.truncated else "stop"


def _logprobs(reply: Completion) -> Json:
    if reply.logprobs is None:
        return {}
    tokens = [
        _token(each.token, each.logprob) | {"top_logprobs": [_token(*t) for t in each.top.items()]}
        for each in reply.logprobs
    ]
    return {"logprobs": {"content": tokens}}


def _token(text: str, logprob: float) -> Json:
    return {"token": text, "logprob": max(logprob, _LOWEST_LOGPROB), "bytes": None}


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }


def _event(body: object) -> str:
    return f"data: {to_json(body)}\n\n"
