"""Reading what a server sends, in any dialect, and telling from that which server it is.

A server that cannot continue a reply, or take a grammar, rarely says so: it answers as if it had.
So those go only to a server that is known by its address, its list of models or its replies.
"""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tot.base.text import encodable
from tot.core.calls import Completion, Reply, Request, TokenLogprob, text_of, with_tool_calls
from tot.core.usage import Usage
from tot.models.prices import named_tier
from tot.models.requests import RewardRequest
from tot.models.samples import estimate_prompt, prompt_text
from tot.models.sending.failures import Cause, Failure, classify
from tot.models.sending.quirks import Dialect

_LARGEST_COUNT = 10**9
# Each of these takes a token or more, in any tokenizer, give or take a few that merge.
_PIECE = re.compile(r"[A-Za-z]+|\d{1,3}|[^\W\d_]{1,3}|[^\w\s]+")
_LEAST_TOKENS_A_PIECE = 0.75
_SHORTEST_CUT_PROMPT = 128
_BROKEN_OFF = ("error", "insufficient_system_resource", "abort")
# Signed reasoning, which OpenRouter, Gemini and LiteLLM want back in the history.
_SENT_BACK = ("reasoning_details", "extra_content", "thinking_blocks")
_OWNERS: Mapping[str, Dialect] = {
    "llamacpp": "llama.cpp",
    "vllm": "vllm",
    "sglang": "sglang",
    "library": "ollama",
    "deepseek": "deepseek",
}

Redact = Callable[[str], str]


def read_reply(data: dict[str, Any], redact: Redact, asked_tier: object = None) -> Reply:
    """Return the usable choices with their usage, or raise `Failure` if there are none."""
    choices = data.get("choices")
    completions: list[Completion] = []
    failures: list[Failure] = []
    for choice in choices if isinstance(choices, list) else ():
        try:
            completions.append(_read_choice(choice, redact))
        except Failure as caught:
            failures.append(caught)
    usage = _read_usage(data, asked_tier)
    if not completions:
        failure = failures[0] if failures else Failure(Cause.GARBLED, "the reply has no choices")
        failure.usage = usage and replace(usage, cost=read_cost(data))
        raise failure
    # A filter would strike again, so its victims count as empty. Others are asked for again.
    filtered = [Completion("") for failure in failures if failure.cause is Cause.FILTERED]
    if usage is not None and len(completions) > 1 and "timings" in data:
        usage = _count_all_choices(usage, completions, _number(data, "timings", "predicted_n"))
    notes = ["A content filter withheld some samples."] if filtered else []
    return Reply(completions + filtered, usage=usage, cost=read_cost(data), notes=notes)


def _read_choice(choice: object, redact: Redact) -> Completion:
    """Return the completion in a choice, or raise `Failure`."""
    if not isinstance(choice, dict):
        raise Failure(Cause.GARBLED, "a choice is not an object")
    finish, message = choice.get("finish_reason"), choice.get("message")
    if choice.get("error") or finish in _BROKEN_OFF:
        raise classify(choice.get("error") or f"the reply broke off: {finish}", 200, {})
    if finish == "content_filter":
        raise Failure(Cause.FILTERED, "finish_reason is content_filter")
    if not isinstance(message, dict):
        if finish == "length":  # Gemini, when thinking took every token
            return Completion("", truncated=True)
        raise Failure(Cause.GARBLED, "a choice has no message")
    content = message.get("content")
    if not isinstance(content, str | list | None):
        raise Failure(Cause.GARBLED, "a message's content is not text")
    if not content and isinstance(refusal := message.get("refusal"), str) and refusal:
        raise Failure(Cause.FILTERED, refusal)
    reasoning = (
        _text_of(message.get("reasoning_content"))
        or _text_of(message.get("reasoning"))
        or "".join([_text_of(part.get("thinking")) for part in objects(content)])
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
        return _with_calls_and_fields(completion, message, redact)
    return completion


def read_logprobs(logprobs: object) -> tuple[TokenLogprob, ...] | None:
    """Return every token, or None: with one missing, a sum or a position would be wrong."""
    if not logprobs:
        return None
    tokens = []
    for entry in objects(logprobs.get("content") if isinstance(logprobs, dict) else logprobs):
        if (chosen := _read_token(entry)) is None:
            return None
        top: dict[str, float] = {}
        likeliest = filter(None, map(_read_token, objects(entry.get("top_logprobs"))))
        for text, logprob in sorted(likeliest, key=lambda other: -other[1]):
            top.setdefault(text, logprob)  # two tokens may have one text
        tokens.append(TokenLogprob(*chosen, top))
    return tuple(tokens) or None


def _read_token(entry: dict[str, Any]) -> tuple[str, float] | None:
    text, logprob = entry.get("token"), entry.get("logprob", "missing")
    if logprob is None:  # JSON has no infinity, and some servers write null for it
        logprob = -math.inf
    is_token = isinstance(text, str) and isinstance(logprob, int | float) and logprob < 1
    return (str(text), logprob) if is_token else None


def _with_calls_and_fields(completion: Completion, given: object, redact: Redact) -> Completion:
    # A copy with no key in it, and nothing that strict JSON cannot hold.
    text = encodable(redact(json.dumps(given, ensure_ascii=False)))
    message = json.loads(text, parse_constant=lambda _: None)
    calls = [
        call | {"id": str(call.get("id") or f"call_{number}")}
        for number, call in enumerate(objects(message.get("tool_calls")))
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
    return "".join(text for part in objects(content) if isinstance(text := part.get("text"), str))


def objects(values: object) -> list[dict[str, Any]]:
    """Return the JSON objects in a list, and none of anything else."""
    return [each for each in values if isinstance(each, dict)] if isinstance(values, list) else []


def read_rewards(request: RewardRequest, data: dict[str, Any]) -> Reply:
    """Return a reply whose text is the JSON list of scores from 0 to 1, or raise `Failure`."""
    try:
        first = data["data"][0]
        rows = first["data"] if request.reward == "steps" else [first["probs"]]
        scores = [row[-1] if isinstance(row, list) else row for row in rows]
        if wrong := [score for score in scores if not 0 <= score <= 1]:
            why = f"it gave {wrong[0]!r:.20}, not a probability; turn its activation on"
            raise Failure(Cause.REJECTED, why)
        counted = int((data.get("usage") or {}).get("prompt_tokens") or 0)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        raise Failure(Cause.GARBLED, "the reply holds no rewards") from None
    usage = Usage(prompt_tokens=counted or estimate_prompt(request), estimated=not counted)
    return Reply([Completion(json.dumps(list(map(float, scores))))], usage=usage)


def was_cut(request: Request, usage: Usage | None) -> bool:
    """Tell whether the server counted too few tokens to have read the whole prompt."""
    if usage is None or usage.prompt_tokens < _SHORTEST_CUT_PROMPT:
        return False
    turns = tuple({"content": text_of(turn)} for turn in request.conversation)
    text = prompt_text(replace(request, conversation=turns, tools=()))
    return usage.prompt_tokens < _LEAST_TOKENS_A_PIECE * len(_PIECE.findall(text))


def read_cost(data: dict[str, Any]) -> float | None:
    """With the user's own key at a provider, OpenRouter's `cost` is only its fee."""
    cost = _number(data, "usage", "cost")
    if not (isinstance(data.get("usage"), dict) and data["usage"].get("is_byok")):
        return cost
    upstream = _number(data, "usage", "cost_details", "upstream_inference_cost")
    return (cost or 0.0) + upstream if upstream else None


def _read_usage(data: dict[str, Any], asked_tier: object) -> Usage | None:
    def count(*path: str) -> int:
        return int(_number(data, "usage", *path) or 0)

    prompt, completion = count("prompt_tokens"), count("completion_tokens")
    if not prompt:  # no prompt is empty: a zero stands for "not counted"
        return None
    unlisted = max(0, count("total_tokens") - prompt - completion)  # Gemini's thinking
    reasoning = count("completion_tokens_details", "reasoning_tokens")
    cached = count("prompt_tokens_details", "cached_tokens") or count("prompt_cache_hit_tokens")
    return Usage(
        calls=1,
        prompt_tokens=prompt,
        completion_tokens=completion + unlisted,
        cached_tokens=min(cached, prompt),
        cache_write_tokens=count("prompt_tokens_details", "cache_write_tokens")
        or count("cache_creation_input_tokens"),
        service_tier=named_tier(data.get("service_tier") or asked_tier),
        reasoning_tokens=min(reasoning or (unlisted if completion else 0), completion + unlisted),
    )


def _count_all_choices(usage: Usage, completions: list[Completion], first: float | None) -> Usage:
    """llama.cpp's `timings` count its `first` choice's tokens. So does an older build's usage."""
    if first not in (None, usage.completion_tokens):
        return usage
    sizes = [len(each.reasoning + each.text) + 1 for each in completions]
    total = round(usage.completion_tokens * sum(sizes) / sizes[0])
    return replace(usage, completion_tokens=total, estimated=True)


def _number(value: Any, *path: str) -> float | None:
    for name in path:
        if not isinstance(value, dict):
            return None
        value = value.get(name)
    return float(value) if type(value) in (int, float) and 0 <= value <= _LARGEST_COUNT else None


def listed_models(listing: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the entries of a server's list of models, by name."""
    entries = objects(listing.get("data"))
    return {each["id"]: each for each in entries if isinstance(each.get("id"), str) and each["id"]}


def listed_version(
    name: str, listing: Mapping[str, Any], tags: Mapping[str, Any]
) -> dict[str, Any] | None:
    """Return what a server tells of the weights behind a name. `tags` is Ollama's own list."""
    models, dialect = listed_models(listing), dialect_of_listing(listing)
    entry = models.get(name) or models.get(f"{name}:latest")
    version: dict[str, Any] = {}
    if entry is None and len(models) == 1 and dialect == "llama.cpp":  # it answers to any name
        [(version["id"], entry)] = models.items()
    if entry is None:
        return None
    # Not `created`, which on most servers is the time of the request.
    version |= {field: entry.get(field) for field in ("root", "parent", "digest")}
    if isinstance(meta := entry.get("meta"), dict):
        version |= {field: meta.get(field) for field in ("n_params", "size")}
    if dialect == "ollama":
        own = (each for each in objects(tags.get("models")) if each.get("name") == entry["id"])
        version["digest"] = next(own, entry).get("digest") or entry.get("created")
    return {field: value for field, value in version.items() if value not in (None, name)}


def dialect_of_listing(listing: Mapping[str, Any]) -> Dialect | None:
    """Recognise a server by the one owner of all the models that it lists."""
    owners = {str(model.get("owned_by")) for model in listed_models(listing).values()}
    return _OWNERS.get(owners.pop()) if len(owners) == 1 else None


def dialect_of_reply(data: Mapping[str, Any]) -> Dialect | None:
    """Recognise a server by a field that only its chat completions have."""
    if data.get("system_fingerprint") == "fp_ollama":
        return "ollama"
    if "timings" in data:
        return "llama.cpp"
    if "provider" in data and str(data.get("id")).startswith("gen-"):
        return "openrouter"
    if "prompt_logprobs" in data:
        return "vllm"
    choice = data["choices"][0]
    return "sglang" if isinstance(choice, dict) and "matched_stop" in choice else None


def template_has_tools(props: Mapping[str, Any]) -> bool:
    """Tell from llama.cpp's `/props` whether the model would see tools and its earlier calls."""
    able = props.get("chat_template_caps")
    needed = ("supports_tools", "supports_tool_calls")
    return not isinstance(able, dict) or all(able.get(each, True) for each in needed)
