"""Checks on what a task's functions return, with errors that name the function."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, TypeVar

from tot.base.callbacks import as_python
from tot.base.errors import InputError
from tot.core.tree import Thought
from tot.engine.task import Score

S = TypeVar("S")


def checked_thoughts(thoughts: Sequence[Thought[S]]) -> list[Thought[S]]:
    """Return a generator's thoughts as a list."""
    if thoughts is None or isinstance(thoughts, str | Thought):
        raise TypeError(f"a generator must return a list of Thoughts, not {thoughts!r:.60}")
    thoughts = list(thoughts)
    for thought in thoughts:
        if not isinstance(thought, Thought):
            raise TypeError(f"a generator must give Thought(text, state), not {thought!r:.60}")
    return thoughts


def as_score(given: object) -> Score:
    """Read a number, True, False or None, alone or with its reason as `(value, reason)`."""
    if isinstance(given, Score):
        return given
    if type(given) is float:
        return Score(given)
    value: Any
    value, reason = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
    value = as_python(value)
    if not reason and value is False:
        reason = "failed the check"
    return Score(value, (str(reason),) if reason else (), rejected=value is False)


def checked_scores(scores: Sequence[float | Score | None], count: int) -> list[Score]:
    """Return an evaluator's scores, each as a Score of a plain float or None."""
    if scores is None or isinstance(scores, float | int | Score):
        raise TypeError(f"an evaluator must return a list of scores, not {scores!r:.60}")
    checked = list(map(as_score, scores))
    if len(checked) != count:
        raise ValueError(f"the evaluator gave {len(checked)} scores for {count} states")
    for position, score in enumerate(checked):
        if score.value is None or (type(score.value) is float and 0 <= score.value <= 1):
            continue
        value = as_python(score.value)
        if not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise ValueError(f"a score must be between 0 and 1, or None, not {value!r:.60}")
        checked[position] = replace(score, value=float(value))
    return checked


def checked_key(key: object) -> Hashable:
    """Return a state's key, if it can be one."""
    try:
        hash(key)
    except TypeError:
        raise InputError(
            f"key must give a hashable value, such as a tuple or a str, not {key!r:.60}"
        ) from None
    return key
