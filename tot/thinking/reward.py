"""Scores from a model's own numbers: the probability of one token, or a reward."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Literal, Unpack

from pydantic import SkipValidation
from typing_extensions import TypeVar

from tot.base.callbacks import Callback, MaybeAwaitable
from tot.base.checks import Share, checked
from tot.base.errors import InputError
from tot.core.calls import Completion, Message, Sampling
from tot.engine.context import Context
from tot.engine.task import Score, state_as_text
from tot.models.requests import RewardRequest, check_sampling
from tot.models.shared import ModelLike
from tot.thinking.prompts import Prompt, Template, with_instruction

S = TypeVar("S", default=Any)

_JOINS: dict[str, Callable[[Sequence[float]], float]] = {
    "min": min,
    "product": math.prod,
    "last": lambda scores: scores[-1],
}
_STEP_MARK = "<extra_0>"
_PLUS_MINUS = {"+": 1.0, "-": 0.0}
_YES_NO = {"yes": 1.0, "no": 0.0}
_ONE_TOKEN: Sampling = {"max_tokens": 1, "logprobs": 10, "temperature": 0.0}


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
        self._labels = labels or _YES_NO
        self._sampling: Sampling = {**_ONE_TOKEN, **sampling}

    async def __call__(self, states: Sequence[S], ctx: Context) -> list[Score]:
        """Score all `states` at once."""
        instruction = f"Reply with one word: {' or '.join(self._labels)}."

        async def judge(prompt: str | Sequence[Message]) -> Score:
            asked = with_instruction(instruction, prompt, after=True)
            replies = await ctx.complete(asked, partial=True, **self._sampling)
            return _label_score(replies[0], self._labels, ctx) if replies else Score(None)

        return await ctx.gather(judge, [await self._template.render(state) for state in states])


def _label_score(reply: Completion, labels: Mapping[str, float], ctx: Context) -> Score:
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
        ctx.unparsed(reply)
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


def _steps_of(state: object) -> Sequence[str]:
    if type(state) is tuple:
        return list(map(str, state))
    return state_as_text(getattr(state, "reply", state)).split("\n\n")


class RewardModel(Generic[S]):
    """Score solutions with an outcome or process reward model.

    Its calls are cached, limited, budgeted and billed like any other.

    Args:
        question: The problem that the states solve.
        model: The reward model; by default the search's `evaluator_model`.
        form: `"steps"` asks vLLM's `/pooling` for a score at each `<extra_0>`, as Qwen2.5-Math-PRM
            gives. `"outcome"` asks `/classify` for one score. `"plus_minus"` takes each step's
            P(+) / (P(+) + P(-)) from a chat model, as RLHFlow's give.
        join: How the steps' scores make a state's: `"min"`, `"product"` or `"last"`.
        steps: From a state to its steps. By default a tuple's items, or a text's paragraphs.
    """

    independent = True

    @checked
    def __init__(
        self,
        question: str,
        *,
        model: SkipValidation[ModelLike | str | None] = None,
        form: Literal["steps", "outcome", "plus_minus"] = "steps",
        join: Literal["min", "product", "last"] = "min",
        steps: Callable[[S], MaybeAwaitable[Sequence[str]]] = _steps_of,
    ) -> None:
        self._question = question
        self._model = model
        self._form = form
        self._join = _JOINS[join]
        self._steps = Callback(steps)

    async def __call__(self, states: Sequence[S], ctx: Context) -> list[Score]:
        """Score all `states` at once."""
        ask = self._ask_in_chat if self._form == "plus_minus" else self._ask_for_rewards

        async def score(steps: Sequence[str]) -> Score:
            steps = [step.strip() for step in steps if step.strip()]
            scores = await ask(steps, ctx) if steps else []
            return Score(self._join(scores) if scores else None, tuple(f"{s:.2f}" for s in scores))

        return await ctx.gather(score, await self._steps.map(states))

    async def _ask_for_rewards(self, steps: Sequence[str], ctx: Context) -> list[float]:
        by_step = self._form == "steps"
        # A mark in the model's own text would be scored as a step.
        marked = "".join(step.replace(_STEP_MARK, "") + _STEP_MARK for step in steps)
        turns = (
            {"role": "user", "content": self._question},
            {"role": "assistant", "content": marked if by_step else "\n\n".join(steps)},
        )
        model = await ctx.open(self._model)
        if "reward" not in model.supports:
            raise InputError(
                f"{model!r} cannot give rewards. Give RewardModel a served reward model, as "
                "model=OpenAIModel(name, base_url=...) or as the search's evaluator_model."
            )
        request = RewardRequest(
            self._question,
            conversation=turns,
            max_tokens=1,
            reward="steps" if by_step else "outcome",
        )
        for reply in await ctx.send(request, model=model, partial=True):
            scores: list[float] = json.loads(reply.text)
            if len(scores) == (len(steps) if by_step else 1):
                return scores
            ctx.unparsed(reply)
        return []

    async def _ask_in_chat(self, steps: Sequence[str], ctx: Context) -> list[float]:
        """Each step is a user turn, after the earlier ones, which are taken to be right."""
        texts = [f"{self._question} {steps[0]}", *steps[1:]]
        turns: list[Message] = []
        for text in texts:
            turns += {"role": "user", "content": text}, {"role": "assistant", "content": "+"}

        async def score_step(number: int) -> float | None:
            asked = turns[: 2 * number + 1]
            replies = await ctx.complete(asked, model=self._model, partial=True, **_ONE_TOKEN)
            return _label_score(replies[0], _PLUS_MINUS, ctx).value if replies else None

        # The ancestors' steps were scored with them, and come from the cache.
        wanted = range(len(steps))[-1:] if self._join is _JOINS["last"] else range(len(steps))
        scores = await ctx.gather(score_step, wanted)
        return [] if None in scores else [score or 0.0 for score in scores]
