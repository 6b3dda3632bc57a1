"""A verdict from the probability of one token."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Unpack

from typing_extensions import TypeVar

from tot.base.checks import Share, checked
from tot.core.calls import Completion, Message, Sampling
from tot.engine.context import Context
from tot.engine.task import Score
from tot.models.requests import check_sampling
from tot.thinking.prompts import Prompt, Template, with_instruction

S = TypeVar("S", default=Any)

_LABELS = {"yes": 1.0, "no": 0.0}
ONE_TOKEN: Sampling = {"max_tokens": 1, "logprobs": 10, "temperature": 0.0}


class Confidence(Generic[S]):
    """Ask a yes-or-no question of each state; its score is the probability of "yes".

    That takes one call of one token. From a model without logprobs, the score is that of the word
    that it says.

    Args:
        prompt: Text with `{state}` in it, or a function from a state to text or messages.
        labels: Other verdict words, with their scores. Their probabilities weigh the scores.
        sampling: `temperature`, `max_tokens` and the other settings of a `Request`.
    """

    independent = True

    @checked
    def __init__(
        self,
        prompt: Prompt[S],
        *,
        labels: Mapping[str, Share] | None = None,
        **sampling: Unpack[Sampling],
    ) -> None:
        check_sampling(sampling, "Confidence")
        self._template = Template(prompt)
        self._labels = labels or _LABELS
        self._sampling: Sampling = {**ONE_TOKEN, **sampling}

    async def __call__(self, states: Sequence[S], ctx: Context) -> list[Score]:
        """Score all `states` at once."""
        instruction = f"Reply with one word: {' or '.join(self._labels)}."

        async def judge(prompt: str | Sequence[Message]) -> Score:
            asked = with_instruction(instruction, prompt, after=True)
            for reply in await ctx.complete(asked, partial=True, **self._sampling):
                if (score := label_score(reply, self._labels)).value is not None:
                    return score
                ctx.unparsed(reply)
            return Score(None)

        return await ctx.gather(judge, [await self._template.render(state) for state in states])


def label_score(reply: Completion, labels: Mapping[str, float]) -> Score:
    """Weigh the labels' scores by how likely each was to be the reply's first word."""
    first = next((each for each in reply.logprobs or () if each.token.strip()), None)
    if first is None:
        candidates = dict.fromkeys(reply.text.split()[:1], 0.0)
    else:
        candidates = {**first.top, first.token: first.logprob}
    mass = dict.fromkeys(labels, 0.0)
    for token, logprob in candidates.items():
        if (label := _label_begun_by(token, labels)) is not None:
            mass[label] += math.exp(min(logprob, 0.0))
    if not (total := sum(mass.values())):
        return Score(None)
    value = sum(labels[label] * share for label, share in mass.items()) / total
    verdicts = tuple(f"{label} {share / total:.0%}" for label, share in mass.items() if share)
    return Score(min(value, 1.0), verdicts)


def _label_begun_by(token: str, labels: Mapping[str, float]) -> str | None:
    """A label may take several tokens, so its beginning counts where that tells it apart."""
    word = token.strip(" \t\n*.,:!▁Ġ").casefold()
    begun = [label for label in labels if len(word) > 1 and label.casefold().startswith(word)]
    whole = [label for label in labels if label.casefold() == word]
    return found[0] if len(found := whole or begun) == 1 else None
