"""Whether two answers are the same. Plain comparisons come first, and settle most pairs."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

from tot.parsing.algebra import same_mathematics
from tot.parsing.quantities import MAX_LENGTH, UNITS, Quantity, plain_notation, read_quantity

_MAX_NESTING = 10
# In natural logarithms. Numbers that agree to six digits fall in one bucket or in neighbours.
_BUCKET = 1e-4
# Two numbers, or two lists, are compared without algebra.
_COMPARED_BY_ALGEBRA = {
    "number": ("formula", "list"),
    "list": ("formula", "number"),
    "formula": ("formula", "number", "list"),
}

_CHOICE = re.compile(
    r"(?:(?i:option|choice) )?(?:[(\[]([A-Ja-j])[)\]]|([A-Ja-j])(?:\)|$)|([A-J])(?:[.:]|(?= \()))"
    r"(?:[.:]? (.+))?|([A-J]) - ([^\W\d]{3}.*)"
)
_ANOTHER_CHOICE = re.compile(r"^(?:or|and)\b|(?<!\S)\(?[A-Ja-j]\)")
_BRACKETED = re.compile(r"(?:\\?(\{)|([(\[]))(.*?)(?:\\?\}|([)\]]))")
_LIST_MARKS = re.compile(r"[(\[{]|[)\]}]|,? (?:and|or) |[,;]")
_THOUSANDS = re.compile(r"(?<=\d),\d{3}(?!\d)")
# What parts two fields of a record, as in "x=5 y=3" or "x=5&y=3".
_BEFORE_FIELD = re.compile(
    r"(?:(?<=[^-+*/^=,;({\[ &|:])(?<!\band)(?<!\bor)(?<!\\pi) | ?[&|:] ?)"
    r"(?=(?!\\(?:pi|sqrt|frac))\\?[^\W\d][\w.{}]*+(?:\([^()]*+\)|\[\w*+\])? ?=)"
)
_COMMAND = re.compile(r"\\(?:begin|end)\{\w+\}|\\[a-zA-Z]+|(?<![a-z])(?:sin|cos|tan|log|ln|exp)")
# As algebra, "listen" equals "silent", H2O equals HO2, and 2024-01-05 equals 2024-05-01.
_NOT_ALGEBRA = re.compile(
    r"[a-zA-Z]{4}|(?<![a-zA-Z])[a-zA-Z]{2,} [a-zA-Z\d(]|\d [a-zA-Z]{3}|[a-zA-Z]\d"
    r"|(?<![_^])\d \d|[^ -~]|[:$\"#@?]"
    r"|^\d+(?:-\d+)+$|^\d+(?:[./]\d+){2,}$|^[a-zA-Z' -]*[a-zA-Z]{2}[a-zA-Z' -]*$"
    r"|^[A-Z](?:[ -]+[A-Z])+$|^\d+(?: ?- ?\d+){2,}$"  # a route or a ranking
)


class _List(NamedTuple):
    items: tuple[str, ...]
    brackets: str
    is_ordered: bool


class ParsedAnswer(NamedTuple):
    """The ways in which an answer can be read."""

    text: str
    quantity: Quantity | None = None
    choice: tuple[str, str] | None = None
    """Its letter, and any words after it."""
    listed: _List | None = None
    latex: str | None = None


def same_answer(a: str, b: str) -> bool:
    r"""Tell whether two answers say the same, however each is written.

    It knows numbers, money, units, fractions, LaTeX, sets, choice letters and words, so `1/2` is
    the same as `\frac{1}{2}`, `$18` as `18 dollars`, and `B` as `(B) Oslo`. It is symmetric but
    not transitive: `5` is the same as `5 cm` and as `5 kg`.

    Algebra goes to math-verify in a process with limits, which can take seconds, so call this in
    a thread from async code. It is thread-safe.
    """
    if max(len(a), len(b)) > MAX_LENGTH:
        return a == b or as_text(a) == as_text(b)
    return a == b or _same(min(a, b), max(a, b))


@lru_cache(maxsize=1 << 16)
def _same(a: str, b: str) -> bool:
    one, other = parse_answer(a), parse_answer(b)
    if one.text == other.text:
        return True
    if one.quantity and other.quantity:
        return one.quantity.agrees_with(other.quantity)
    if one.choice and other.choice:
        (letter, words), (other_letter, other_words) = one.choice, other.choice
        return letter == other_letter and (
            not (words and other_words) or same_answer(words, other_words)
        )
    for form, answer in ((one, b), (other, a)):
        if form.choice and form.choice[1]:
            return same_answer(form.choice[1], answer)
    if one.listed and other.listed:
        return _same_lists(one.listed, other.listed)
    if one.latex is None or other.latex is None:
        return False
    return same_mathematics(one.latex, other.latex)


def unit_of(answer: str) -> str:
    """Return the unit of measure of an answer that is one number, or an empty text."""
    quantity = parse_answer(answer).quantity if len(answer) <= MAX_LENGTH else None
    return quantity.unit[0] if quantity and quantity.unit and quantity.unit[0] in UNITS else ""


def _same_lists(one: _List, other: _List) -> bool:
    if len(one.items) != len(other.items):
        return False
    if one.brackets and other.brackets and one.brackets != other.brackets:
        return False
    brackets = one.brackets or other.brackets
    if brackets != "{}" and (brackets or (one.is_ordered and other.is_ordered)):
        return all(map(same_answer, one.items, other.items))
    unmatched = list(other.items)
    for item in one.items:
        match = next((each for each in unmatched if same_answer(item, each)), None)
        if match is None:
            return False
        unmatched.remove(match)
    return True


@lru_cache(maxsize=1 << 14)
def parse_answer(answer: str) -> ParsedAnswer:
    """Read an answer in every way that `same_answer` compares it."""
    text = plain_notation(answer)
    # Unicode's compatibility forms can be many times as long.
    if not text or len(text) > 2 * MAX_LENGTH:
        return ParsedAnswer(as_text(answer))
    first, equals, rest = text.partition("=")
    text = first + equals + _BEFORE_FIELD.sub(", ", rest)
    if text.count("=") > 1 and not re.search("[,;]| (?:and|or) ", text):
        text = text.rpartition("=")[2].strip() or text  # a chain of working ends in its result
    if quantity := read_quantity(text):
        value = quantity.value
        exact = rf"\frac{{{value.numerator}}}{{{value.denominator}}}"
        # math-verify rounds only what is written as a decimal.
        number = f"{float(value):.15f}" if quantity.error and abs(value) < 1e15 else exact
        return ParsedAnswer(as_text(text), quantity, latex=number)
    latex = _as_latex(text)
    key = as_text(text if latex is None else re.sub(r"(?<!\d) | (?!\d)", "", text))
    return ParsedAnswer(key, None, _read_choice(text), _read_list(text), latex)


@lru_cache(maxsize=256)  # a vote asks several times about each answer
def as_text(text: str) -> str:
    """Drop case, spacing, an opening "the" and the stops that carry no meaning."""
    text = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    text = text.rstrip(".").removeprefix("the ")
    text = re.sub(r"(?<=\d) ?([ap])\.?m\b", r"\1m", re.sub(r"^an? (?=[a-z]{3})", "", text))
    return re.sub(r" (?=\W)|(?<=\W) (?!\d{3})", "", text)


def _as_latex(text: str) -> str | None:
    """Return an answer for math-verify to read, or None if it is words."""
    text = re.sub(r"°$|(?<=[\d}i]) (?:[a-z]{4,}|cm|km|mm|ft)(?: [a-z]{4,})?(?:\^[23])?$", "", text)
    # Of several equations, math-verify may look at only the last.
    is_algebra = text.count("=") < 2 and not _NOT_ALGEBRA.search(_COMMAND.sub("+", text))
    return text if is_algebra else None


def _read_choice(text: str) -> tuple[str, str] | None:
    match = _CHOICE.fullmatch(text)
    if match is None:
        return None
    letter, words = match[1] or match[2] or match[3] or match[5], match[4] or match[6] or ""
    if words.startswith("(") and words.endswith(")") and "," not in words:
        words = words[1:-1]
    # Words that are themselves a choice offer a second one.
    if _ANOTHER_CHOICE.search(words) or (len(words) > 1 and _CHOICE.fullmatch(words)):
        return None
    return letter.upper(), words


def _read_list(text: str) -> _List | None:
    """Read a set, a tuple, an interval, or several answers in a row."""
    brackets, items = "", None
    if match := _BRACKETED.fullmatch(text):
        items = _split(match[3], has_thousands=", " in text)
        brackets = "{}" if match[1] else match[2] + (match[4] or "}")
    if items is None:
        brackets, items = "", _split(text, has_thousands=", " in text or text.count(",") == 1)
    if items is None:
        return None
    if brackets in ("", "{}"):
        items = [each for item in items for each in _both_signs(item)]
    if brackets == "{}":
        items = list(dict.fromkeys(items))
    if len(items) < 2:
        return None
    # "2 and 3", "1, 2 or 3" and "x=1, y=2" name no order, but "1, 2, 3" may have been sorted.
    is_pair = len(items) == 2 and " and " in text
    return _List(tuple(items), brackets, not (is_pair or re.search(r" or |=|\\pm", text)))


def _split(text: str, *, has_thousands: bool) -> list[str] | None:
    """Split at the commas outside brackets. Return None if the brackets do not pair up."""
    items, start, depth = [], 0, 0
    for mark in _LIST_MARKS.finditer(text):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if not 0 <= depth <= _MAX_NESTING:
            return None
        in_number = has_thousands and _THOUSANDS.match(text, mark.start())
        if not depth and mark[0] not in ")]}" and not in_number:
            items.append(text[start : mark.start()].strip())
            start = mark.end()
    return None if depth else [*items, text[start:].strip()]


def _both_signs(item: str) -> list[str]:
    if item.count(r"\pm") != 1:
        return [item]
    return [item.replace(r"\pm", sign) for sign in "+-"]


class AnswerIndex:
    """Finds the answers that a new one may equal, so that a vote need not compare every pair."""

    def __init__(self) -> None:
        self._places: defaultdict[Hashable, set[int]] = defaultdict(set)

    def add(self, answer: str, place: int, depth: int = 0) -> None:
        """File an answer's place under its labels. `depth` is how deep it lies within lists."""
        for form in _forms(answer):
            for label in _labels(form):
                self._places[depth, label].add(place)
            if form.latex is not None:
                self._places[depth, "algebra", _kind(form)].add(place)
            for item in form.listed.items if form.listed else ():
                self.add(item, place, depth + 1)

    def candidates(self, answer: str, depth: int = 0) -> set[int]:
        """Return the places of all answers that `same_answer` could take for this."""
        found: set[int] = set()
        for form in _forms(answer):
            keys: list[Hashable] = [(depth, label) for label in _labels(form)]
            if form.latex is not None:
                keys += [(depth, "algebra", kind) for kind in _COMPARED_BY_ALGEBRA[_kind(form)]]
            found.update(*(self._places.get(key, ()) for key in keys))
            if form.listed:  # an equal list has every item, so look for the rarest
                found |= min((self.candidates(x, depth + 1) for x in form.listed.items), key=len)
        return found


def _forms(answer: str) -> Iterator[ParsedAnswer]:
    """Yield an answer as bare text and as it is parsed; then the same for a choice's words."""
    yield ParsedAnswer(as_text(answer))
    if len(answer) <= MAX_LENGTH:
        yield (form := parse_answer(answer))
        if form.choice and form.choice[1]:
            yield from _forms(form.choice[1])


def _labels(form: ParsedAnswer) -> Iterator[Hashable]:
    """Yield labels, of which answers that are the same without algebra share one."""
    yield form.text
    if form.choice:
        yield "choice", form.choice[0]
    if form.quantity:
        value = abs(form.quantity.value)
        for size in (value, value / 100) if "%" in form.quantity.unit else (value,):
            bucket = round((math.log(size.numerator or 1) - math.log(size.denominator)) / _BUCKET)
            yield from (bucket, bucket + 1)


def _kind(form: ParsedAnswer) -> str:
    return "number" if form.quantity else "list" if form.listed else "formula"
