"""An answer on the wire: one JSON object, or a stream of chunks."""

import json
import time
from collections.abc import Mapping
from typing import Any

import anyio
from starlette.responses import Response
from starlette.types import Send

from tot.core.calls import Completion
from tot.core.usage import Usage
from tot.engine.record import SearchRecord
from tot.events import Added, Event, Noted, Scored
from tot.export.labels import one_line
from tot.serve.errors import ApiError

PING_SECONDS = 1.0
TRANSFER_SECONDS = 60
"""How long a client may take to send its request, or to take a part of its answer."""

_LINE_WIDTH = 120


def json_response(body: object, status: int = 200, **headers: Any) -> Response:
    """Return JSON in ASCII, which can carry any text that a model wrote."""
    return Response(_dump(body), status, headers, "application/json")


def error_response(error: ApiError) -> Response:
    """Return an error in OpenAI's form."""
    return json_response(error.body, error.status, **error.headers)


class WholeReply:
    """Sends one `chat.completion` when the search has ended.

    Args:
        send: The connection.
        model: The request's `model`.
        run: The run's id, address and seed.
    """

    def __init__(self, send: Send, model: str, run: Mapping[str, Any]) -> None:
        self._connection: Send | None = send
        self._run = run
        self._head = {"id": run["id"], "created": int(time.time()), "model": model}

    async def progress(self, event: Event) -> None:
        """Tell the client of an event, if it can be told."""

    async def answer(self, reply: Completion, record: SearchRecord) -> None:
        """Send the answer, and end."""
        choice = {"message": _message(reply), "finish_reason": _finish_reason(reply)}
        body = self._body("chat.completion", choice, usage=_usage(record.usage))
        await self._respond(json_response(body | self._about(record)))

    async def fail(self, error: ApiError, record: SearchRecord | None) -> None:
        """Send an error, and end."""
        body = error.body | self._about(record)
        await self._respond(json_response(body, error.status, **error.headers))

    def _body(self, kind: str, choice: Mapping[str, Any] | None, **more: object) -> dict[str, Any]:
        choices = [] if choice is None else [{"index": 0, "logprobs": None, **choice}]
        return {**self._head, "object": kind, "choices": choices, **more}

    def _about(self, record: SearchRecord | None) -> dict[str, Any]:
        if record is None:
            return {}
        outcome = {
            "stop_reason": record.stop_reason,
            "share": record.share,
            "calls": record.usage.calls,
            "billed_dollars": record.billed.cost,
            "notes": list(record.notes),
        }
        return {"tot": {**self._run, **outcome}}

    async def _respond(self, response: Response) -> None:
        await self._start(response.status_code, response.raw_headers)
        await self._send({"type": "http.response.body", "body": response.body})

    async def _start(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        headers = [*headers, (b"x-request-id", self._run["id"].encode())]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _send(self, message: dict[str, Any]) -> None:
        """Send a message whole, or give the connection up."""
        if self._connection is None:
            return
        with anyio.move_on_after(TRANSFER_SECONDS, shield=True):
            await self._connection(message)
            return
        self._connection = None


class StreamedReply(WholeReply):
    """Sends progress as `reasoning_content`, then the answer.

    The response starts with the first thought or ping, so a quick failure still gets its status.
    """

    def __init__(self, send: Send, model: str, run: Mapping[str, Any], *, usage: bool) -> None:
        super().__init__(send, model, run)
        self._with_usage = usage
        self._started = self._ending = False
        self._early_notes = ""
        self._writing = anyio.Lock(fast_acquire=True)

    async def ping(self) -> None:
        """Keep proxies and clients from giving up, until the answer or an error is sent."""
        await anyio.sleep(PING_SECONDS)
        while not self._ending:
            await self._write(": ping\n\n")
            await anyio.sleep(PING_SECONDS)

    async def progress(self, event: Event) -> None:
        """Send a line for each thought, score and note."""
        if line := _describe(event):
            chunk = self._chunk({"reasoning_content": f"{line}\n\n"})
            if isinstance(event, Noted) and not self._started:  # an error may follow
                self._early_notes += chunk
            else:
                await self._write(chunk)

    async def answer(self, reply: Completion, record: SearchRecord) -> None:
        """Send the answer, why it ended, what the search used, and the end."""
        self._ending = True
        delta = _message(reply)
        del delta["role"]
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [{**call, "index": index} for index, call in enumerate(calls)]
        events = [self._chunk(delta), self._chunk({}, _finish_reason(reply), **self._about(record))]
        if self._with_usage:
            usage = _usage(record.usage)
            events.append(_event(self._body("chat.completion.chunk", None, usage=usage)))
        await self._write("".join(events) + "data: [DONE]\n\n", last=True)

    async def fail(self, error: ApiError, record: SearchRecord | None) -> None:
        """Send an error. Once the stream has begun it is an event, which makes the SDK raise."""
        self._ending = True
        if self._started:
            await self._write(_event(error.body | self._about(record)), last=True)
        else:
            await super().fail(error, record)

    def _chunk(self, delta: Mapping[str, Any], finish: str | None = None, **more: object) -> str:
        choice = {"delta": delta, "finish_reason": finish}
        return _event(self._body("chat.completion.chunk", choice, **more))

    async def _write(self, text: str, *, last: bool = False) -> None:
        async with self._writing:
            if not self._started:
                self._started = True
                await self._start(200, _STREAM_HEADERS)
                text = self._chunk({"role": "assistant", "content": ""}) + self._early_notes + text
            body = {"type": "http.response.body", "body": text.encode(), "more_body": not last}
            await self._send(body)


_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or nginx holds the pings back
]


def _describe(event: Event) -> str | None:
    """Each line names its node, since LiteLLM gives up on a stream of equal chunks."""
    match event:
        case Added(node) if isinstance(answer := getattr(node.state, "answer", None), str):
            return f"Sample {node.id}: {one_line(answer, _LINE_WIDTH)}"
        case Added(node):
            return (
                f"Thought {node.id}, step {node.depth}: {one_line(node.thought.text, _LINE_WIDTH)}"
            )
        case Scored(node, score) if score is not None:
            return f"Number {node.id} scores {score:.2f}."
        case Noted(text):
            return text
    return None


def _message(reply: Completion) -> dict[str, Any]:
    return reply.message | {"content": reply.text or (None if reply.tool_calls else "")}


def _finish_reason(reply: Completion) -> str:
    return "tool_calls" if reply.tool_calls else "length" if reply.truncated else "stop"


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }


def _event(body: object) -> str:
    return f"data: {_dump(body)}\n\n"


_dump = json.JSONEncoder(separators=(",", ":")).encode
