"""The prompts. What changes comes last, so that servers can cache the rest."""

from tot_tasks.game24.rules import Numbers, show


def propose(numbers: Numbers, target: int) -> str:
    """Ask for next steps."""
    return f"""\
We are combining numbers with + - * / to make {target}. Each number is used exactly once.
A step takes two of the numbers left and replaces them with the result.
List up to 8 different next steps, the most promising first. Write one a line and nothing else,
in the form "7 - 3 = 4". Keep fractions exact, as in "5 / 3 = 5/3" and "6 * (5/3) = 10".

Numbers left: {show(numbers)}"""


def judge(numbers: Numbers, target: int) -> str:
    """Ask whether a state can still reach the target."""
    return f"""\
Can the numbers below make exactly {target} with + - * /, each used exactly once?
Try a few combinations, briefly. Then end with one word on a line of its own:
sure, if you found a way; likely, if you found none but one may exist;
impossible, if none can exist.

Numbers to judge: {show(numbers)}"""


def whole_problem(numbers: Numbers, target: int) -> str:
    """Put the whole game as one question."""
    return f"""\
Make exactly {target} with + - * / and brackets, using each of the numbers below exactly once.
The answer is one expression.

Numbers: {show(numbers)}"""
