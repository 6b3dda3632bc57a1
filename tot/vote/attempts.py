"""Whole solutions to a problem that is put in one prompt."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import NamedTuple

from tot.base.callbacks import Callback
from tot.core.calls import Completion, Message, Sampling
from tot.core.tree import Thought
from tot.engine.context import Context
from tot.engine.task import Direct
from tot.models.base import Model
from tot.parsing import read_answer
from tot.vote.examples import SMALL_REPLY_TOKENS, SMALL_TEMPERATURE, after_examples, suits

AT_ONCE = 'Do not explain. Write "Answer:" and then only the answer.'
STEPWISE = 'Work it out step by step. Then write "Answer:" and only the answer.'
REVIEW = "Look for what is wrong or weak in that attempt, and give a better one."
_FAILED = "That attempt was checked, and it is wrong. Try again."
_TEMPERATURE = 0.7
_LONGEST_SHORT_ANSWER = 120


class Attempt(NamedTuple):
    """One whole reply, and the answer in it."""

    reply: str = ""
    answer: str | None = None


def in_conversation(direct: Direct, text: str) -> str | list[Message]:
    """Return `text` as the user's next turn, after the problem's history if it has one."""
    return [*direct.history, {"role": "user", "content": text}] if direct.history else text


class Attempts:
    """A generator of `count` whole solutions, or of revisions of one.

    A small model's first sample is greedy, as that is its best single try. A subclass may ask and
    read in another way; see `attempts_at`.

    Args:
        direct: The problem.
        instruction: How to answer.
        count: How many samples.
        models: The models that take turns; by default the search's own.
    """

    def __init__(
        self, direct: Direct, instruction: str, count: int, models: Sequence[object] = ()
    ) -> None:
        self.count = count
        self.key = direct.key
        self._direct = direct
        self._instruction = instruction
        self._models = list(models) or [None]
        self._read = None if direct.read is None else Callback(direct.read, light=True)

    async def __call__(self, last: Attempt, ctx: Context) -> list[Thought[Attempt]]:
        """Return a thought for each reply that has an answer."""
        thoughts = []
        for reply in await self.sample(last, ctx, len(ctx.tried), self.count):
            if attempt := await self.read(reply):
                thoughts.append(Thought(attempt.reply, attempt))
            else:
                ctx.unparsed(reply)
        return thoughts

    async def sample(self, last: Attempt, ctx: Context, first: int, count: int) -> list[Completion]:
        """Return the samples numbered from `first`, as far as they arrive."""
        places = range(len(self._models))
        turns = list(islice(cycle(places), first % len(places), first % len(places) + count))
        calls: list[tuple[Model, int, float]] = []
        for place in dict.fromkeys(turns):
            model, wanted = await ctx.open(self._models[place]), turns.count(place)
            if model.small and first <= place and not last.reply:
                calls.append((model, 1, 0.0))
                wanted -= 1
            if wanted:
                calls.append((model, wanted, SMALL_TEMPERATURE if model.small else _TEMPERATURE))

        async def ask(call: tuple[Model, int, float]) -> list[Completion]:
            model, n, temperature = call
            prompt, sampling = self.request(last, model)
            sampling.setdefault("temperature", temperature)
            return await ctx.complete(prompt, n, model=model, partial=True, **sampling)

        return [reply for replies in await ctx.gather(ask, calls) for reply in replies]

    async def read(self, reply: Completion) -> Attempt | None:
        """Find the answer in a reply."""
        if not (text := reply.finished_text.strip()):
            return None
        if self._read is not None:
            answer = await self._read(text)
        else:
            answer = read_answer(text) or (text if self._instruction is AT_ONCE else None)
        return None if answer is None else Attempt(text, answer)

    def last_resort(self, reply: Completion) -> str:
        """Return what may stand for the answer of a reply that names none, or nothing."""
        return reply.finished_text.strip()

    def is_text(self, attempt: Attempt) -> bool:
        """Tell whether an answer is a text, which no other sample will repeat."""
        answer = attempt.answer or ""
        return len(answer) > _LONGEST_SHORT_ANSWER or "\n" in answer

    def request(self, last: Attempt, model: Model) -> tuple[str | list[Message], Sampling]:
        """Return the prompt and the settings for a first attempt, or for one after `last`."""
        direct, text = self._direct, self._direct.question
        if last.reply:
            feedback = REVIEW if direct.check is None else _FAILED
            text = f"{text}\n\nAn attempt:\n{last.reply}\n\n{feedback} {self._instruction}"
        elif self._instruction is STEPWISE and suits(model, direct):
            is_default = direct.max_tokens == Direct.max_tokens
            limit = SMALL_REPLY_TOKENS if is_default else direct.max_tokens
            return after_examples(text.strip()), {"max_tokens": limit}
        else:
            text = f"{text}\n\n{self._instruction}"
        return in_conversation(direct, text), {"max_tokens": direct.max_tokens}


def attempts_at(
    direct: Direct, instruction: str, count: int, models: Sequence[object] = ()
) -> Attempts:
    """Return the generator for a problem: `Attempts`, or the subclass that its `attempts` names."""
    kind: type[Attempts] = getattr(direct, "attempts", Attempts)
    return kind(direct, instruction, count, models)
