"""The preset for tiny models, which cannot write legal steps but can pick among them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tot import BestFirst, Budget, Context, Thought
from tot_tasks.game24.notation import plain_arithmetic
from tot_tasks.game24.rules import Numbers, Operation, legal_steps, show
from tot_tasks.game24.thoughts import thought_of

PICKING_NOTE = (
    "Preset 'pick', for small models: code lists the legal steps and does their arithmetic, the "
    "model picks among them, and code tries every way to join the last two numbers. "
    "No state is scored."
)

_EXAMPLES = """\
Make 24 from the numbers. Reply with the first step alone.

2 3 10: 10-2
1 5 29: 29-5
2 3 7 11: 11*2
4 7 13: 13-7
3 9 12: 12+9
5 6 9 11: 11+5
2 6 36: 6*2
"""


def picking_preset(target: int) -> dict[str, Any]:
    """Return the attributes of a Task that this preset replaces."""
    return {
        "generator": Pick(target),
        "evaluator": None,  # a tiny model's verdicts are no better than chance
        "strategy": BestFirst(b=1, widen=True),
        "budget": Budget(calls=700),  # enough to pick every step of four numbers: 36 + 36 * 18
    }


@dataclass(frozen=True, slots=True)
class Pick:
    """A generator: the model picks untried steps, one a call, and a grammar keeps it to them.

    Attributes:
        target: The number to reach.
        picks: How many steps one expansion takes.
    """

    target: int
    picks: int = 4

    async def __call__(self, numbers: Numbers, ctx: Context) -> list[Thought[Numbers]]:
        """Return the picked steps; of the last steps, one that reaches the target, if any does."""
        steps = legal_steps(numbers)
        if len(numbers) == 2:
            return [thought_of(step, numbers) for step in steps if step.value == self.target]
        tried = {thought.state for thought in ctx.tried}
        untried = [step for step in steps if step.apply(numbers) not in tried]
        thoughts = []
        for _ in range(min(self.picks, len(untried))):
            if step := await self._pick(numbers, untried, ctx):
                untried.remove(step)
                thoughts.append(thought_of(step, numbers))
        return thoughts

    async def _pick(
        self, numbers: Numbers, steps: Iterable[Operation], ctx: Context
    ) -> Operation | None:
        options = {spelling: step for step in steps for spelling in _spellings(step)}
        prompt = _EXAMPLES
        if self.target != 24:
            prompt += f"\nNow make {self.target} in the same way.\n\n"
        if not ctx.model.small:  # it may ignore the grammar, and can afford to read the list
            prompt += f"\nChoose one of these: {' '.join(options)}\n\n"
        (reply,) = await ctx.sample(
            f"{prompt}{show(numbers)}:",
            grammar="root ::= " + " | ".join(map(json.dumps, options)),
            temperature=0.7,
            max_tokens=max(map(len, options)) + 32,
        )
        sum_alone = plain_arithmetic(reply).rpartition(":")[2].partition("=")[0]
        step = options.get(sum_alone.replace(" ", ""))
        if step is None:
            ctx.unparsed(reply)
        return step


def _spellings(step: Operation) -> list[str]:
    """Write a step in few tokens. With one order only, a model that began `2` would lose `2+8`."""
    orders = (
        [step, Operation(step.right, step.symbol, step.left)] if step.symbol in "+*" else [step]
    )
    return [str(order).partition("=")[0].replace(" ", "") for order in orders]
