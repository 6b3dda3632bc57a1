"""Scores from a reward model behind a server."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal

from pydantic import SkipValidation
from typing_extensions import TypeVar

from tot.base.callbacks import Callback, MaybeAwaitable
from tot.base.checks import checked
from tot.base.errors import InputError
from tot.core.calls import Message
from tot.engine.context import Context
from tot.engine.task import Score, state_as_text
from tot.models.requests import RewardRequest
from tot.models.shared import ModelLike
from tot.thinking.confidence import ONE_TOKEN, label_score

S = TypeVar("S", default=Any)

_JOINS: dict[str, Callable[[Sequence[float]], float]] = {
    "min": min,
    "product": math.prod,
    "last": lambda scores: scores[-1],
}
_STEP_MARK = "<extra_0>"
_PLUS_MINUS = {"+": 1.0, "-": 0.0}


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
            for reply in await ctx.complete(asked, model=self._model, partial=True, **ONE_TOKEN):
                if (score := label_score(reply, _PLUS_MINUS).value) is not None:
                    return score
                ctx.unparsed(reply)
            return None

        # The ancestors' steps were scored with them, and come from the cache.
        wanted = range(len(steps))[-1:] if self._join is _JOINS["last"] else range(len(steps))
        scores = await ctx.gather(score_step, wanted)
        return [] if None in scores else [score or 0.0 for score in scores]
