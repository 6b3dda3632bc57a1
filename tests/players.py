"""Scripted players, to stand behind a test server or a FunctionModel."""

import re
from fractions import Fraction
from functools import cache

from tot_tasks.game24.rules import legal_steps


@cache
def can_reach(numbers, target=24):
    if len(numbers) == 1:
        return numbers[0] == target
    return any(can_reach(step.apply(numbers), target) for step in legal_steps(numbers))


def perfect_game24(prompt, choice=0, target=24):
    """Propose eight steps, with a winning one last if there is one, and judge truly."""
    label, _, hand = prompt.splitlines()[-1].partition(": ")
    numbers = tuple(map(Fraction, hand.split()))
    if label == "Numbers to judge":
        return "sure" if can_reach(numbers, target) else "impossible"
    steps = sorted(legal_steps(numbers), key=lambda step: can_reach(step.apply(numbers), target))
    return "\n".join(map(str, steps[:7] + steps[7:][-1:]))


def tree_of(result):
    """Everything about a run's tree that must not depend on timing or the cache."""
    return [
        (n.parent and n.parent.id, n.thought.text, n.score, n.dropped, len(n.merged), len(n.calls))
        for n in result.nodes
    ]


def agreeable(prompt, choice=0):
    """Play Game of 24 well, and give any other prompt something that its parser can read."""
    if prompt.splitlines()[-1].startswith(("Numbers left: ", "Numbers to judge: ")):
        return perfect_game24(prompt, target=int(re.search(r"make (?:exactly )?(\d+)", prompt)[1]))
    if "Best choice: N" in prompt:
        return "Best choice: 1"
    return "sure" if "impossible" in prompt else "Answer: 42"
