"""Replies as the cache keeps them: one entry a sample, each with its share of the bill.

So a call for three samples and three calls for one find each other's replies.
"""

import json
import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from itertools import accumulate
from typing import Any

from tot.base.text import encodable
from tot.core.calls import Completion, Reply, Request, TokenLogprob, ToolCall, text_of
from tot.core.usage import Usage, estimate_tokens
from tot.models.cache import cache_key
from tot.models.requests import RewardRequest

_CHAT_TEMPLATE_TOKENS = 64
_TURN_TOKENS = 16
_TOOL_PREAMBLE_TOKENS = 512
_IMAGE_TOKENS = 4_000
_LOWEST_LOGPROB = -9999.0  # JSON has no infinity, and OpenAI writes this for it
# The tags that model families put around their reasoning.
_CLOSING = {
    "<think>": "</think>",
    "[THINK]": "[/THINK]",
    "<seed:think>": "</seed:think>",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
}
# A prompt may also ask for these as the form of its answer.
_ORDINARY_WORDS = ("<thinking>", "<thought>")
_OPENING = {tag: opening for opening, closing in _CLOSING.items() for tag in (opening, closing)}
_TAG = re.compile("|".join(map(re.escape, _OPENING)))

Entry = dict[str, Any]
"""A sample as it is stored. Prompt tokens are the whole call's, and the rest its own share.

`ends_call` marks the last sample of a reply that fell short, so that a rerun's call ends there too.
"""


def sample_keys(identity: dict[str, Any], request: Request) -> list[str]:
    """Return the cache key of each sample that `request` asks for."""
    settings = {
        "temperature": None if request.temperature is None else float(request.temperature),
        "max_tokens": request.max_tokens,
        "stop": list(request.stop) or None,
        "json_schema": request.json_schema,
        "grammar": request.grammar,
        "prefill": request.prefill or None,
        "logprobs": request.logprobs,
        "tools": list(request.tools) or None,
        "top_p": None if request.top_p is None else float(request.top_p),
        "extra": request.extra or None,
        "reward": request.reward if isinstance(request, RewardRequest) else None,
        "schema_options": request.schema_options or None,
    }
    # Unset settings are left out, so that adding a new one keeps every old key.
    chosen = {name: value for name, value in settings.items() if value is not None}
    stem = cache_key(identity, request.messages, chosen, request.seed)
    return [f"{stem}:{request.index + offset}" for offset in range(request.n)]


def split_reply(request: Request, reply: Reply) -> list[Entry]:
    """Turn a reply into entries whose shares add up to its usage."""
    raw = list(reply.completions[: request.n]) or [Completion("")]
    raw = [set_reasoning_apart(completion, request) for completion in raw]
    usage = _fill_in(reply.usage, request, raw)
    count, cached = len(raw), min(usage.cached_tokens, usage.prompt_tokens)
    entries = []
    for position, completion in enumerate(_tidy(each, request.stop) for each in raw):
        entry: Entry = {
            "text": completion.text,
            "reasoning": completion.reasoning,
            "truncated": completion.truncated,
            "prompt_tokens": usage.prompt_tokens,
            "cached_tokens": cached,
            "completion_tokens": (usage.completion_tokens + position) // count,
            "reasoning_tokens": (usage.reasoning_tokens + position) // count,
            "cost": None if reply.cost is None else reply.cost / count,
            "estimated": usage.estimated,
            "ends_call": position + 1 == count < request.n,
        }
        optional = {
            "tool_calls": list(map(asdict, completion.tool_calls)),
            "broken_tool_calls": list(completion.broken_tool_calls),
            "provider_fields": completion.provider_fields,
            "cache_write_tokens": min(usage.cache_write_tokens, usage.prompt_tokens - cached),
            "service_tier": usage.service_tier,
        }
        if completion.logprobs is not None:
            entry["logprobs"] = [[t.token, t.logprob, t.top] for t in completion.logprobs]
        entries.append(entry | {name: value for name, value in optional.items() if value})
    return entries


def completion_of(entry: Entry) -> Completion:
    """Read an entry's completion, passing over any field that a later release has added."""
    logprobs = entry.get("logprobs")
    return Completion(
        entry["text"],
        reasoning=entry.get("reasoning", ""),
        truncated=entry.get("truncated", False),
        logprobs=None if logprobs is None else tuple(TokenLogprob(*t[:3]) for t in logprobs),
        tool_calls=tuple(
            ToolCall(call["id"], call["name"], deepcopy(call["arguments"]))
            for call in entry.get("tool_calls", ())
        ),
        broken_tool_calls=tuple(entry.get("broken_tool_calls", ())),
        provider_fields=entry.get("provider_fields"),
    )


def usage_of(entries: Sequence[Entry]) -> Usage:
    """Return the usage of one call that gave these entries, with the server's cost if it said."""
    costs = [entry["cost"] for entry in entries if entry.get("cost") is not None]
    return Usage(
        calls=1,
        completions=len(entries),
        prompt_tokens=entries[0]["prompt_tokens"],
        cached_tokens=entries[0].get("cached_tokens", 0),
        cache_write_tokens=entries[0].get("cache_write_tokens", 0),
        service_tier=entries[0].get("service_tier"),
        completion_tokens=sum(entry["completion_tokens"] for entry in entries),
        reasoning_tokens=sum(entry.get("reasoning_tokens", 0) for entry in entries),
        cost=sum(costs) if len(costs) == len(entries) else None,
        estimated=any(entry.get("estimated") for entry in entries),
    )


def estimate_prompt(request: Request) -> int:
    """Guess the tokens of a request's text."""
    return estimate_tokens(prompt_text(request))


def most_prompt_tokens(request: Request) -> int:
    """Return the most tokens that a request's prompt can take. No token is shorter than a byte."""
    schema = json.dumps(request.json_schema) if request.json_schema else ""
    text = prompt_text(request) + schema
    extra = _CHAT_TEMPLATE_TOKENS + _TURN_TOKENS * len(request.conversation)
    extra += _IMAGE_TOKENS * count_images(request) + _TOOL_PREAMBLE_TOKENS * bool(request.tools)
    return len(text.encode(errors="replace")) + extra


def prompt_text(request: Request) -> str:
    """Return all the text that a model reads for a request, tools' schemas and calls included."""
    if not (request.conversation or request.tools):
        return f"{request.system or ''}{request.prompt}{request.prefill or ''}"
    turns = [
        text_of(turn) + json.dumps({k: v for k, v in turn.items() if k not in ("role", "content")})
        for turn in request.conversation
    ]
    tools = json.dumps(request.tools) if request.tools else ""
    return "".join(
        [request.system or "", *(turns or [request.prompt]), request.prefill or "", tools]
    )


def count_images(request: Request) -> int:
    """Count a request's pictures, those in earlier turns included."""
    contents = (turn.get("content") for turn in request.conversation)
    parts = (part for content in contents if isinstance(content, list) for part in content)
    return len(request.images) + sum("text" not in part for part in parts)


def _fill_in(usage: Usage | None, request: Request, completions: Sequence[Completion]) -> Usage:
    """Estimate the counts that the server left out."""
    usage = usage or Usage(prompt_tokens=estimate_prompt(request), estimated=True)
    if usage.completion_tokens and not any(each.reasoning for each in completions):
        return usage
    reasoning = sum(estimate_tokens(each.reasoning) for each in completions)
    written = reasoning + sum(estimate_tokens(_written(each)) for each in completions)
    if written and not usage.completion_tokens and not isinstance(request, RewardRequest):
        usage = replace(usage, completion_tokens=written, estimated=True)
    if reasoning and not usage.reasoning_tokens:
        usage = replace(usage, reasoning_tokens=usage.completion_tokens * reasoning // written)
    return usage


def _written(completion: Completion) -> str:
    calls = [call.name + json.dumps(call.arguments) for call in completion.tool_calls]
    return "".join([completion.text, *calls, *completion.broken_tool_calls])


def _tidy(completion: Completion, stop: Sequence[str]) -> Completion:
    """Apply the stop strings, which not every server does, and make the rest fit for JSON."""
    text, truncated, logprobs = completion.text, completion.truncated, completion.logprobs
    if ends := [end for marker in stop if marker and (end := text.find(marker)) >= 0]:
        text, truncated = text[: min(ends)], False
        logprobs = logprobs and tokens_between(logprobs, 0, len(text))
    text, reasoning = encodable(text), encodable(completion.reasoning)
    if logprobs is None and (text, reasoning) == (completion.text, completion.reasoning):
        return completion
    logprobs = None if logprobs is None else tuple(map(_storable, logprobs))
    return replace(
        completion, text=text, reasoning=reasoning, truncated=truncated, logprobs=logprobs
    )


def _storable(token: TokenLogprob) -> TokenLogprob:
    """Return a token with nothing in it that JSON cannot hold."""
    top = {encodable(text): float(max(_LOWEST_LOGPROB, value)) for text, value in token.top.items()}
    return TokenLogprob(encodable(token.token), float(max(_LOWEST_LOGPROB, token.logprob)), top)


def set_reasoning_apart(completion: Completion, request: Request | None = None) -> Completion:
    """Move an inline block such as `<think>...</think>` from the text to the reasoning."""
    if not (tag := _TAG.search(completion.text)):
        return completion
    opening = _OPENING[tag[0]]
    thinking, closed, rest = completion.text.partition(_CLOSING[opening])
    if opening in _ORDINARY_WORDS:
        is_asked_for = request and opening in f"{request.messages}{request.prefill}"
        if is_asked_for or opening in rest or not rest.strip():
            return completion
    # Some chat templates open the block in the prompt, so a reply may only close it.
    only_closes = closed and opening not in thinking and not _is_mention(thinking, rest)
    if not (only_closes or thinking.lstrip().startswith(opening)):
        return completion
    reasoning = completion.reasoning + thinking.strip().removeprefix(opening).strip()
    answer = replace(completion, text=rest.lstrip(), reasoning=reasoning)
    return replace(answer, logprobs=answer.logprobs and tokens_of_text(answer))


def _is_mention(before: str, after: str) -> bool:
    """Tell whether a tag stands in quotes, in code, or as a word of a sentence."""
    if after[:1] in ("", "\n"):
        return False
    is_quoted = before[-1:] == after[0] and after[0] in "\"'`"
    is_word = re.fullmatch("[a-z] ", before[-2:]) and re.match("[.,;:]| [a-z]", after)
    return bool(is_quoted or is_word or before.count("```") % 2)


def tokens_of_text(completion: Completion) -> tuple[TokenLogprob, ...]:
    """Return the tokens of the text alone. Servers add those of reasoning, and an end of turn."""
    text, tokens = completion.text, completion.logprobs or ()
    if not (text or completion.reasoning):
        return tokens  # a call for one token still tells what else was likely
    spelled = "".join(each.token for each in tokens)
    start = spelled.rfind(text) if completion.reasoning else spelled.find(text)
    if start >= 0:
        return tokens_between(tokens, start, start + len(text))
    # Tokens that split a character do not spell the text.
    start = len(spelled) - len(text) if completion.reasoning else 0
    return tokens_between(tokens, start, len(spelled))


def tokens_between(
    tokens: Sequence[TokenLogprob], start: int, end: int
) -> tuple[TokenLogprob, ...]:
    """Return the tokens that have a part in the characters from `start` to `end`."""
    places = accumulate((len(each.token) for each in tokens), initial=0)
    return tuple(
        each
        for each, place in zip(tokens, places, strict=False)
        if place < end and (place >= start or place + len(each.token) > start)
    )
