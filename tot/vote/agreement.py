"""A vote at every step of a solution, for a model that is no judge of its own work."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from tot.core.tree import Node, Thought
from tot.engine.context import Context
from tot.parsing import read_answer
from tot.thinking.generators import Continue

Steps = tuple[str, ...]

_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")


@dataclass(frozen=True)
class StepVote:
    """A generator and its evaluator. Sampled steps that reach the same numbers become one node.

    A state's score is the geometric mean of its steps' shares of the samples, so that states of
    different depths compare. It costs no call.
    """

    question: str
    sample: Continue[Steps]

    async def generate(self, steps: Steps, ctx: Context) -> list[Thought[Steps]]:
        """Return the likeliest wording of each different next step."""
        thoughts = await self.sample(steps, ctx)
        known = _numbers("\n".join([self.question, *steps]))
        groups: dict[Hashable, list[Thought[Steps]]] = {}
        for thought in sorted(thoughts, key=lambda each: -(each.prior or 0)):
            groups.setdefault(_outcome(thought.text, known), []).append(thought)
        shares = ctx.memo.setdefault(StepVote, {})
        for group in groups.values():
            shares.setdefault(group[0].state, shares.get(steps, 1) * len(group) / len(thoughts))
        return [group[0] for group in groups.values()]

    async def evaluate(self, states: Sequence[Steps], ctx: Context) -> list[float | None]:
        """Score each state by how far the samples agreed on the way to it."""
        shares = ctx.memo.get(StepVote, {})
        return [shares[steps] ** (1 / len(steps)) if steps in shares else None for steps in states]


def path_share(node: Node[Steps]) -> float:
    """Estimate how often the model would come this way: the product of the steps' shares."""
    return node.merit**node.depth


def _outcome(step: str, known: frozenset[float]) -> Hashable:
    """What a step arrives at: its answer or its new numbers. With neither in play, its words."""
    if (answer := read_answer(step)) is not None:
        return answer
    return _numbers(step) - known if known else step


def _numbers(text: str) -> frozenset[float]:
    return frozenset(float(number.replace(",", "")) for number in _NUMBER.findall(text))
