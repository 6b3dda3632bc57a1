"""Whole solutions to a problem that is put in one prompt."""

import copy
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

from tot.base.callbacks import Callback
from tot.core.calls import Completion, Message, Sampling, text_of
from tot.core.tree import Thought
from tot.engine.context import Context
from tot.engine.task import Direct
from tot.models.base import Model
from tot.parsing import read_answer
from tot.thinking.evaluators import Vote
from tot.vote.arithmetic import correct_arithmetic

AT_ONCE = 'Do not explain. Write "Answer:" and then only the answer.'
STEPWISE = 'Work it out step by step. Then write "Answer:" and only the answer.'
REVIEW = "Look for what is wrong or weak in that attempt, and give a better one."
CUT_OFF = "It was cut off."
NO_ANSWER = "No answer could be read from it."
_FAILED = "That attempt was checked, and it is wrong. Try again."
_SLIP = "It has a slip in its arithmetic."
_TEMPERATURE = 0.7
SMALL_TEMPERATURE = 0.6
SMALL_REPLY_TOKENS = 512  # a longer reply from a small model is nearly always a loop
_LONGEST_SHORT_ANSWER = 120
# A reply's layout cannot tell a title from a short answer, or a version from a decimal.
_ASKS_FOR_TEXT = re.compile(
    r"(?:^|[.:!?] |\b(?:please|you|me) )(?:summari[sz]e|rewrite|draft|compose|write (?!the |your )"
    r"[^.?\n]{0,50}\b(?:e-?mail|(?<!single )letter|message|note|reply|poem|haiku|song|story|essay"
    r"|article|post|paragraph|summary|review|report|speech|recipe|description)s?)\b",
    re.IGNORECASE | re.MULTILINE,
)
_ASKS_FOR_VERSION = re.compile(
    r"\b(?:which|what|latest|first)\b[^.?\n]{0,40}\b(?:version|release|section|clause)\b",
    re.IGNORECASE,
)
_VERSION = re.compile(r"\d+(?:\.\d+)+")

# Small models follow worked examples better than an instruction.
_SYSTEM = 'Work the problem out step by step. End with a line "Answer:" and only the answer.'
_EXAMPLES = (
    (
        "A baker fills 6 trays with 8 rolls each. She sells 29 rolls, and gives 4 to a neighbour. "
        "How many rolls are left?",
        "She bakes 6 * 8 = 48 rolls.\n"
        "She sells or gives away 29 + 4 = 33 rolls.\n"
        "So 48 - 33 = 15 rolls are left.\n"
        "Answer: 15",
    ),
    (
        "A ticket costs $12 for an adult and half as much for a child. A family of 2 adults and 3 "
        "children pays with $50. How much change do they get?",
        "A child's ticket costs 12 / 2 = 6 dollars.\n"
        "The adults' tickets cost 2 * 12 = 24 dollars.\n"
        "The children's tickets cost 3 * 6 = 18 dollars.\n"
        "Together that is 24 + 18 = 42 dollars.\n"
        "So the change is 50 - 42 = 8 dollars.\n"
        "Answer: 8",
    ),
)


@dataclass(frozen=True, slots=True)
class Attempt:
    """One sample: a whole reply, and the answer in it.

    Attributes:
        reply: The reply as text.
        answer: What it answers.
        doubt: Why it counts for less in a vote, if it does.
        key: What a vote compares it by. With None, its answer goes by `same_answer`.
        is_text: Its answer is a text, which no other sample will repeat.
        completion: The reply as the model gave it.
        output: A typed answer's value.
        written: The JSON data that `output` was validated from.
        escalation: If it is the other model's reply in a cascade, why that was asked.
    """

    reply: str = ""
    answer: str | None = None
    doubt: str = ""
    key: object = field(default=None, compare=False, repr=False)
    is_text: bool = field(default=False, repr=False)
    completion: Completion | None = field(default=None, compare=False, repr=False)
    output: Any = field(default=None, compare=False, repr=False)
    written: Any = field(default=None, compare=False, repr=False)
    escalation: str = field(default="", repr=False)

    @property
    def is_read(self) -> bool:
        """Whether the reply named its answer, rather than standing in for one."""
        return self.doubt not in (CUT_OFF, NO_ANSWER)


class Wave(NamedTuple):
    """A strategy's order: so many samples, after `first` earlier ones."""

    first: int
    size: int


class Draw(NamedTuple):
    """The samples of a wave that one model gives at one temperature.

    Attributes:
        number: How many samples of the vote come before them.
        is_numbered: `number` is the model's too, which otherwise counts on from its last call.
    """

    model: Model
    temperature: float
    number: int
    size: int
    is_numbered: bool


def is_long(answer: str) -> bool:
    """Tell whether an answer is too long for another sample to repeat."""
    return len(answer) > _LONGEST_SHORT_ANSWER or "\n" in answer


def in_conversation(direct: Direct, text: str) -> str | list[Message]:
    """Return `text` as the user's next turn, after the problem's history if it has one."""
    return [*direct.history, {"role": "user", "content": text}] if direct.history else text


def needs_examples(model: Model, direct: Direct) -> bool:
    """Tell whether to show the examples: to a small model, for a plain question like theirs."""
    is_plain = direct.read is None and direct.check is None and not direct.history
    return is_plain and model.small and "history" in model.supports  # they are earlier turns


def after_examples(question: str) -> list[Message]:
    """Return a conversation in which `question` follows two that were answered well."""
    turns: list[Message] = [{"role": "system", "content": _SYSTEM}]
    for asked, solution in _EXAMPLES:
        turns += {"role": "user", "content": asked}, {"role": "assistant", "content": solution}
    return [*turns, {"role": "user", "content": question}]


class Judge(Vote[Attempt]):
    """The evaluator that has the model pick among whole answers."""


class Attempts:
    """A generator of `count` whole solutions, or of revisions of one.

    A small model's first sample is greedy, as that is its best single try. A subclass may ask and
    read in another way; see `attempts_at`.

    Args:
        direct: The problem.
        instruction: How to answer.
        count: How many samples, unless the strategy orders a `Wave`.
        models: The models that take turns; by default the search's own.
        with_doubts: Keep a reply that names no answer as a last resort, and mark a small model's
            slips in arithmetic.
    """

    def __init__(
        self,
        direct: Direct,
        instruction: str,
        count: int,
        models: Sequence[object] = (),
        with_doubts: bool = False,
    ) -> None:
        self.direct = direct
        self.count = count
        self._instruction = instruction
        self._models = list(models) or [None]
        self._with_doubts = with_doubts
        self._wants_text = bool(_ASKS_FOR_TEXT.search(direct.question))
        self._wants_version = bool(_ASKS_FOR_VERSION.search(direct.question))
        self._read = None if direct.read is None else Callback(direct.read)
        self._key = None if direct.key is None else Callback(direct.key)

    async def __call__(self, last: Attempt, ctx: Context) -> list[Thought[Attempt]]:
        """Return a thought for each reply that has an answer."""
        wave = ctx.order if isinstance(ctx.order, Wave) else Wave(len(ctx.tried), self.count)
        return await self.sample(last, ctx, wave)

    def on(self, model: object) -> Self:
        """Return a generator that asks `model` in the same way, and doubts none of its replies."""
        other = copy.copy(self)
        other._models, other._with_doubts = [model], False
        return other

    async def sample(
        self, last: Attempt, ctx: Context, wave: Wave, *, is_numbered: bool = False
    ) -> list[Thought[Attempt]]:
        """Return a wave's samples, as far as they arrive and can be read."""
        first, size = wave
        turns = Counter(number % len(self._models) for number in range(first, first + size))
        draws, number = [], first
        for place, share in turns.items():
            model = await ctx.open(self._models[place])
            greedy = int(model.small and first <= place and not last.reply)
            usual = SMALL_TEMPERATURE if model.small else _TEMPERATURE
            for temperature, count in (0.0, greedy), (usual, share - greedy):
                if count:
                    draws.append(Draw(model, temperature, number, count, is_numbered))
                number += count

        async def drawn(draw: Draw) -> list[Attempt]:
            return await self.take(await self.ask(last, draw, ctx), draw, ctx)

        return [Thought(each.reply, each) for own in await ctx.gather(drawn, draws) for each in own]

    async def ask(self, last: Attempt, draw: Draw, ctx: Context) -> list[Completion]:
        """Return the replies of one draw."""
        prompt, sampling = self.request(last, draw.model)
        sampling.setdefault("temperature", draw.temperature)
        first = draw.number if draw.is_numbered else None
        return await ctx.complete(
            prompt, draw.size, model=draw.model, partial=True, first=first, **sampling
        )

    async def take(self, replies: Sequence[Completion], draw: Draw, ctx: Context) -> list[Attempt]:
        """Return the samples in some replies, and report those that have none."""
        # A strong model's false equations are mostly on purpose, as in "2 + 2 = 5 is wrong".
        checks_sums = self._with_doubts and draw.model.small
        attempts = []
        for reply in replies:
            if attempt := await self.read(reply):
                has_slip = checks_sums and correct_arithmetic(attempt.reply) != attempt.reply
                attempts.append(replace(attempt, doubt=_SLIP) if has_slip else attempt)
                continue
            ctx.unparsed(reply)
            if self._with_doubts and (text := self.last_resort(reply)):
                doubt = CUT_OFF if reply.truncated else NO_ANSWER
                attempts.append(Attempt(text, text, doubt, None, is_long(text), reply))
        return attempts

    async def read(self, reply: Completion) -> Attempt | None:
        """Find the answer in a reply."""
        if not (text := reply.finished_text.strip()):
            return None
        if self._read is not None:
            answer = await self._read(text)
        else:
            answer = read_answer(text, whole=self._wants_text)
            answer = answer or (text if self._instruction is AT_ONCE else None)
        if answer is None:
            return None
        key = [await self._key(answer)] if self._key else self._version_in(str(answer))
        return Attempt(text, answer, "", key, is_long(str(answer)), reply)

    def _version_in(self, answer: str) -> list[str] | None:
        """Return the digits to compare, if they are not a number's: 3.10 is not 3.1."""
        digits = _VERSION.findall(answer) if self._wants_version and not is_long(answer) else []
        return digits if any(re.search(r"[1-9]0+$", each) for each in digits) else None

    def last_resort(self, reply: Completion) -> str:
        """Return what may stand for the answer of a reply that names none, or nothing."""
        return reply.finished_text.strip()

    def judge(self, votes: int) -> Vote[Any]:
        """Return an evaluator that has the model pick among whole answers."""
        turns = [f"{turn['role']}: {text_of(turn)}" for turn in self.direct.history]
        prompt = "\n\n".join(["Which choice answers this best?", *turns, self.direct.question])
        return Judge(prompt, n=votes, orders=1, show=lambda attempt: attempt.answer or "")

    def request(self, last: Attempt, model: Model) -> tuple[str | list[Message], Sampling]:
        """Return the prompt and the settings for a first attempt, or for one after `last`."""
        direct, text = self.direct, self.direct.question
        if last.reply:
            feedback = REVIEW if direct.check is None else _FAILED
            text = f"{text}\n\nAn attempt:\n{last.reply}\n\n{feedback} {self._instruction}"
        elif self._instruction is STEPWISE and needs_examples(model, direct):
            is_default = direct.max_tokens == Direct.max_tokens
            limit = SMALL_REPLY_TOKENS if is_default else direct.max_tokens
            return after_examples(text.strip()), {"max_tokens": limit}
        else:
            text = f"{text}\n\n{self._instruction}"
        return in_conversation(direct, text), {"max_tokens": direct.max_tokens}


@dataclass(frozen=True, kw_only=True)
class CustomDirect(Direct):
    """A problem whose samples are asked for and read by its own subclass of `Attempts`."""

    attempts: ClassVar[type[Attempts]]


def attempts_at(direct: Direct) -> type[Attempts]:
    """Return the generator for a problem."""
    return direct.attempts if isinstance(direct, CustomDirect) else Attempts
