"""Game of 24 at equal nodes: a small model's picks, its verdicts and its own steps, against chance.

The random picks are simulated. Prompts were chosen on other hands than these.
"""

import csv
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from benchmarks.live.common import Outcome, Outcomes, require_replies, run_method
from tot import BestFirst, Budget, Confidence, FunctionModel, Model, Request, Task, Usage, solve
from tot_tasks import Game24
from tot_tasks.game24.rules import Numbers, show

_HANDS_FILE = "tree-of-thought-llm/src/tot/data/24/24.csv"
_EASIEST = 300
_BUDGET = Budget(nodes=20, calls=60)
_RANDOM_SEEDS = 50
_MOST_FREE_HANDS = 12  # it writes some twenty times the tokens


def draw_hands(data: Path, count: int, seed: int) -> list[str]:
    """Draw from the hands that people solve fastest."""
    with (data / _HANDS_FILE).open(newline="", encoding="utf-8") as file:
        hands = [row["Puzzles"] for row in csv.DictReader(file)]
    return Random(seed).sample(hands[:_EASIEST], count)


def pick_at_random(request: Request) -> str:
    """Stand in for the model: every step that the grammar allows is equally likely."""
    options: list[str] = re.findall(r'"(.*?)"', request.grammar or "")
    # A sum or product is offered in both orders, which must not double its chance.
    steps = {tuple(sorted(re.split("([+*])", option))): option for option in options}
    random = Random(repr((request.seed, request.index, request.prompt)))
    return random.choice(list(steps.values()))


def _can_reach(numbers: Numbers) -> str:
    return f"Can these numbers make exactly 24 with + - * /, each used once? {show(numbers)}"


def _judged(hand: str, preset: Any) -> Task[Numbers]:
    # The last two numbers need no verdict, as code checks the step that joins them.
    return Game24(hand, preset=preset).replace(
        evaluator=Confidence(_can_reach), strategy=BestFirst(b=1, sprint=1, widen=True)
    )


METHODS: dict[str, Callable[[str], Task[Numbers]]] = {
    "pick": partial(Game24, preset="pick"),
    "pick, Confidence": partial(_judged, preset="pick"),
    "free, Confidence": partial(_judged, preset="free"),
}


async def measure(data: Path, model: Model, count: int | None) -> Outcomes:
    """Play hands drawn from the 300 that people solve fastest."""
    hands = draw_hands(data, count or 30, seed=0)

    async def attempt(pose: Callable[[str], Task[Numbers]], hand: str) -> Outcome:
        result = await solve(pose(hand), model=model, budget=_BUDGET)
        require_replies(result, hand)
        return Outcome(bool(result.verified), result.usage)

    outcomes = {"random picks": [await _by_chance(hand) for hand in hands]}
    for name, pose in METHODS.items():
        played = hands[:_MOST_FREE_HANDS] if name.startswith("free") else hands
        outcomes[name] = await run_method(name, partial(attempt, pose), played)
    return outcomes


async def _by_chance(hand: str) -> Outcome:
    dice = FunctionModel(pick_at_random)
    dice.small = True
    results = [
        await solve(Game24(hand), model=dice, budget=_BUDGET, seed=seed)
        for seed in range(_RANDOM_SEEDS)
    ]
    return Outcome(fmean(bool(result.verified) for result in results), Usage())
