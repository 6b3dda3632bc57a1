"""Reading one choice of a chat completion: its text, reasoning, tool calls and logprobs."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tot.base.text import encodable
from tot.core.calls import Completion, TokenLogprob, with_tool_calls
from tot.models.sending.failures import Failure, classify

_BROKEN_OFF = ("error", "insufficient_system_resource", "abort")
# Signed reasoning, which OpenRouter, Gemini and LiteLLM want back in the history.
_SENT_BACK = ("reasoning_details", "extra_content", "thinking_blocks")

Redact = Callable[[str], str]


def read_choice(choice: object, redact: Redact) -> Completion:
    """Return the completion in a choice, or raise `Failure`."""
    if not isinstance(choice, dict):
        raise Failure("garbled", "a choice is not an object")
    finish, message = choice.get("finish_reason"), choice.get("message")
    if choice.get("error") or finish in _BROKEN_OFF:
        raise classify(choice.get("error") or f"the reply broke off: {finish}", 200, {})
    if finish == "content_filter":
        raise Failure("filtered", "finish_reason is content_filter")
    if not isinstance(message, dict):
        if finish == "length":  # Gemini, when thinking took every token
            return Completion("", truncated=True)
        raise Failure("garbled", "a choice has no message")
    content = message.get("content")
    if not isinstance(content, str | list | None):
        raise Failure("garbled", "a message's content is not text")
    if not content and isinstance(refusal := message.get("refusal"), str) and refusal:
        raise Failure("filtered", refusal)
    reasoning = (
        _text_of(message.get("reasoning_content"))
        or _text_of(message.get("reasoning"))
        or "".join([_text_of(part.get("thinking")) for part in _objects(content)])
    )
    written = _text_of(content)
    completion = Completion(
        text := redact(written),
        reasoning=redact(reasoning),
        truncated=finish in ("length", "max_tokens", "model_length"),
        # Tokens would spell out a key that was taken out of the text.
        logprobs=read_logprobs(choice.get("logprobs")) if text == written else None,
    )
    if message.get("tool_calls") or any(map(message.get, _SENT_BACK)):
        return _with_calls_and_fields(completion, _cleaned(message, redact))
    return completion


def read_logprobs(logprobs: object) -> tuple[TokenLogprob, ...] | None:
    """Return every token, or None: with one missing, a sum or a position would be wrong."""
    if not logprobs:
        return None
    tokens = []
    for entry in _objects(logprobs.get("content") if isinstance(logprobs, dict) else logprobs):
        if not _is_token(entry):
            return None
        top: dict[str, float] = {}
        likeliest = filter(_is_token, _objects(entry.get("top_logprobs")))
        for other in sorted(likeliest, key=_logprob_of, reverse=True):
            top.setdefault(other["token"], _logprob_of(other))  # two tokens may have one text
        tokens.append(TokenLogprob(entry["token"], _logprob_of(entry), top))
    return tuple(tokens) or None


def _is_token(entry: dict[str, Any]) -> bool:
    logprob = entry.get("logprob", "missing")
    is_number = logprob is None or (isinstance(logprob, int | float) and logprob < 1)
    return is_number and isinstance(entry.get("token"), str)


def _logprob_of(entry: dict[str, Any]) -> float:
    """JSON has no infinity, and some servers write null for it."""
    return -math.inf if entry["logprob"] is None else entry["logprob"]


def _cleaned(message: dict[str, Any], redact: Redact) -> dict[str, Any]:
    """Return a copy with no key in it, and nothing that strict JSON cannot hold."""
    text = encodable(redact(json.dumps(message, ensure_ascii=False)))
    return dict(json.loads(text, parse_constant=lambda _: None))


def _with_calls_and_fields(completion: Completion, message: dict[str, Any]) -> Completion:
    calls = [
        call | {"id": str(call.get("id") or f"call_{number}")}
        for number, call in enumerate(_objects(message.get("tool_calls")))
    ]
    completion = with_tool_calls(completion, map(_parts_of_call, calls))
    fields = {name: message[name] for name in _SENT_BACK if message.get(name)}
    if calls and isinstance(message.get("reasoning_content"), str):  # DeepSeek wants even ""
        fields["reasoning_content"] = message["reasoning_content"]
    signatures = {call["id"]: call["extra_content"] for call in calls if "extra_content" in call}
    if signatures and completion.tool_calls:  # Gemini signs the calls themselves
        fields["tool_calls"] = [
            call | {"extra_content": signatures[call["id"]]} if call["id"] in signatures else call
            for call in completion.message["tool_calls"]
        ]
    return replace(completion, provider_fields=fields or None)


def _parts_of_call(call: dict[str, Any]) -> tuple[str, str, object]:
    function = call.get("function")
    if not isinstance(function, dict):
        return call["id"], "", json.dumps(call)
    return call["id"], _text_of(function.get("name")), function.get("arguments")


def _text_of(content: object) -> str:
    if isinstance(content, str):
        return content
    if not content:
        return ""
    return "".join(text for part in _objects(content) if isinstance(text := part.get("text"), str))


def _objects(values: object) -> list[dict[str, Any]]:
    return [each for each in values if isinstance(each, dict)] if isinstance(values, list) else []
