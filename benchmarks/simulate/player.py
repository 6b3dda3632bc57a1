"""The simulated model. The same state, seed and draw always give the same reply."""

import math
from collections import Counter
from fractions import Fraction
from functools import cache
from random import Random
from statistics import NormalDist
from typing import NamedTuple

from benchmarks.replay.game24_recording import read_prompt
from benchmarks.simulate.fit import VERDICTS, Rates
from benchmarks.simulate.kinds import WON, can_win, state_kind, step_kind, steps_from
from tot import Request
from tot_tasks.game24.rules import Numbers, Operation, show

_NORMAL = NormalDist()
_CLAIMS = ("right", "long", "short", "wrong")


class Line(NamedTuple):
    """One proposed step: its text, the numbers that it claims are left, and whether all is true."""

    text: str
    left: Numbers
    sound: bool


class _Option(NamedTuple):
    """A legal step, with its chance of being offered and its usual place in a reply."""

    step: Operation
    rate: float
    place: float
    line: Line
    slips: Counter[str]


class Player:
    """Proposes and judges at GPT-4's rates.

    What it overlooks or misjudges once, it mostly does again, as GPT-4 did.
    """

    def __init__(self, rates: Rates) -> None:
        self.rates = rates
        self._options = cache(self._list_options)

    def __call__(self, request: Request) -> str:
        """Answer one of the task's prompts. They do not ask what is left."""
        judging, numbers = read_prompt(request.prompt)
        if judging:
            return self.judge(numbers, request.seed, request.index)
        return "\n".join(line.text for line in self.propose(numbers, request.seed, request.index))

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
        settled = Random(f"habits {show(numbers)} {seed}")
        chance = Random(f"reply {show(numbers)} {seed} {draw}")
        habit = self.rates.habit[_size(numbers)]
        placed = []
        for option in self._options(numbers):
            luck = math.sqrt(habit) * settled.gauss() + math.sqrt(1 - habit) * chance.gauss()
            place = settled.gauss(option.place, self.rates.place_spread)
            if _NORMAL.cdf(luck) < option.rate:
                placed.append((place, option))
        placed.sort(key=lambda pair: pair[0])
        return [line for _, option in placed for line in _write(option, chance)]

    def _list_options(self, numbers: Numbers) -> list[_Option]:
        rates, size = self.rates, _size(numbers)
        return [
            _Option(
                step,
                rates.proposing[size, step_kind(step), can_win(after)],
                rates.place[step_kind(step)],
                Line(str(step), after, True),
                rates.slips[size, after == WON],
            )
            for after, step in steps_from(numbers).items()
        ]


def _size(numbers: Numbers) -> int:
    """A slip can leave a count of numbers that the recording has no rates for."""
    return min(max(len(numbers), 2), 4)


def _write(option: _Option, chance: Random) -> list[Line]:
    step, _, _, line, slips = option
    weights = [slips[claim] for claim in _CLAIMS]
    [claim] = chance.choices(_CLAIMS, weights)
    used = chance.choice([step.left, step.right])
    if claim != "right":
        rest = _bystanders(option)
        kept = {"long": [*rest, used], "short": rest[1:], "wrong": [*rest[1:], used]}[claim]
        said = tuple(sorted([*kept, step.value]))
        line = Line(line.text, said, said == line.left)
    lines = [line]
    if chance.random() < slips["repeat"] / sum(weights):
        lines.append(line._replace(text=f"also {line.text}"))
    if chance.random() < slips["illegal"] / sum(weights):
        text = f"{line.text.partition('=')[0]}= {step.value + 1}"
        lines.append(Line(text, tuple(sorted([*_bystanders(option), step.value + 1])), False))
    return lines


def _bystanders(option: _Option) -> list[Fraction]:
    rest = list(option.line.left)
    rest.remove(option.step.value)
    return rest
