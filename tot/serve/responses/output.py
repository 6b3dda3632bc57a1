"""The answer to `POST /v1/responses`: a `response`, or its events."""

import json
import secrets
from collections.abc import Iterator, Sequence
from itertools import count

from tot.core.calls import Completion
from tot.core.usage import Usage
from tot.serve.errors import ApiError
from tot.serve.replies import Exchange, Json, to_json
from tot.serve.request import parse
from tot.serve.responses.input import ResponsesRequest, in_our_names, sealed

# A failed response has one of a few fixed codes. The error event before it has the exact one.
_FAILURE_CODES = {400: "invalid_prompt", 429: "rate_limit_exceeded"}


class ResponsesExchange(Exchange):
    """A stream gives progress as a summary of reasoning, if the client asks for one."""

    id_prefix = "resp_"

    def __init__(self, body: bytes) -> None:
        self._asked = parse(ResponsesRequest, body)
        wants_summary = bool((self._asked.reasoning or {}).get("summary"))
        super().__init__(self._asked.as_chat(), wants_progress=wants_summary)
        self._numbers = count()
        self._reasoning = _item("reasoning", "rs", summary=[])
        self._progress: list[str] = []

    def whole(self, replies: Sequence[Completion], usage: Usage, about: Json) -> Json:
        """Return the response."""
        (reply,) = replies
        is_cut = reply.truncated and not reply.tool_calls
        status = "incomplete" if is_cut else "completed"
        return self._response(
            status,
            output=list(self._items(reply, status)),
            incomplete_details={"reason": "max_output_tokens"} if is_cut else None,
            usage=_usage(usage),
            **about,
        )

    def opening(self) -> str:
        """Announce the response."""
        begun = self._response("in_progress")
        return self._event("created", response=begun) + self._event("in_progress", response=begun)

    def thought(self, line: str) -> str:
        """Add to the summary, which the first line opens."""
        events, place = "", self._summary_place
        if not self._progress:
            events += self._event("output_item.added", output_index=0, item=self._reasoning)
            events += self._event("reasoning_summary_part.added", **place, part=_summary(""))
        self._progress.append(line)
        return events + self._event("reasoning_summary_text.delta", **place, delta=line)

    def ending(self, replies: Sequence[Completion], usage: Usage, about: Json) -> str:
        """Give each item, and then the whole response."""
        response = self.whole(replies, usage, about)
        events: list[str] = []
        for index, item in enumerate(response["output"]):
            events += self._filling(item, index)
            events.append(self._event("output_item.done", output_index=index, item=item))
        return "".join(events) + self._event(response["status"], response=response)

    def failure(self, error: ApiError, about: Json) -> str:
        """Give an error event, for which the openai SDK raises, and then the failed response."""
        fields = {"type": "error", "message": str(error), "code": error.code, "param": error.param}
        cause = {"code": _FAILURE_CODES.get(error.status, "server_error"), "message": str(error)}
        failed = self._response("failed", error=cause, **about)
        return self._write(fields | error.body) + self._event("failed", response=failed)

    def reworded(self, error: ApiError) -> ApiError:
        """Name `input` for `messages`, and so on."""
        return in_our_names(error)

    def _response(self, status: str, **more: object) -> Json:
        asked, chat = self._asked, self.request
        return {
            "id": self.id,
            "object": "response",
            "created_at": self._created,
            "model": self._model,
            "status": status,
            "output": [],
            "error": None,
            "incomplete_details": None,
            "usage": None,
            "instructions": asked.instructions,
            "max_output_tokens": asked.max_output_tokens,
            "temperature": chat.temperature,
            "top_p": chat.top_p,
            "tools": asked.tools or [],
            "tool_choice": asked.tool_choice or "auto",
            "parallel_tool_calls": chat.parallel_tool_calls is not False,
            "text": asked.text or {"format": {"type": "text"}},
            "metadata": {},
            "store": False,
            **more,
        }

    def _items(self, reply: Completion, status: str) -> Iterator[Json]:
        reasoning = sealed(dict(reply.provider_fields)) if reply.provider_fields else None
        if reasoning or self._progress:
            summary = [_summary("".join(self._progress))] if self._progress else []
            yield self._reasoning | {"summary": summary, "encrypted_content": reasoning}
        items = []
        if reply.text or not reply.tool_calls:
            content = [_output_text(reply.text)]
            items.append(_item("message", "msg", role="assistant", content=content))
        for call in reply.tool_calls:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            items.append(_item("function_call", "fc", call_id=call.id, **function))
        for item in items:
            # Unless `store` is false a client may cite an item by its id alone, so the id holds it.
            if (self._asked.model_extra or {}).get("store") is not False:
                item["id"] += sealed(item | {"reasoning": reasoning if reply.tool_calls else None})
            reasoning = None
            yield item | {"status": status}

    def _filling(self, item: Json, index: int) -> Iterator[str]:
        """Give the events that open an item and fill it in."""
        place = {"item_id": item["id"], "output_index": index}
        match item:
            case {"type": "reasoning", "summary": [part]}:
                place = self._summary_place
                yield self._event("reasoning_summary_text.done", **place, text=part["text"])
                yield self._event("reasoning_summary_part.done", **place, part=part)
            case {"type": "reasoning"}:
                yield self._event("output_item.added", output_index=index, item=self._reasoning)
            case {"type": "message", "content": [{"text": text} as part]}:
                empty = item | {"content": [], "status": "in_progress"}
                place["content_index"] = 0
                yield self._event("output_item.added", output_index=index, item=empty)
                yield self._event("content_part.added", **place, part=_output_text(""))
                yield self._event("output_text.delta", **place, delta=text, logprobs=[])
                yield self._event("output_text.done", **place, text=text, logprobs=[])
                yield self._event("content_part.done", **place, part=part)
            case {"type": "function_call", "name": name, "arguments": text}:
                empty = item | {"arguments": "", "status": "in_progress"}
                yield self._event("output_item.added", output_index=index, item=empty)
                yield self._event("function_call_arguments.delta", **place, delta=text)
                yield self._event(
                    "function_call_arguments.done", **place, name=name, arguments=text
                )

    @property
    def _summary_place(self) -> Json:
        return {"item_id": self._reasoning["id"], "output_index": 0, "summary_index": 0}

    def _event(self, kind: str, /, **fields: object) -> str:
        return self._write({"type": f"response.{kind}", **fields})

    def _write(self, event: Json) -> str:
        data = to_json(event | {"sequence_number": next(self._numbers)})
        return f"event: {event['type']}\ndata: {data}\n\n"


def _item(kind: str, prefix: str, **fields: object) -> Json:
    return {"type": kind, "id": f"{prefix}_{secrets.token_hex(12)}", **fields}


def _summary(text: str) -> Json:
    return {"type": "summary_text", "text": text}


def _output_text(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _usage(usage: Usage) -> Json:
    cached = {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens}
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": cached,
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.tokens,
    }
