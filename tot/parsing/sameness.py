"""Whether two answers are the same."""

import re
from fractions import Fraction
from functools import lru_cache


def same_answer(a: str, b: str) -> bool:
    """Tell whether two answers say the same, however each is written."""
    return _form(a) == _form(b)


@lru_cache(maxsize=4096)
def _form(answer: str) -> str | Fraction:
    text = " ".join(re.sub(r"[$*]|\\[()]", "", answer).casefold().split()).rstrip(".")
    text = re.sub(r"\\d?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text)
    if letter := re.fullmatch(r"\((\w)\)", text):
        text = letter[1]
    if number := re.fullmatch(r"(-?\d[\d,]{0,40}(?:\.\d{1,40}|/[1-9]\d{0,40})?)(?: [a-z]+)?", text):
        return Fraction(number[1].replace(",", ""))
    return text
