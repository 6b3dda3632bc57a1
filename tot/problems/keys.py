"""Comparing an answer with an answer key: whole, or a record field by field."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

from pydantic_core import to_jsonable_python

from tot.base.text import loosely
from tot.parsing import read_answer, read_number, same_answer
from tot.parsing.data import main_json

FIELD = "field."
"""What the name of one field's score starts with."""

_TRUTHS = {"true": "true", "yes": "true", "false": "false", "no": "false"}
_LETTER = re.compile(r"\W*[A-Za-z]\W*")
_ANY_ORDER = re.compile(r"separated by (?:a )?comma|any order|\b(?:find|enter) all\b", re.I)
_IN_ORDER = re.compile(
    r"\bsort|(?:creasing|scending|in) order|(?:least|smallest|greatest|largest) to", re.I
)
# Prose such as "so our answer is correct" marks nothing.
_MARK = re.compile(r"####|\\boxed|\\fbox|answer\W{0,3}:|\nA:.*\s*\Z", re.IGNORECASE)


def marked_answer(solution: object) -> str | None:
    """Return the answer that a worked solution marks, as GSM8K's and MATH's do."""
    return read_answer(solution) if isinstance(solution, str) and _MARK.search(solution) else None


def final_key(key: object) -> object:
    """Return a key without the working or the list around it."""
    if isinstance(key, list) and len(key) == 1:
        key = key[0]
    return marked_answer(key) or key


def matches_key(answer: str, key: object, question: object = None) -> bool:
    """Tell whether an answer is right. This may be slow, so call it in a thread.

    Where the key is the letter of a choice in `question`, that choice's text is right too.
    """
    if loosely(answer) == loosely(key):
        return True
    answer, key = read_answer(answer) or answer, final_key(key)
    forms = [str(key)]
    if isinstance(key, bool):
        forms.append("yes" if key else "no")
    elif (
        isinstance(question, str) and _LETTER.fullmatch(forms[0]) and not _LETTER.fullmatch(answer)
    ):
        letter = re.sub(r"\W", "", forms[0])
        forms += re.findall(rf"^\({letter}\) (.+)$", question, re.MULTILINE)[-1:]
    is_set = isinstance(question, str) and _ANY_ORDER.search(question) and "," in forms[0]
    if is_set and not _IN_ORDER.search(str(question)):
        forms.append(f"{{{forms[0]}}}")  # the roots of an equation come in any order
    return any(same_answer(answer, form) for form in forms)


def as_record(value: object) -> Any:
    """Return a record, or a list of them, as JSON data; None for anything else."""
    data = None
    with suppress(ValueError, RecursionError):
        data = json.loads(value) if isinstance(value, str) else to_jsonable_python(value)
    items = data if isinstance(data, list) else [data]
    return data if data and all(isinstance(each, dict) for each in items) else None


def field_scores(answer: str, key: Any) -> dict[str, float]:
    """Score each of the key's fields from 0 to 1, and give their mean as `fields`.

    A field that the key leaves out is not graded. Text is compared without case or spacing, and a
    list by the F1 of its items, in any order.
    """
    given: Any = None
    with suppress(ValueError):
        given = as_record(main_json(answer, as_record))
    if not isinstance(key, dict):
        return {"fields": _score(given, key)}
    is_record = isinstance(given, dict)
    scores = {FIELD + n: _score(given.get(n), v) if is_record else 0.0 for n, v in key.items()}
    return {"fields": fmean(scores.values()), **scores}


def value_score(answer: str, key: object) -> float:
    """Score a typed answer's JSON as one field is scored. A key from a CSV file is JSON too."""
    given, key = json.loads(answer), to_jsonable_python(key, fallback=str)
    if isinstance(key, str) and not isinstance(given, str):
        key = marked_answer(key) or key
        with suppress(ValueError, RecursionError):
            key = json.loads(_TRUTHS.get(loosely(key), key))
    return _score(given, key)


def _score(given: Any, key: Any) -> float:
    if isinstance(key, dict) and key:
        if not isinstance(given, dict):
            return 0.0
        return fmean(_score(given.get(name), value) for name, value in key.items())
    if isinstance(key, list) and isinstance(given, list | None):
        return _f1(given or [], key)
    if isinstance(given, str) and isinstance(key, str):
        return float(loosely(given) == loosely(key))
    one, other = _number(given), _number(key)
    if one is not None and other is not None:
        return float(one == other or (one % 1 != 0 and math.isclose(one, other)))
    return float(type(given) is type(key) and given == key)


def _f1(given: Sequence[Any], key: Sequence[Any]) -> float:
    """Pair the items off, the most alike first."""
    if not given or not key:
        return float(len(given) == len(key))
    pairs = [(_score(a, b), i, j) for i, a in enumerate(given) for j, b in enumerate(key)]
    total, ours, theirs = 0.0, set(), set()
    for score, i, j in sorted(pairs, key=lambda pair: -pair[0]):
        if i not in ours and j not in theirs:
            total += score
            ours.add(i)
            theirs.add(j)
    return 2 * total / (len(given) + len(key))


def _number(value: object) -> Any:
    """JSON writes a Decimal as text. "007" is a name."""
    if isinstance(value, str):
        return None if re.match(r"0\d|[^\W\d]", value) else read_number(value)
    return value if type(value) in (int, float) else None
