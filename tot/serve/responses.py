"""`POST /v1/responses`, as a translation to a chat request and back."""

import base64
import json
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json

from tot.core.calls import Completion
from tot.core.usage import Usage
from tot.serve.errors import ApiError, unsupported
from tot.serve.replies import Exchange, Json, to_json
from tot.serve.request import MAX_MESSAGES, SENT_BACK, ChatRequest, parse, without_nulls

_SEND_IT_ALL = "this server keeps no conversation. Send all of it as 'input', each time."
_STORED = ("previous_response_id", "conversation", "prompt")
_SEAL = "tot:"

# This API's names for a chat request's fields.
_OUR_NAMES = {
    "messages": "input",
    "response_format": "text.format",
    "max_completion_tokens": "max_output_tokens",
    "reasoning_effort": "reasoning.effort",
    "verbosity": "text.verbosity",
}
# A failed response has one of a few fixed codes. The error event before it has the exact one.
_FAILURE_CODES = {400: "invalid_prompt", 429: "rate_limit_exceeded"}


class ResponsesRequest(BaseModel):
    """The fields that differ from a chat request's. That checks them further, and all others."""

    model_config = ConfigDict(strict=True, extra="allow")

    input: str | Annotated[list[Json], Field(max_length=4 * MAX_MESSAGES)] | None = None
    instructions: str | None = None
    max_output_tokens: int | None = None
    tools: list[Json] | None = None
    tool_choice: str | Json | None = None
    text: Json | None = None
    reasoning: Json | None = None
    include: list[str] | None = None

    def as_chat(self) -> ChatRequest:
        """Translate it, or raise `ApiError`."""
        others = self.model_extra or {}
        for field in _STORED:
            if others.get(field) is not None:
                raise unsupported(field, f"is not supported: {_SEND_IT_ALL}")
        if others.get("n") not in (None, 1):
            raise unsupported("n", "is only for /v1/chat/completions.")
        if others.get("top_logprobs") or "message.output_text.logprobs" in (self.include or ()):
            raise unsupported("top_logprobs", "is only for /v1/chat/completions.")
        turns = [{"role": "system", "content": self.instructions}] if self.instructions else []
        if isinstance(self.input, str):
            turns.append({"role": "user", "content": self.input})
        else:
            for number, item in enumerate(self.input or ()):
                _add(item, turns, f"input[{number}]")
        text, choice = self.text or {}, self.tool_choice
        if isinstance(form := text.get("format"), dict):
            form = {"type": form.get("type"), "json_schema": form if "schema" in form else None}
        translated = {
            "messages": turns,
            "max_completion_tokens": self.max_output_tokens,
            "tools": [_tool(each, "tools") for each in self.tools or ()],
            "tool_choice": _tool(choice, "tool_choice") if isinstance(choice, dict) else choice,
            "response_format": form,
            "verbosity": text.get("verbosity"),
            "reasoning_effort": (self.reasoning or {}).get("effort"),
        }
        return parse(ChatRequest, others | without_nulls(translated))


class ResponsesExchange(Exchange):
    """A stream gives progress as a summary of reasoning, if the client asks for one."""

    id_prefix = "resp_"

    def read(self, body: bytes) -> None:
        """Translate the request."""
        self._asked = parse(ResponsesRequest, body)
        self.request = self._asked.as_chat()
        self.wants_progress = bool((self._asked.reasoning or {}).get("summary"))
        self._numbers = count()
        self._reasoning = _item("reasoning", "rs", summary=[])
        self._progress = ""

    async def fail(self, error: ApiError) -> None:
        """Name fields as the client did: `input` for `messages`, and so on."""
        if name := _OUR_NAMES.get(theirs := (error.param or "").partition("[")[0]):
            error.param = name
            error.args = (re.sub(f"^'{theirs}[^']*'", f"'{name}'", str(error)),)
        await super().fail(error)

    def whole(self, replies: Sequence[Completion], usage: Usage) -> Json:
        """Return the response."""
        (reply,) = replies
        is_cut = reply.truncated and not reply.tool_calls
        status = "incomplete" if is_cut else "completed"
        return self._response(
            status,
            output=list(self._items(reply, status)),
            incomplete_details={"reason": "max_output_tokens"} if is_cut else None,
            usage=_usage(usage),
            **self.about,
        )

    def opening(self) -> str:
        """Announce the response."""
        begun = self._response("in_progress")
        return self._event("created", response=begun) + self._event("in_progress", response=begun)

    def thought(self, line: str) -> str:
        """Add to the summary, which the first line opens."""
        events = ""
        place = {"item_id": self._reasoning["id"], "output_index": 0, "summary_index": 0}
        if not self._progress:
            events += self._event("output_item.added", output_index=0, item=self._reasoning)
            events += self._event("reasoning_summary_part.added", **place, part=_summary(""))
        self._progress += line
        return events + self._event("reasoning_summary_text.delta", **place, delta=line)

    def ending(self, replies: Sequence[Completion], usage: Usage) -> str:
        """Give each item, and then the whole response."""
        response = self.whole(replies, usage)
        events: list[str] = []
        for index, item in enumerate(response["output"]):
            events += self._filling(item, index)
            events.append(self._event("output_item.done", output_index=index, item=item))
        return "".join(events) + self._event(response["status"], response=response)

    def failure(self, error: ApiError) -> str:
        """Give an error event, for which the openai SDK raises, and then the failed response."""
        fields = {"type": "error", "message": str(error), "code": error.code, "param": error.param}
        cause = {"code": _FAILURE_CODES.get(error.status, "server_error"), "message": str(error)}
        failed = self._response("failed", error=cause, **self.about)
        return self._write(fields | error.body) + self._event("failed", response=failed)

    def _response(self, status: str, **more: object) -> Json:
        asked, chat = self._asked, self.request
        return {
            "id": self.id,
            "object": "response",
            "created_at": self._created,
            "model": chat.model,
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
        reasoning = _sealed(dict(reply.provider_fields)) if reply.provider_fields else None
        if reasoning or self._progress:
            summary = [_summary(self._progress)] if self._progress else []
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
                item["id"] += _sealed(item | {"reasoning": reasoning if reply.tool_calls else None})
            reasoning = None
            yield item | {"status": status}

    def _filling(self, item: Json, index: int) -> Iterator[str]:
        """Give the events that open an item and fill it in."""
        event = partial(self._event, item_id=item["id"], output_index=index)
        added = partial(self._event, "output_item.added", output_index=index)
        match item:
            case {"type": "reasoning", "summary": [part]}:  # which `thought` has opened
                yield event("reasoning_summary_text.done", summary_index=0, text=part["text"])
                yield event("reasoning_summary_part.done", summary_index=0, part=part)
            case {"type": "reasoning"}:
                yield added(item=self._reasoning)
            case {"type": "message", "content": [{"text": text} as part]}:
                yield added(item=item | {"content": [], "status": "in_progress"})
                yield event("content_part.added", content_index=0, part=_output_text(""))
                yield event("output_text.delta", content_index=0, delta=text, logprobs=[])
                yield event("output_text.done", content_index=0, text=text, logprobs=[])
                yield event("content_part.done", content_index=0, part=part)
            case {"type": "function_call", "name": name, "arguments": text}:
                yield added(item=item | {"arguments": "", "status": "in_progress"})
                yield event("function_call_arguments.delta", delta=text)
                yield event("function_call_arguments.done", name=name, arguments=text)

    def _event(self, kind: str, /, **fields: object) -> str:
        return self._write({"type": f"response.{kind}", **fields})

    def _write(self, event: Json) -> str:
        data = to_json(event | {"sequence_number": next(self._numbers)})
        return f"event: {event['type']}\ndata: {data}\n\n"


def _sealed(fields: Json) -> str:
    """Pack what a client will send back, so that the server keeps nothing. It is only encoded."""
    return _SEAL + base64.urlsafe_b64encode(to_json(fields).encode()).decode()


def _unsealed(text: object) -> Json:
    """What another server has packed is of no use here, and gives nothing."""
    if isinstance(text, str) and text.startswith(_SEAL):
        with suppress(ValueError):
            if isinstance(fields := from_json(base64.urlsafe_b64decode(text[len(_SEAL) :])), dict):
                return fields
    return {}


def _add(item: Json, turns: list[Json], place: str) -> None:
    """Add an item. A model's reasoning, message and calls are three items, and one chat turn."""
    match {"type": "message"} | item:
        case {"type": "reasoning"}:  # its summary is our progress, which no model should read
            if fields := _unsealed(item.get("encrypted_content")):
                kept = {name: fields[name] for name in SENT_BACK if name in fields}
                turns.append({"role": "assistant", **kept, "signed": fields.get("tool_calls")})
        case {"type": "message", "role": "assistant", "content": content}:
            if not _is_the_models(turns) or "content" in turns[-1]:
                turns.append({"role": "assistant"})
            turns[-1]["content"] = _content(content, place)
        case {"type": "message", "role": "user" | "system" | "developer", "content": content}:
            # Many chat templates have no place for a developer.
            role = "user" if item["role"] == "user" else "system"
            turns.append({"role": role, "content": _content(content, place)})
        case {"type": "function_call", "call_id": str(id_), "name": str(), "arguments": str()}:
            if not _is_the_models(turns):
                turns.append({"role": "assistant"})
            function = {"name": item["name"], "arguments": item["arguments"]}
            call = {"id": id_, "type": "function", "function": function}
            turns[-1].setdefault("tool_calls", []).append(call | _signature(turns[-1], id_))
        case {"type": "function_call_output", "call_id": str(id_), "output": output}:
            turns.append({"role": "tool", "tool_call_id": id_, "content": _content(output, place)})
        case {"type": "item_reference", "id": str(id_)} if not id_.startswith("rs_"):
            if not (cited := _unsealed(id_[id_.find(_SEAL) :])):
                raise unsupported(place, f"is not from here. Set 'store' to false: {_SEND_IT_ALL}")
            _add({"type": "reasoning", "encrypted_content": cited.get("reasoning")}, turns, place)
            _add(cited, turns, place)
        case {"type": "item_reference", "id": str()}:
            pass  # the item after a reasoning item carries it
        case _:
            raise unsupported(place, "must be a whole message, function call or function's output.")


def _is_the_models(turns: list[Json]) -> bool:
    return bool(turns) and turns[-1]["role"] == "assistant"


def _signature(turn: Json, call_id: str) -> Json:
    """Gemini signs each call, and wants the signature back on it."""
    for call in signed if isinstance(signed := turn.get("signed"), list) else ():
        match call:
            case {"id": signed_id, "extra_content": signature} if signed_id == call_id:
                return {"extra_content": signature}
    return {}


def _content(content: object, place: str) -> str | list[Json]:
    if isinstance(content, str):
        return content
    parts = [_part(part, place) for part in (content if isinstance(content, list) else [None])]
    if all(part["type"] == "text" for part in parts):  # not every server takes a list
        return "\n".join(part["text"] for part in parts)
    return parts


def _part(part: Any, place: str) -> Json:
    match part:
        case {"type": "input_text" | "output_text" | "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "refusal", "refusal": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "input_image", "image_url": str(url)} if url.startswith("data:image/"):
            detail = {"detail": part["detail"]} if part.get("detail") else {}
            return {"type": "image_url", "image_url": {"url": url, **detail}}
    raise unsupported(place, "may hold only text, and pictures whose image_url is a data: URL.")


def _tool(tool: Json, field: str) -> Json:
    if (kind := tool.get("type")) != "function":
        raise unsupported(
            field,
            f"has one of the type {kind!r:.40}, but this server runs no tools. "
            "Offer it as a function, and run it in the client.",
        )
    keys = ("name", "description", "parameters", "strict")
    return {"type": "function", "function": without_nulls({key: tool.get(key) for key in keys})}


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
