"""Counting votes: the same answers pool their weight, and the heaviest pool leads."""

import dataclasses
import math
import time
from collections.abc import Callable, Hashable, Mapping, Set
from dataclasses import dataclass, field
from numbers import Number
from typing import Any, Generic, TypeAlias, TypeVar

from pydantic import BaseModel

from tot.base.callbacks import as_python
from tot.parsing.algebra import OutOfTime, algebra_until
from tot.parsing.sameness import AnswerIndex, same_answer, unit_of

T = TypeVar("T")

Key: TypeAlias = Callable[[Any], object]
"""From an answer to what it is compared by. Answers are the same if their keys are equal."""


@dataclass(eq=False)
class Pool(Generic[T]):
    """The voters who gave one answer, in the form that the first gave it."""

    answer: Any
    weight: float = 0
    voters: list[T] = field(default_factory=list)
    unit: str = ""


class Tally(Generic[T]):
    """Votes, pooled by answer.

    Args:
        key: What answers are compared by. Without one, texts and numbers go by `same_answer`,
            which may be slow, and anything else by its value.
        deadline: After this time, by `time.monotonic`, answers that only new algebra could compare
            count as different, and `was_hurried` says so.
    """

    def __init__(self, key: Key | None = None, *, deadline: float = math.inf) -> None:
        self.size = 0
        self.was_hurried = False
        self._deadline = deadline
        self._key = key
        self._pools: list[Pool[T]] = []
        self._by_value: dict[Hashable, Pool[T]] = {}
        self._index = AnswerIndex()

    def add(self, answer: object, voter: T, weight: float = 1, *, key: object = None) -> None:
        """Count one vote. With a `key`, this answer is compared by that."""
        if self._key is not None:
            key = [self._key(answer)]
        is_plain = key is None and isinstance(answer, str | Number)
        value = str(answer) if is_plain else (by_value(answer if key is None else key),)
        if (pool := self._by_value.get(value)) is None:
            pool = self._by_value[value] = self._match(answer) if is_plain else self._open(answer)
        pool.weight += weight
        pool.voters.append(voter)
        self.size += 1

    @property
    def ranked(self) -> list[Pool[T]]:
        """The pools, heaviest first; of equals, the one that had its first vote first."""
        return sorted(self._pools, key=lambda pool: -round(pool.weight, 9))

    def _match(self, answer: object) -> Pool[T]:
        text = str(answer)
        unit = unit_of(text)
        for place in sorted(self._index.candidates(text)):
            pool = self._pools[place]
            # "5" is the same as "5 mg" and as "5 g", but must not join the two.
            if (not unit or pool.unit in ("", unit)) and self._is_same(str(pool.answer), text):
                pool.unit = pool.unit or unit
                return pool
        self._index.add(text, len(self._pools))
        return self._open(answer, unit)

    def _is_same(self, one: str, other: str) -> bool:
        try:
            with algebra_until(self._deadline):
                return same_answer(one, other)
        except OutOfTime:
            if time.monotonic() < self._deadline:
                raise
            self.was_hurried = True
            return False

    def _open(self, answer: object, unit: str = "") -> Pool[T]:
        self._pools.append(pool := Pool[T](answer, unit=unit))
        return pool


def by_value(value: Any) -> Hashable:
    """Return a hashable form that only equal values share. A mapping's order does not count."""
    value = as_python(value)
    kind: Any = type(value)
    if isinstance(value, bool) or (isinstance(value, float) and value != value):
        return bool, str(value)  # True is not 1, and NaN is NaN
    if isinstance(value, BaseModel):
        return kind, by_value(dict(value))
    if dataclasses.is_dataclass(value):
        compared = (each.name for each in dataclasses.fields(value) if each.compare)
        return kind, by_value([getattr(value, name) for name in compared])
    if isinstance(value, Mapping):
        return Mapping, frozenset(map(by_value, value.items()))
    if isinstance(value, Set):
        return frozenset(map(by_value, value))
    if isinstance(value, list | tuple):
        return tuple(map(by_value, value))
    if hasattr(value, "tolist"):
        return by_value(value.tolist())
    if isinstance(value, Hashable) and kind.__eq__ is not object.__eq__:
        return value
    has_no_text = kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__
    return kind, by_value(vars(value)) if has_no_text and hasattr(value, "__dict__") else str(value)
