"""The kinds of step and state by which rates are fitted. Only the simulated model knows these."""

from functools import cache

from tot_tasks.game24.rules import Numbers, Step, legal_steps

TARGET = 24
_LARGE = 2 * TARGET


@cache
def steps_from(numbers: Numbers) -> dict[Numbers, Step]:
    """Return one step for each state that can follow."""
    return {step.apply(numbers): step for step in legal_steps(numbers)}


@cache
def can_win(numbers: Numbers, *, whole: bool = False) -> bool:
    """Tell whether the target can be reached; with `whole`, by counting numbers alone."""
    if whole and not _are_whole(numbers):
        return False
    if len(numbers) == 1:
        return numbers[0] == TARGET
    return any(can_win(after, whole=whole) for after in steps_from(numbers))


def step_kind(step: Step) -> str:
    """Name what makes a model likely or unlikely to think of a step."""
    if step.value < 0:
        return "negative"
    if step.value.denominator > 1 and step.symbol == "/":
        return "fraction"
    return "large" if step.value > _LARGE and step.symbol == "*" else step.symbol


def state_kind(numbers: Numbers) -> str:
    """Name what decides the verdicts on a state: its size, the truth, and how plain that is."""
    size = min(len(numbers), 3)
    if can_win(numbers):
        return f"{size} {'live' if size < 3 or can_win(numbers, whole=True) else 'subtle'}"
    plain = _are_whole(numbers) and numbers[-1] <= _LARGE
    return f"{size} {'dead' if plain or size == 1 else 'odd'}"


def _are_whole(numbers: Numbers) -> bool:
    return all(number.denominator == 1 and number >= 0 for number in numbers)
