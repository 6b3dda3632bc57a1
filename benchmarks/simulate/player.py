"""The simulated model. The same state, seed and draw always give the same reply."""

import math
from fractions import Fraction
from random import Random
from statistics import NormalDist
from typing import NamedTuple

from benchmarks.replay.game24_recording import read_prompt
from benchmarks.simulate.fit import VERDICTS, Rates
from benchmarks.simulate.kinds import TARGET, can_win, state_kind, step_kind, steps_from
from tot import Request
from tot_tasks.game24.rules import Numbers, Step, show

_NORMAL = NormalDist()
_CLAIMS = ("right", "long", "short", "wrong")


class Line(NamedTuple):
    """One proposed step, and the numbers that it claims are left."""

    text: str
    left: Numbers
    sound: bool


class Player:
    """Proposes and judges at GPT-4's rates.

    What it overlooks or misjudges once, it mostly does again, as GPT-4 did.
    """

    def __init__(self, rates: Rates) -> None:
        self.rates = rates
        self._menus: dict[Numbers, list[tuple[Step, float, float]]] = {}

    def __call__(self, request: Request) -> str:
        """Answer one of the task's prompts."""
        judging, numbers = read_prompt(request.prompt)
        if judging:
            return self.judge(numbers, request.seed, request.index)
        lines = self.propose(numbers, request.seed, request.index)
        return "\n".join(f"{line.text} (left: {show(line.left)})" for line in lines)

    def judge(self, numbers: Numbers, seed: int, draw: int) -> str:
        """Give a verdict from a Pólya urn: each one makes its like more probable."""
        chance = Random(f"judge {show(numbers)} {seed}")
        weights = list(self.rates.judging[state_kind(numbers)])
        for _ in range(draw + 1):
            [drawn] = chance.choices(range(len(VERDICTS)), weights)
            weights[drawn] += 1
        return VERDICTS[drawn]

    def propose(self, numbers: Numbers, seed: int, draw: int) -> list[Line]:
        """Offer some of the legal steps, with slips among them."""
        rates, size = self.rates, min(max(len(numbers), 2), 4)
        settled = Random(f"habits {show(numbers)} {seed}")
        chance = Random(f"reply {show(numbers)} {seed} {draw}")
        habit = rates.habit[size]
        placed = []
        for step, rate, usual_place in self._menu(numbers, size):
            luck = math.sqrt(habit) * settled.gauss() + math.sqrt(1 - habit) * chance.gauss()
            place = settled.gauss(usual_place, rates.place_spread)
            if _NORMAL.cdf(luck) < rate:
                placed.append((place, step))
        placed.sort(key=lambda pair: pair[0])
        return [line for _, step in placed for line in self._write(step, numbers, size, chance)]

    def _menu(self, numbers: Numbers, size: int) -> list[tuple[Step, float, float]]:
        """List each legal step with its chance of being offered, and its usual place."""
        if numbers not in self._menus:
            self._menus[numbers] = [
                (step, self.rates.proposing[size, kind, can_win(after)], self.rates.place[kind])
                for after, step in steps_from(numbers).items()
                for kind in [step_kind(step)]
            ]
        return self._menus[numbers]

    def _write(self, step: Step, numbers: Numbers, size: int, chance: Random) -> list[Line]:
        left = step.apply(numbers)
        slips = self.rates.slips[size, left == (TARGET,)]
        weights = [slips[claim] for claim in _CLAIMS]
        [claim] = chance.choices(_CLAIMS, weights)
        others = list(left)
        others.remove(step.value)
        used = chance.choice([step.left, step.right])
        claimed = {
            "right": others,
            "long": [*others, used],
            "short": others[1:],
            "wrong": [*others[1:], used],
        }[claim]
        said = _with(claimed, step.value)
        lines = [Line(str(step), said, said == left)]
        if chance.random() < slips["repeat"] / sum(weights):
            lines.append(lines[0]._replace(text=f"also {step}"))
        if chance.random() < slips["illegal"] / sum(weights):
            text = f"{str(step).partition('=')[0]}= {step.value + 1}"
            lines.append(Line(text, _with(others, step.value + 1), False))
        return lines


def _with(numbers: list[Fraction], result: Fraction) -> Numbers:
    return tuple(sorted([*numbers, result]))
