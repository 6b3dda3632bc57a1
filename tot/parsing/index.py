"""Finding the answers that a new one may equal, so that a vote need not compare every pair."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from fractions import Fraction

from tot.parsing.quantities import MAX_LENGTH
from tot.parsing.sameness import ParsedAnswer, as_text, parse_answer

# In natural logarithms. Numbers that agree to six digits fall in one bucket or in neighbours.
_BUCKET = 1e-4

# Two numbers, or two lists, are compared without algebra.
_COMPARED_BY_ALGEBRA = {
    "number": ("formula", "list"),
    "list": ("formula", "number"),
    "formula": ("formula", "number", "list"),
}


class AnswerIndex:
    """Files each answer under labels, such that answers which are the same share one."""

    def __init__(self) -> None:
        self._count = 0
        self._places: defaultdict[Hashable, set[int]] = defaultdict(set)

    def add(self, answer: str) -> None:
        """File an answer at the next place, counting from 0."""
        for label in _labels(answer, 0):
            self._places[label].add(self._count)
        self._count += 1

    def candidates(self, answer: str) -> list[int]:
        """Return, in order, the places of all answers that `same_answer` could take for this."""
        return sorted(self._find(answer, 0)) if self._count else []

    def _find(self, answer: str, depth: int) -> set[int]:
        labels: list[Hashable] = [as_text(answer)]
        found: set[int] = set()
        if len(answer) <= MAX_LENGTH:
            form = parse_answer(answer)
            labels += [form.text, *(near for b in _buckets(form) for near in (b - 1, b, b + 1))]
            if form.latex is not None:
                labels += [(kind,) for kind in _COMPARED_BY_ALGEBRA[_kind(form)]]
            if form.choice:
                labels.append(("choice", form.choice[0]))
                found = self._find(form.choice[1], depth) if form.choice[1] else found
            if form.listed:  # an equal list has every item, so look for the rarest
                found |= min((self._find(item, depth + 1) for item in form.listed.items), key=len)
        return found.union(*(self._places.get((depth, label), ()) for label in labels))


def _labels(answer: str, depth: int) -> Iterator[tuple[int, Hashable]]:
    """Yield an answer's labels, each with how deep it lies within lists."""
    yield depth, as_text(answer)
    if len(answer) > MAX_LENGTH:
        return
    form = parse_answer(answer)
    yield from ((depth, label) for label in (form.text, *_buckets(form)))
    if form.latex is not None:
        yield depth, (_kind(form),)
    if form.choice:
        yield depth, ("choice", form.choice[0])
        yield from _labels(form.choice[1], depth) if form.choice[1] else ()
    for item in form.listed.items if form.listed else ():
        yield from _labels(item, depth + 1)


def _kind(form: ParsedAnswer) -> str:
    return "number" if form.quantity else "list" if form.listed else "formula"


def _buckets(form: ParsedAnswer) -> list[int]:
    if form.quantity is None:
        return []
    value = abs(form.quantity.value)
    return [_bucket(value), _bucket(value / 100)] if "%" in form.quantity.unit else [_bucket(value)]


def _bucket(size: Fraction) -> int:
    return round((math.log(size.numerator or 1) - math.log(size.denominator)) / _BUCKET)
