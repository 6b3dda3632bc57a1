"""A vote at every step of a solution, for a model that is no judge of its own work."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

from tot.core.calls import Sampling
from tot.core.tree import Thought
from tot.engine.context import Context
from tot.parsing import read_answer
from tot.thinking.generators import Continue
from tot.vote.arithmetic import correct_arithmetic
from tot.vote.attempts import SMALL_REPLY_TOKENS, SMALL_TEMPERATURE, after_examples
from tot.vote.voting import Majority

Steps = tuple[str, ...]

_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")


def by_lines(question: str, sampling: Sampling, k: int, depth: int) -> dict[str, Any]:
    """Return a tree's parts for a model that can neither write one step on request nor judge one.

    So it goes on with its own solution line by line, code corrects its arithmetic, lines that
    reach the same numbers become one node, and the finished solutions vote.
    """
    usual: Sampling = {"temperature": SMALL_TEMPERATURE, "max_tokens": SMALL_REPLY_TOKENS}
    settings: Sampling = usual | sampling | {"logprobs": 0}
    lines = Continue[Steps](
        after_examples(question), k=k, separator="\n", steps=depth, step=_add_corrected, **settings
    )

    async def generate(steps: Steps, ctx: Context) -> list[Thought[Steps]]:
        """Return the likeliest wording of each different next step."""
        thoughts = await lines(steps, ctx)
        known = _numbers("\n".join([question, *steps]))
        groups: dict[Hashable, list[Thought[Steps]]] = {}
        for thought in sorted(thoughts, key=lambda each: -(each.prior or 0)):
            groups.setdefault(_outcome(thought.text, known), []).append(thought)
        shares = ctx.memo.setdefault(by_lines, {})
        for group in groups.values():
            shares.setdefault(group[0].state, shares.get(steps, 1) * len(group) / len(thoughts))
        return [group[0] for group in groups.values()]

    choose = Majority[Steps](
        lambda steps: read_answer(steps[-1]),
        by=lambda node: node.merit**node.depth,  # the product of the steps' shares
        why=lambda _: "It counts by the share of the samples that took each of its steps.",
    )
    return {"generator": generate, "evaluator": _evaluate, "enough": None, "choose": choose}


async def _evaluate(states: Sequence[Steps], ctx: Context) -> list[float | None]:
    """Score each state by the geometric mean of its steps' shares, so that depths compare."""
    shares = ctx.memo.get(by_lines, {})
    return [shares[steps] ** (1 / len(steps)) if steps in shares else None for steps in states]


def _add_corrected(steps: Steps, text: str) -> Thought[Steps]:
    corrected = correct_arithmetic(text)
    return Thought(corrected, (*steps, corrected))


def _outcome(step: str, known: frozenset[float]) -> Hashable:
    """What a step arrives at: its answer or its new numbers. With neither in play, its words."""
    if (answer := read_answer(step)) is not None:
        return answer
    return _numbers(step) - known if known else step


def _numbers(text: str) -> frozenset[float]:
    return frozenset(float(number.replace(",", "")) for number in _NUMBER.findall(text))
