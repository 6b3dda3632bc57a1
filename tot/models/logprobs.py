"""Keeping a completion's tokens in step with its text."""

from collections.abc import Sequence
from itertools import accumulate

from tot.base.text import encodable
from tot.core.calls import Completion, TokenLogprob

_LOWEST_LOGPROB = -9999.0  # JSON has no infinity, and OpenAI writes this for it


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
