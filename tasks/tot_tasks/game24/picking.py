"""The preset for tiny models, which cannot write legal steps but can pick among them."""

import json
from dataclasses import dataclass
from typing import Any

from tot import BFS, Context, Thought
from tot_tasks.game24.rules import Numbers, Step, legal_steps, show
from tot_tasks.game24.thoughts import thought_of

PICKING_NOTE = (
    "Preset 'pick', for small models: code lists the legal steps and does their arithmetic, the "
    "model picks among them, and code tries every way to join the last two numbers. "
    "No state is scored."
)


def picking_preset(target: int) -> dict[str, Any]:
    """Return the attributes of a Task that this preset replaces."""
    return {"generator": Pick(target), "evaluator": None, "strategy": BFS(widen=True)}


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
        untried = {_sum_of(step): step for step in steps if step.apply(numbers) not in tried}
        thoughts = []
        for _ in range(min(self.picks, len(untried))):
            (reply,) = await ctx.sample(
                _prompt(numbers, self.target),
                grammar="root ::= " + " | ".join(map(json.dumps, untried)),
                temperature=0.7,
                max_tokens=max(map(len, untried)) + 1,
            )
            if step := untried.pop(reply.partition("=")[0].strip(), None):
                thoughts.append(thought_of(step, numbers))
            else:
                ctx.unparsed(reply)
        return thoughts


def _sum_of(step: Step) -> str:
    return str(step).partition(" = ")[0]


def _prompt(numbers: Numbers, target: int) -> str:
    return f"""\
Join two of the numbers with + - * or /, as a step towards {target}. Reply with the step alone.

Numbers: {show(numbers)}"""
