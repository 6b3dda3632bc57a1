"""Reading a chat completion, in any server's dialect."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tot.core.calls import Completion, Reply, Request, text_of
from tot.core.usage import Usage
from tot.models.openai.choices import read_choice
from tot.models.prices import named_tier
from tot.models.samples import prompt_text
from tot.models.sending.failures import Failure

_LARGEST_COUNT = 10**9
# Each of these takes a token or more, in any tokenizer, give or take a few that merge.
_PIECE = re.compile(r"[A-Za-z]+|\d{1,3}|[^\W\d_]{1,3}|[^\w\s]+")
_LEAST_TOKENS_A_PIECE = 0.75
_SHORTEST_CUT_PROMPT = 128


def read_reply(
    data: dict[str, Any], redact: Callable[[str], str], asked_tier: object = None
) -> Reply:
    """Return the usable choices with their usage, or raise `Failure` if there are none."""
    choices = data.get("choices")
    completions: list[Completion] = []
    failures: list[Failure] = []
    for choice in choices if isinstance(choices, list) else ():
        try:
            completions.append(read_choice(choice, redact))
        except Failure as failure:
            failures.append(failure)
    if not completions:
        raise failures[0] if failures else Failure("garbled", "the reply has no choices")
    # A filter would strike again, so its victims count as empty. Others are asked for again.
    filtered = [Completion("") for failure in failures if failure.cause == "filtered"]
    usage = _read_usage(data, asked_tier)
    if usage is not None and len(completions) > 1 and _counts_one_choice(data, usage):
        usage = _count_all_choices(usage, completions)
    return Reply(
        completions + filtered,
        usage=usage,
        cost=read_cost(data),
        notes=["A content filter withheld some samples."] if filtered else [],
    )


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


def _counts_one_choice(data: dict[str, Any], usage: Usage) -> bool:
    """llama.cpp's `timings` are those of its first choice. In older builds, so is its usage."""
    first = _number(data, "timings", "predicted_n")
    return "timings" in data and first in (None, usage.completion_tokens)


def _count_all_choices(usage: Usage, completions: Sequence[Completion]) -> Usage:
    sizes = [len(each.reasoning + each.text) + 1 for each in completions]
    total = round(usage.completion_tokens * sum(sizes) / sizes[0])
    return replace(usage, completion_tokens=total, estimated=True)


def _number(value: Any, *path: str) -> float | None:
    for name in path:
        if not isinstance(value, dict):
            return None
        value = value.get(name)
    return float(value) if type(value) in (int, float) and 0 <= value <= _LARGEST_COUNT else None
