"""Replies as the cache keeps them: one entry a sample, each with its share of the bill.

So a call for three samples and three calls for one find each other's replies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tot.models.cache import cache_key
from tot.models.calls import Completion, Reply, Request
from tot.text import encodable
from tot.usage import Usage, estimate_tokens


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A cache entry. Prompt tokens are the whole call's; the rest is this sample's share.

    `ends_call` marks the last sample of a reply that fell short, so a rerun's call ends there too.
    """

    text: str
    reasoning: str = ""
    truncated: bool = False
    prompt_tokens: int
    cached_tokens: int = 0
    completion_tokens: int
    reasoning_tokens: int = 0
    cost: float | None = None
    estimated: bool = False
    ends_call: bool = False

    @property
    def completion(self) -> Completion:
        """The sample without its accounts."""
        return Completion(self.text, reasoning=self.reasoning, truncated=self.truncated)


def sample_keys(identity: dict[str, Any], request: Request) -> list[str]:
    """Return the cache key of each sample that `request` asks for."""
    settings = {
        "temperature": None if request.temperature is None else float(request.temperature),
        "max_tokens": request.max_tokens,
        "stop": list(request.stop) or None,
        "json_schema": request.json_schema,
        "grammar": request.grammar,
    }
    # Unset settings are left out, so that adding a new one keeps every old key.
    chosen = {name: value for name, value in settings.items() if value is not None}
    stem = cache_key(identity, request.messages, chosen, request.seed)
    return [f"{stem}:{request.index + offset}" for offset in range(request.n)]


def split_reply(request: Request, reply: Reply) -> list[Sample]:
    """Turn a reply into samples whose shares add up to its usage."""
    raw = list(reply.completions[: request.n]) or [Completion("")]
    raw = [set_reasoning_apart(completion) for completion in raw]
    usage = _fill_in(reply.usage, request, raw)
    count = len(raw)
    return [
        Sample(
            text=completion.text,
            reasoning=completion.reasoning,
            truncated=completion.truncated,
            prompt_tokens=usage.prompt_tokens,
            cached_tokens=min(usage.cached_tokens, usage.prompt_tokens),
            completion_tokens=(usage.completion_tokens + position) // count,
            reasoning_tokens=(usage.reasoning_tokens + position) // count,
            cost=None if reply.cost is None else reply.cost / count,
            estimated=usage.estimated,
            ends_call=position + 1 == count < request.n,
        )
        for position, completion in enumerate(_tidy(each, request.stop) for each in raw)
    ]


def usage_of(samples: Sequence[Sample]) -> Usage:
    """Return the usage of one call that gave these samples, with the server's cost if it said."""
    costs = [sample.cost for sample in samples if sample.cost is not None]
    return Usage(
        calls=1,
        completions=len(samples),
        prompt_tokens=samples[0].prompt_tokens,
        cached_tokens=samples[0].cached_tokens,
        completion_tokens=sum(sample.completion_tokens for sample in samples),
        reasoning_tokens=sum(sample.reasoning_tokens for sample in samples),
        cost=sum(costs) if len(costs) == len(samples) else None,
        estimated=any(sample.estimated for sample in samples),
    )


def estimate_prompt(request: Request) -> int:
    """Guess the tokens of a request's text."""
    return estimate_tokens((request.system or "") + request.prompt)


def set_reasoning_apart(completion: Completion) -> Completion:
    """Move an inline `<think>` block from the text to the reasoning."""
    thinking, closed, rest = completion.text.partition("</think>")
    opened = thinking.lstrip().startswith("<think>")
    # Some chat templates open the block in the prompt, so a reply may only close it.
    if not opened and not (closed and "<think>" not in thinking and rest[:1] in ("", "\n")):
        return completion
    reasoning = completion.reasoning + thinking.strip().removeprefix("<think>").strip()
    return replace(completion, text=rest.lstrip(), reasoning=reasoning)


def _fill_in(usage: Usage | None, request: Request, completions: Sequence[Completion]) -> Usage:
    """Estimate the counts that the server left out."""
    usage = usage or Usage(prompt_tokens=estimate_prompt(request), estimated=True)
    reasoning = sum(estimate_tokens(each.reasoning) for each in completions)
    written = reasoning + sum(estimate_tokens(each.text) for each in completions)
    if written and not usage.completion_tokens:
        usage = replace(usage, completion_tokens=written, estimated=True)
    if reasoning and not usage.reasoning_tokens:
        usage = replace(usage, reasoning_tokens=usage.completion_tokens * reasoning // written)
    return usage


def _tidy(completion: Completion, stop: Sequence[str]) -> Completion:
    """Apply the stop strings, which not every server does."""
    text, reasoning, truncated = completion.text, completion.reasoning, completion.truncated
    if ends := [end for marker in stop if marker and (end := text.find(marker)) >= 0]:
        text, truncated = text[: min(ends)], False
    return Completion(encodable(text), reasoning=encodable(reasoning), truncated=truncated)
