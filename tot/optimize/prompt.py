"""`prompt_task`: tuning the messages that go before each input."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random
from typing import Any, NamedTuple

from pydantic import SkipValidation

from tot.base.callbacks import Callback
from tot.base.checks import Count, checked
from tot.base.errors import InputError
from tot.base.text import loosely
from tot.base.threads import Slots
from tot.core.calls import Sampling
from tot.core.tree import Thought
from tot.engine.context import Context
from tot.engine.search import Search
from tot.engine.task import Approach, Task
from tot.models.base import Model
from tot.optimize.metric import Case, Holdout, Metric, Reading, cases_of, listed
from tot.optimize.race import Race
from tot.optimize.strategy import Bandit
from tot.optimize.task import BUDGET_WITH_EXAMPLES, Optimization
from tot.optimize.texts import fenced, read_text, shortened
from tot.parsing import same_answer

_MOST_SHOTS, _SHOTS_AT_ONCE = 24, 10
_MISTAKES_SHOWN, _LONGEST_SHOWN = 6, 600
_MOVES_AT_ONCE = 2
_ENOUGH_EXAMPLES = 64  # to find a good prompt's mistakes, or to call two prompts equal
_MOST_FRUITLESS_WAVES = 12

_REWRITE = """\
A model is given this instruction, and then one input:
{instruction}

{request} Keep whatever the model needs, such as the list of allowed answers, and quote no input. \
Reply with the new instruction alone, in one fenced block."""
_FIX = (
    "It made these mistakes:\n\n{}\n\nRewrite the instruction so that such mistakes do not happen."
)
_SHORTEN = "Make the instruction shorter."


@dataclass(frozen=True)
class TunedPrompt:
    """An instruction, and labelled examples to send as earlier turns.

    Attributes:
        shown: The keys of the examples from which the instruction was rewritten.
    """

    instruction: str
    shots: tuple[Case, ...] = ()
    shown: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def messages(self) -> list[dict[str, str]]:
        """What to send before an input."""
        messages = [{"role": "system", "content": self.instruction}]
        for _, (text, expected) in self.shots:
            messages.append({"role": "user", "content": text})
            messages.append({"role": "assistant", "content": expected})
        return messages

    def __str__(self) -> str:
        turns = (f"{each['role']}: {each['content']}" for each in self.messages[1:])
        return "\n".join([self.instruction, *turns])


class _Change(NamedTuple):
    """An order for one new prompt. `number` tells equal orders apart."""

    kind: str
    mistakes: Sequence[tuple[Case, Reading]]
    number: int


@checked
def prompt_task(
    start: str,
    examples: SkipValidation[Iterable[tuple[str, Any]]],
    *,
    grade: Callable[[str, str], Any] = same_answer,
    holdout: Holdout = 0.25,
    max_tokens: Count = 1024,
) -> Task[Any, list[dict[str, str]]]:
    """Tune a prompt on labelled examples.

    `result.output` is the chat messages to send before each input, exactly as they were measured
    at temperature 0: the instruction as the system message, and then any examples as turns.
    `result.answer` is the instruction, and `result.gain` its gain over `start` on the held-out
    examples. The search's `evaluator_model` answers the examples, if it has one.

    Each example that a prompt answers is one call and one evaluation. There are at most 5,000,
    unless your budget sets another limit on evaluations.

    Args:
        start: The instruction that you use now.
        examples: `(input, expected)` pairs. An input that is repeated counts once. What is not
            text is written as JSON.
        grade: From a reply and the expected text to True or False, a number from 0 to 1, or
            `(number, feedback)`; sync or async.
        holdout: The share of the examples that the search never sees; see `optimize_task`.
        max_tokens: The longest reply to an example.
    """
    if not start.strip():
        raise InputError("start must be an instruction, and it is empty")
    pairs = sorted(_pair(row, number) for number, row in enumerate(listed(examples), 1))
    metric = Metric(
        function=partial(_answer_and_grade, Callback(grade), max_tokens),
        takes_ctx=True,
        cases=cases_of({loosely(pair[0]): pair for pair in pairs}.values()),
        holdout=holdout,
        workers=Slots(sys.maxsize),  # the model has a limit of its own
        size=lambda prompt: len(str(prompt)),
        seen=lambda prompt: prompt.shown | {shot.key for shot in prompt.shots},
    )
    return _PromptTuning(
        metric=metric,
        root=TunedPrompt(start),
        depth=sys.maxsize,
        generator=_change,
        evaluator=metric,
        key=True,
        choose=metric.choose,
        answer=lambda path: path[-1].state.instruction if path else start,
        to_output=lambda path: path[-1].state.messages,
        strategy=Tune(),
        budget=BUDGET_WITH_EXAMPLES,
        title=f"Tune: {shortened(' '.join(start.split()), 200)}".replace("\n", " "),
        anytime=True,
    )


class _PromptTuning(Optimization):
    def variant(self, method: Approach, model: Model) -> Task[Any]:
        if method.name != "default" or method.settings or not self._metric_decides:
            raise InputError("a prompt is tuned in one way, with no other method or evaluator")
        return self


@dataclass(frozen=True)
class Tune:
    """Change the leading prompt in the ways that have paid, by Thompson sampling."""

    async def run(self, search: Search[TunedPrompt], race: Race | None = None) -> None:
        """Go on until the budget ends, or nothing new can be made."""
        assert race is not None
        bandit, made, fruitless = Bandit(Random(search.seed)), 0, 0
        while fruitless < _MOST_FRUITLESS_WAVES:
            leader, mistakes = race.leaders[0], await _collect_mistakes(race)
            has_room, has_shots = len(leader.state.shots) < _MOST_SHOTS, bool(leader.state.shots)
            # In a short race most prompts tie, and a worse one would win by being shorter.
            is_long = race.length >= min(_ENOUGH_EXAMPLES, len(race.cases))
            possible = {
                "add": mistakes and has_room,
                "rewrite": mistakes or race.length == len(race.cases),
                "swap": mistakes and has_shots,
                "drop": has_shots and is_long,
            }
            kinds = sorted(filter(possible.get, possible), key=bandit.draw)[-_MOVES_AT_ONCE:]
            changes = [_Change(kind, mistakes, made + n) for n, kind in enumerate(kinds)]
            made += len(changes)
            new = await search.expand([leader] * len(changes), orders=changes)
            await race.admit(new)
            for kind in kinds:
                bandit.learn(kind, any(n.thought.kind == kind and n in race.leaders for n in new))
            if race.leaders[0] is not leader or (new and mistakes):
                fruitless = 0
            else:
                fruitless += 1
        search.note("No further change could be made to the prompt, so the search ended.")


async def _collect_mistakes(race: Race) -> list[tuple[Case, Reading]]:
    """Measure the leader until it has made enough. A change made from one or two hardly shows."""
    leader, most = race.leaders[0], min(_ENOUGH_EXAMPLES, len(race.cases) // 2)
    while True:
        readings = race.worst(leader)
        mistakes = [each for each in readings if (each[1].value or 0) < 1]
        if not await race.run_ahead(min(_SHOTS_AT_ONCE - len(mistakes), most - len(readings))):
            break
    # A change needs some mistakes left to prove itself on.
    is_near_end = 2 * race.length > len(race.cases)
    return mistakes[: math.ceil(len(mistakes) / 2)] if is_near_end else mistakes


async def _change(prompt: TunedPrompt, ctx: Context) -> list[Thought[TunedPrompt]]:
    change: _Change = ctx.order
    random = Random(ctx.random.random() + change.number)
    cases, shots = [case for case, _ in change.mistakes], list(prompt.shots)
    if change.kind == "add":
        most = min(len(cases), _SHOTS_AT_ONCE, _MOST_SHOTS - len(shots))
        count = random.randint(math.ceil(most / 2), most)
        shots += random.sample(cases, count) if ctx.tried else cases[:most]
    elif change.kind == "swap":
        del shots[random.randrange(len(shots))]
        shots.append(random.choice(cases))
    elif change.kind == "drop":
        for _ in range(random.randint(1, math.ceil(len(shots) / 2))):
            del shots[random.randrange(len(shots))]
    elif rewritten := await _rewrite(prompt, change, ctx):
        prompt = rewritten
    else:
        return []
    new = replace(prompt, shots=tuple(shots))
    return [Thought(str(new), new, kind=change.kind)]


async def _rewrite(prompt: TunedPrompt, change: _Change, ctx: Context) -> TunedPrompt | None:
    shown = change.mistakes[:_MISTAKES_SHOWN]
    report = "\n\n".join(
        f"Input: {shortened(case.row[0], _LONGEST_SHOWN)}\n{reading.feedback}"
        for case, reading in shown
    )
    request = _REWRITE.format(
        instruction=fenced(prompt.instruction),
        request=_FIX.format(report) if shown else _SHORTEN,
    )
    room = len(prompt.instruction) // 2 + (128 if ctx.model.small else 2_048)
    sampling: Sampling = {"temperature": 0.9, "max_tokens": room}
    if ctx.model.small and "prefill" in ctx.model.supports and "```" not in prompt.instruction:
        sampling |= {"prefill": "```\n", "stop": ("```",)}  # or it goes on to explain itself
    [reply] = await ctx.complete(request, first=change.number, **sampling)
    instruction = read_text(reply.text, prompt.instruction).strip()
    if reply.truncated or not instruction:
        ctx.unparsed(reply)
        return None
    return TunedPrompt(instruction, prompt.shots, prompt.shown | {case.key for case, _ in shown})


async def _answer_and_grade(
    grade: Callback[Any],
    max_tokens: int,
    prompt: TunedPrompt,
    example: tuple[str, str],
    ctx: Context,
) -> tuple[Any, str]:
    text, expected = example
    messages = [*prompt.messages, {"role": "user", "content": text}]
    [reply] = await ctx.complete(messages, first=0, temperature=0, max_tokens=max_tokens)
    graded = await grade(reply.text.strip(), expected)
    value, remark = graded if isinstance(graded, tuple) else (graded, None)
    if value == 1:
        return value, ""
    wanted, got = (shortened(each.strip(), _LONGEST_SHOWN) for each in (expected, reply.text))
    return value, f"Its reply: {got}\nThe right reply: {wanted}\n{remark or ''}"


def _pair(row: object, number: int) -> tuple[str, str]:
    if not isinstance(row, tuple | list) or len(row) != 2:
        raise InputError(f"example {number} must be an (input, expected) pair, not {row!r:.60}")
    text, expected = (
        each if isinstance(each, str) else json.dumps(each, ensure_ascii=False, default=str)
        for each in row
    )
    if None in row or not (text.strip() and expected.strip()):
        raise InputError(f"example {number} has no input or no expected reply: {row!r:.60}")
    return text, expected
