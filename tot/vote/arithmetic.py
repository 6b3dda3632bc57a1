"""Recomputing the sums in a model's text, which small models often get wrong."""

import ast
import operator
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

_LONGEST_LINE = 1_000
_NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?"
_TERM = rf"\(*[$€£]?{_NUMBER}\)*"
_EQUATION = re.compile(
    rf"(?P<sum>{_TERM}(?:(?: ?[-+*/×÷−] ?| x ){_TERM})+) ?= ?[$€£]?(?P<result>-?{_NUMBER})"
    # A result that goes on, as in "= 3 + 4", "= 3/4", "= 50%" or "= 3 remainder 1", is not one.
    r"(?![\w%(]|[.,:]\d| ?[-+*/×÷−^]| \d| \(?(?:x|r|mod|rem\w*|with|percent|\w+illion)\b)"
)
# The sum may be only the end of a longer one: "x + 3 * 2", "half of 4 + 4", "2 1/2 + 1".
_GOES_BEFORE = re.compile(r"(?:[-+*/×÷−^%)\d}] ?|[\w.,:\\]|\b(?:x|of|times|cdot|div|plus|minus) )$")
_SIGNS = str.maketrans("×÷−x", "*/-*", "$€£,")
_OPERATIONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def correct_arithmetic(text: str) -> str:
    """Return `text` with the right result in each plain equation, such as `6 * 8 = 42`.

    Text without such a slip comes back unchanged. So does whatever could be meant otherwise:
    a rounded result, algebra, a remainder, a percentage.
    """
    lines = text.split("\n")
    return "\n".join(
        _EQUATION.sub(_corrected, line) if len(line) <= _LONGEST_LINE else line for line in lines
    )


def _corrected(match: re.Match[str]) -> str:
    if _GOES_BEFORE.search(match.string[max(match.start() - 8, 0) : match.start()]):
        return match[0]
    try:
        value = _value(ast.parse(match["sum"].translate(_SIGNS), mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError, MemoryError):
        return match[0]
    written = match["result"].replace(",", "")
    last_place = Fraction(1, 10 ** len(written.partition(".")[2]))
    error = abs(value - Fraction(written))
    if error < last_place or abs(value) > 1e15:
        return match[0]
    right = f"{float(value):.4f}".rstrip("0").rstrip(".")
    return match[0].removesuffix(match["result"]) + right


def _value(node: ast.expr) -> Fraction:
    match node:
        case ast.Constant(int() | float() as number):
            return Fraction(str(number))
        case ast.BinOp(left, operation, right) if type(operation) in _OPERATIONS:
            return Fraction(_OPERATIONS[type(operation)](_value(left), _value(right)))
    raise ValueError
