"""Reading a chat completion, in any server's dialect."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tot.core.calls import Completion, Reply
from tot.core.usage import Usage
from tot.models.openai.failures import Failure, classify

_LARGEST_COUNT = 10**9
_BROKEN_OFF = ("error", "insufficient_system_resource", "abort")


def read_reply(data: dict[str, Any], redact: Callable[[str], str]) -> Reply:
    """Return the usable choices with their usage, or raise `Failure` if there are none."""
    choices = data.get("choices")
    completions: list[Completion] = []
    failures: list[Failure] = []
    for choice in choices if isinstance(choices, list) else ():
        try:
            completions.append(_read_choice(choice, redact))
        except Failure as failure:
            failures.append(failure)
    if not completions:
        raise failures[0] if failures else Failure("garbled", "the reply has no choices")
    # A filter would strike again, so its victims count as empty. Others are asked for again.
    filtered = [Completion("") for failure in failures if failure.cause == "filtered"]
    usage = _read_usage(data)
    if usage is not None and len(completions) > 1 and "timings" in data:
        usage = _count_all_choices(usage, completions)
    return Reply(
        completions + filtered,
        usage=usage,
        cost=_number(data, "usage", "cost"),
        notes=["A content filter withheld some samples."] if filtered else [],
    )


def _read_choice(choice: object, redact: Callable[[str], str]) -> Completion:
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
        or "".join(_text_of(part.get("thinking")) for part in _parts(content))
    )
    return Completion(
        redact(_text_of(content)),
        reasoning=redact(reasoning),
        truncated=finish in ("length", "max_tokens", "model_length"),
    )


def _text_of(content: object) -> str:
    if isinstance(content, str):
        return content
    return "".join(text for part in _parts(content) if isinstance(text := part.get("text"), str))


def _parts(content: object) -> list[dict[str, Any]]:
    return [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []


def _read_usage(data: dict[str, Any]) -> Usage | None:
    def count(*path: str) -> int:
        return int(_number(data, "usage", *path) or 0)

    prompt, completion = count("prompt_tokens"), count("completion_tokens")
    if not prompt:  # no prompt is empty: a zero stands for "not counted"
        return None
    unlisted = max(0, count("total_tokens") - prompt - completion)  # Gemini's thinking
    reasoning = count("completion_tokens_details", "reasoning_tokens")
    return Usage(
        prompt_tokens=prompt,
        completion_tokens=completion + unlisted,
        cached_tokens=count("prompt_tokens_details", "cached_tokens")
        or count("prompt_cache_hit_tokens"),
        reasoning_tokens=min(reasoning or (unlisted if completion else 0), completion + unlisted),
    )


def _count_all_choices(usage: Usage, completions: Sequence[Completion]) -> Usage:
    """llama.cpp, which alone sends `timings`, counts the tokens of its first choice only."""
    sizes = [len(each.reasoning + each.text) + 1 for each in completions]
    total = round(usage.completion_tokens * sum(sizes) / sizes[0])
    return replace(usage, completion_tokens=total, estimated=True)


def _number(value: Any, *path: str) -> float | None:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if is_number and 0 <= value <= _LARGEST_COUNT else None
