"""The kinds of step and state by which rates are fitted. Only the simulated model knows these."""

from fractions import Fraction
from functools import cache
from itertools import combinations

from tot_tasks.game24.rules import Numbers, Operation, legal_steps

TARGET = 24
WON = (Fraction(TARGET),)
_LARGE = 2 * TARGET


@cache
def steps_from(numbers: Numbers) -> dict[Numbers, Operation]:
    """Return one step for each state that can follow."""
    return {step.apply(numbers): step for step in legal_steps(numbers)}


@cache
def can_win(numbers: Numbers, *, whole: bool = False) -> bool:
    """Tell whether the target can be reached; with `whole`, by counting numbers alone."""
    return _can_win([float(number) for number in numbers], whole)


def _can_win(numbers: list[float], whole: bool) -> bool:
    # Floats are exact enough for cards, and far quicker than fractions.
    if whole and not all(number >= 0 and number.is_integer() for number in numbers):
        return False
    if len(numbers) == 1:
        return abs(numbers[0] - TARGET) < 1e-9
    for (i, a), (j, b) in combinations(enumerate(numbers), 2):
        rest = numbers[:i] + numbers[i + 1 : j] + numbers[j + 1 :]
        results = [a + b, a - b, b - a, a * b, *(x / y for x, y in ((a, b), (b, a)) if y)]
        if any(_can_win([*rest, result], whole) for result in results):
            return True
    return False


def step_kind(step: Operation) -> str:
    """Name what makes a model likely or unlikely to think of a step."""
    if step.value < 0:
        return "negative"
    if step.value.denominator > 1 and step.symbol == "/":
        return "fraction"
    return "large" if step.value > _LARGE and step.symbol == "*" else step.symbol


@cache
def state_kind(numbers: Numbers) -> str:
    """Name what decides the verdicts on a state: its size, the truth, and how plain that is."""
    size = min(len(numbers), 3)
    if can_win(numbers):
        return f"{size} {'live' if size < 3 or can_win(numbers, whole=True) else 'subtle'}"
    plain = all(number.denominator == 1 and 0 <= number <= _LARGE for number in numbers)
    return f"{size} {'dead' if plain or size == 1 else 'odd'}"
