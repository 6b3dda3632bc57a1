"""Checking a whole answer, without `eval`."""

import ast
import re
from collections.abc import Iterable
from fractions import Fraction

from tot.parsing import read_answer
from tot_tasks.game24.notation import plain_arithmetic
from tot_tasks.game24.rules import OPERATIONS

_MAX_LENGTH = 300
_SYMBOLS: dict[type[ast.operator], str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_ARITHMETIC = re.compile(r"[-(\d][-+*/()\d ]*")


def read_expression(reply: str) -> str | None:
    """Find the expression that a reply gives as its answer."""
    answer = read_answer(reply)
    lines = answer.splitlines() if answer else reply.strip().splitlines()[-1:]
    line = next((line for line in lines if any(map(str.isdigit, line))), "")
    runs = _ARITHMETIC.findall(plain_arithmetic(line[:_MAX_LENGTH]))
    longest: str = max(runs, key=lambda run: len(re.findall(r"\d+", run)), default="").strip()
    return longest if re.search(r"\d\D+\d", longest) else None


def is_solution(answer: str, hand: Iterable[int | Fraction], target: int = 24) -> bool:
    """Tell whether `answer` uses each number of the hand once and equals the target."""
    hand = sorted(hand)
    value, used = _work_out(read_expression(answer) or "", hand)
    return value == target and sorted(used) == hand


def as_equation(expression: str, hand: Iterable[int | Fraction]) -> str:
    """Write an expression with its true value, whatever the model claimed; alone if it has none."""
    value, _ = _work_out(expression, list(hand))
    return expression if value is None else f"{expression} = {value}"


def _work_out(expression: str, hand: list[int | Fraction]) -> tuple[Fraction | None, list[int]]:
    """Return an expression's value, and the numbers that it uses."""
    used: list[int] = []
    try:
        return _evaluate(ast.parse(expression, mode="eval").body, used, hand), used
    except (SyntaxError, ValueError, ZeroDivisionError, MemoryError, RecursionError):
        return None, used


def _evaluate(node: ast.expr, used: list[int], hand: list[int | Fraction]) -> Fraction:
    match node:
        case ast.Constant(int(number)):
            used.append(number)
            return Fraction(number)
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))) if -number in hand:
            used.append(-number)
            return Fraction(-number)
        case ast.BinOp(left, operation, right) if type(operation) in _SYMBOLS:
            operands = _evaluate(left, used, hand), _evaluate(right, used, hand)
            return Fraction(OPERATIONS[_SYMBOLS[type(operation)]](*operands))
    raise ValueError("not one of the four operations")
