"""A request to `/v1/responses`, and the chat request that means the same."""

import base64
import re
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json

from tot.serve.errors import ApiError, unsupported
from tot.serve.replies import Json, to_json
from tot.serve.request import MAX_MESSAGES, SENT_BACK, ChatRequest, parse

_SEND_IT_ALL = "this server keeps no conversation. Send all of it as 'input', each time."
_STORED = ("previous_response_id", "conversation", "prompt")
_SEAL = "tot:"

# What a chat request calls each field.
_OUR_NAMES = {
    "messages": "input",
    "response_format": "text.format",
    "max_completion_tokens": "max_output_tokens",
    "reasoning_effort": "reasoning.effort",
    "verbosity": "text.verbosity",
}
_CHAT_FIELD = re.compile(rf"'({'|'.join(_OUR_NAMES)})\b[^']*'")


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
        text, choice = self.text or {}, self.tool_choice
        translated = {
            "messages": self._messages(),
            "max_completion_tokens": self.max_output_tokens,
            "tools": [_tool(each, "tools") for each in self.tools or ()],
            "tool_choice": _tool(choice, "tool_choice") if isinstance(choice, dict) else choice,
            "response_format": _format(text.get("format")),
            "verbosity": text.get("verbosity"),
            "reasoning_effort": (self.reasoning or {}).get("effort"),
        }
        given = {field: value for field, value in translated.items() if value is not None}
        try:
            return parse(ChatRequest, others | given)
        except ApiError as error:
            raise in_our_names(error) from None

    def _messages(self) -> list[Json]:
        turns: list[Json] = []
        if self.instructions:
            turns.append({"role": "system", "content": self.instructions})
        if isinstance(self.input, str):
            return [*turns, {"role": "user", "content": self.input}]
        for number, item in enumerate(self.input or ()):
            _add(item, turns, f"input[{number}]")
        return turns


def in_our_names(error: ApiError) -> ApiError:
    """Have an error about a chat request name the fields of this API."""
    if error.param and (name := _OUR_NAMES.get(error.param.partition("[")[0])):
        error.param = name
        error.args = (_CHAT_FIELD.sub(lambda field: f"'{_OUR_NAMES[field[1]]}'", str(error)),)
    return error


def sealed(fields: Json) -> str:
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
        case {
            "type": "message",
            "role": "user" | "system" | "developer" as role,
            "content": content,
        }:
            # Many chat templates have no place for a developer.
            role = "user" if role == "user" else "system"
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


def _part(part: object, place: str) -> Json:
    match part:
        case {"type": "input_text" | "output_text" | "text", "text": str(text)} | {
            "type": "refusal",
            "refusal": str(text),
        }:
            return {"type": "text", "text": text}
        case {"type": "input_image", "image_url": str(url), **more} if url.startswith(
            "data:image/"
        ):
            detail = {"detail": more["detail"]} if more.get("detail") else {}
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
    return {"type": "function", "function": {k: tool[k] for k in keys if tool.get(k) is not None}}


def _format(wanted: Any) -> Any:
    if isinstance(wanted, dict) and wanted.get("type") == "json_schema":
        return {"type": "json_schema", "json_schema": wanted}
    return wanted
