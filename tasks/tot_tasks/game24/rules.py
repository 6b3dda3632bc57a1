"""The rules, in exact fractions: checking a step, and building the answer from steps."""

import operator
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import permutations, product
from typing import TypeAlias

from tot_tasks.game24.notation import plain_arithmetic

Numbers: TypeAlias = tuple[Fraction, ...]
"""The numbers left, in rising order: the whole state of a game."""

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}

_MAX_LINE = 300
_NUMBER = r"\(? ?(-?\d+(?:\.\d+|/-?\d+)?)(?:\.\.\.)? ?\)?"
_STEP = re.compile(rf"(?<![\d./]){_NUMBER} ?([-+*/]) ?{_NUMBER} ?= ?{_NUMBER}")
_ENDS_IN_ARITHMETIC = re.compile(r"[\d)] ?[-+*/] ?$")


@dataclass(frozen=True, slots=True)
class Operation:
    """One operation on two of the numbers left."""

    left: Fraction
    symbol: str
    right: Fraction

    @property
    def value(self) -> Fraction:
        """The exact result."""
        value: Fraction = OPERATIONS[self.symbol](self.left, self.right)
        return value

    def apply(self, numbers: Numbers) -> Numbers:
        """Return the numbers that remain."""
        rest = list(numbers)
        rest.remove(self.left)
        rest.remove(self.right)
        return tuple(sorted([*rest, self.value]))

    def __str__(self) -> str:
        return f"{_operand(self.left)} {self.symbol} {_operand(self.right)} = {self.value}"


def show(numbers: Iterable[Fraction | int]) -> str:
    """Write numbers as a hand."""
    return " ".join(map(str, numbers))


def read_step(line: str, numbers: Numbers) -> Operation | None:
    """Return the step that a line proposes, if it uses numbers that are left and is right.

    A decimal stands for the fraction that it rounds or cuts off, as `2.67` does for 8/3.
    """
    line = plain_arithmetic(line[:_MAX_LINE])
    for match in _STEP.finditer(line):
        if _ENDS_IN_ARITHMETIC.search(line, 0, match.start()):
            continue  # the tail of a longer sum
        left, symbol, right, result = match.groups()
        for (i, first), (j, second) in product(_meant(left, numbers), _meant(right, numbers)):
            if i != j and (symbol != "/" or second):
                step = Operation(first, symbol, second)
                # A result worked out from rounded numbers is only roughly right.
                if _meant(result, [step.value], rough="." in left + right):
                    return step
    return None


def legal_steps(numbers: Numbers) -> Iterator[Operation]:
    """List one step for each state that can follow. A search calls this only in a preset."""
    seen: set[Numbers] = set()
    for left, right in permutations(sorted(numbers, reverse=True), 2):
        for symbol in OPERATIONS:
            if symbol != "/" or right:
                step = Operation(left, symbol, right)
                if (after := step.apply(numbers)) not in seen:
                    seen.add(after)
                    yield step


def build_expression(hand: Numbers, steps: Iterable[Operation]) -> str:
    """Fold the steps that use up a hand into one expression."""
    terms = [(number, _operand(number)) for number in hand]

    def take(number: Fraction) -> str:
        return terms.pop([value for value, _ in terms].index(number))[1]

    for step in steps:
        terms.append((step.value, f"({take(step.left)} {step.symbol} {take(step.right)})"))
    return terms[-1][1][1:-1]


def _operand(number: Fraction) -> str:
    return str(number) if number.denominator == 1 and number >= 0 else f"({number})"


def _meant(
    written: str, numbers: Iterable[Fraction], *, rough: bool = False
) -> list[tuple[int, Fraction]]:
    """Return the numbers that `written` may stand for, with their places, exact ones first."""
    top, _, bottom = written.partition("/")
    whole, _, decimals = top.partition(".")
    scale = 10 ** len(decimals)
    if bottom and not int(bottom):
        return []
    said = Fraction(int(whole + decimals), scale * int(bottom or 1))
    meant = [
        (place, number)
        for place, number in enumerate(numbers)
        if number == said
        or (decimals and abs(said - number) * scale < 1)
        or (rough and abs(said - number) * 20 <= abs(number))
    ]
    return sorted(meant, key=lambda found: found[1] != said)
