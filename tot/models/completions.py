"""Parting a completion's answer from its reasoning, with its tokens kept in step."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from tot.base.text import encodable
from tot.core.calls import Completion, Request, TokenLogprob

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


def storable(token: TokenLogprob) -> TokenLogprob:
    """Return a token with nothing in it that JSON cannot hold."""
    top = {encodable(text): float(max(_LOWEST_LOGPROB, value)) for text, value in token.top.items()}
    return TokenLogprob(encodable(token.token), float(max(_LOWEST_LOGPROB, token.logprob)), top)
