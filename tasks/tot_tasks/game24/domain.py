"""Game of 24 for the command line and the benchmarks. No search sees the solver that is here."""

import re
import zlib
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import combinations, combinations_with_replacement, takewhile
from string import ascii_lowercase
from typing import Any, Literal

from pydantic import PositiveInt

from tot import Domain, Grade, InputError, Model, Node, Problem, Result
from tot_tasks.game24.expression import is_solution
from tot_tasks.game24.hand import read_hand
from tot_tasks.game24.rules import Numbers, show
from tot_tasks.game24.task import Game24

_CARD_COLUMN = re.compile(r"(?:n|x|num|number|card)?[ _]?\d+|[a-d]", re.IGNORECASE)
_LARGEST_SOLVED = 6


class Game24Domain(Domain):
    """Reach a target with + - * /, using each number once. INPUT is a hand, such as 4 9 10 13."""

    problem_columns = ("hand", "hands", "numbers", "nums", "cards", *Domain.problem_columns)

    target: int = 24
    """The number to reach."""
    verdicts: PositiveInt | None = None
    """How many verdicts each state gets."""
    preset: Literal["auto", "pick", "free"] = "auto"
    """In pick, code lists the legal steps and tries the last; auto takes it for a small model."""

    def task(self, input: Any) -> Game24:
        """Pose one hand."""
        return Game24(input, **self.model_dump(exclude_none=True))

    def parse(self, text: str) -> Problem:
        """Understand a hand as its numbers in rising order."""
        return Problem(list(read_hand(text)))

    def parse_record(self, value: Any) -> Problem:
        """Also take a list of cards, or a row with a column for each."""
        if isinstance(value, dict):
            fields = {key.casefold(): field for key, field in value.items()}
            if (target := str(fields.get("target") or self.target)) != str(self.target):
                raise InputError(f"its target is {target:.20}, but --target is {self.target}")
            letters = set(takewhile(fields.__contains__, ascii_lowercase))
            cards = [fields[key] for key in fields if key in letters or _CARD_COLUMN.fullmatch(key)]
            if len(cards) > 1 and value.keys().isdisjoint(self.problem_columns):
                value = cards
        if isinstance(value, list) and all(isinstance(card, int | float | str) for card in value):
            if "" in value:
                raise InputError("a card's cell is empty")
            return self.parse(",".join(map(str, value)))
        return super().parse_record(value)

    def examples(self) -> Iterator[Problem]:
        """Give every solvable hand of four cards, in an order that mixes easy and hard."""
        hands = combinations_with_replacement(range(1, 14), 4)
        for hand in sorted(hands, key=lambda hand: zlib.crc32(show(hand).encode())):
            if _can_reach(tuple(map(Fraction, hand)), self.target):
                yield Problem(list(hand), id="-".join(map(str, hand)))

    async def grade(self, problem: Problem, answer: str, model: Model) -> Grade:
        """Check the expression. That needs no answer key."""
        return Grade(is_solution(answer, problem.input, self.target))

    def failed_step(self, problem: Problem, result: Result) -> int | None:
        """Find the first step after which no state that the search followed could still win.

        None if that is unknown: the hand has no solution or over six numbers, a limit stopped the
        search while a winning state was open, or a baseline took no steps.
        """
        if result.answer is not None or len(problem.input) > _LARGEST_SOLVED:
            return None
        # Drawings, because a saved run has no states.
        if result.draw(result.nodes[0].state) != show(problem.input):
            return None

        def can_win(node: Node[Any]) -> bool:
            numbers = map(Fraction, str(result.draw(node.state)).split())
            return _can_reach(tuple(numbers), self.target)

        winning = list(filter(can_win, result.nodes))
        is_open = any(not node.expansions and node.dropped is None for node in winning)
        if is_open and result.stop_reason != "exhausted":
            return None
        return max((node.depth + 1 for node in winning if node.expansions), default=None)


def _can_reach(numbers: Numbers, target: int) -> bool:
    """Work the last operation backwards, so that the largest set of values is never made."""
    if len(numbers) == 1:
        return numbers[0] == target
    for few, rest in _splits(numbers):
        others = _values(rest)
        for value in _values(few):
            if value == 0 == target:
                return True  # times whatever the rest makes
            wanted = [target - value, target + value, value - target]
            if value and target:
                wanted += [target / value, target * value, value / target]
            elif value:
                wanted.append(Fraction(0))
            if not others.isdisjoint(wanted):
                return True
    return False


@lru_cache(maxsize=4096)
def _values(numbers: Numbers) -> frozenset[Fraction]:
    """Return all that can be made from `numbers`."""
    found = set(numbers) if len(numbers) == 1 else set()
    for few, rest in _splits(numbers):
        for a in _values(few):
            for b in _values(rest):
                found.update((a + b, a - b, b - a, a * b))
                found.update(top / bottom for top, bottom in ((a, b), (b, a)) if bottom)
    return frozenset(found)


def _splits(numbers: Numbers) -> Iterator[tuple[Numbers, Numbers]]:
    for size in range(1, len(numbers) // 2 + 1):
        for few in set(combinations(numbers, size)):
            rest = list(numbers)
            for number in few:
                rest.remove(number)
            yield few, tuple(rest)
