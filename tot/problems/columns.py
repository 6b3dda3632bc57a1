"""What the columns of a row hold: its problem, context, choices and answer key."""

import ast
import hashlib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from string import ascii_uppercase as LETTERS
from typing import Any
from unicodedata import normalize

from tot.base.errors import InputError
from tot.problems.keys import marked_answer

ID_COLUMNS = ("id", "pid", "rank")
SOLUTION_COLUMN = "solution"

# A column with such a name may number the rows, and leave the text to another.
_MAY_NUMBER_ROWS = ("problem", "question", "puzzle")
_ROW_LABEL = re.compile(r"[a-z]*[ #._-]*\d+(?:\.\d+)*[a-z.)]?", re.IGNORECASE)
_CHOICE_COLUMN = re.compile(r"(?:option|choice)[ _-]?([a-z]|\d\d?)|([a-z])", re.IGNORECASE)
_WRONG_COLUMN = re.compile(
    r"(?:(?:incorrect|wrong)[ _-]?(?:answer|choice|option)|distractor)s?[ _-]?(?:\d\d?|[a-z])?",
    re.IGNORECASE,
)
_ASK_FOR_LETTER = "Answer with the letter of the right choice."

Fields = Mapping[str, Any]


def is_blank(value: object) -> bool:
    """Tell whether a cell is empty. Zero and False are values; pandas writes NaN for none."""
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def first_value(row: Fields, names: Iterable[str]) -> Any:
    """Return the first of these columns that holds anything, or None."""
    return next((row[name] for name in names if not is_blank(row.get(name))), None)


def problem_in(row: Fields, names: Sequence[str]) -> Any:
    """Return a row's problem, from the first of these columns that does not just number it."""
    present = [name for name in names if name in row]
    if not present:
        raise InputError(
            f"no column or field is called {names[0]!r}; there are only "
            f"{', '.join(map(repr, row)):.200}. Name the right one with --problem-column"
        )
    texts = [
        name
        for name in present
        if name not in _MAY_NUMBER_ROWS or not _ROW_LABEL.fullmatch(str(row[name]))
    ]
    return first_value(row, texts or present)


def key_in(row: Fields, names: Sequence[str]) -> Any:
    """Return a row's answer key: from these columns, else as its worked solution marks it."""
    key, solution = first_value(row, names), row.get(SOLUTION_COLUMN)
    return marked_answer(solution) if key is None and names else key


def with_context(question: str, row: Fields, names: Sequence[str]) -> str:
    """Put what these columns hold before the question, unless it is there already."""
    parts = [_as_text(row[name]) for name in names if not is_blank(row.get(name))]
    return "\n\n".join([*(part for part in parts if part not in question), question])


def _as_text(value: object) -> str:
    return "\n".join(map(_as_text, value)) if isinstance(value, list) else str(value).strip()


def choices_in(row: Fields, names: Sequence[str]) -> dict[str, Any]:
    """Return a row's choices by their labels: from a list, or from a column for each."""
    found = first_value(row, names)
    if found is None:
        found = _choice_columns(row) if names else []
    if isinstance(found, str):
        found = _split_choices(found)
    if isinstance(found, list) and any(map(_has_text, found)):
        if not all(map(_has_text, found)):
            raise InputError(f"one of the choices has no text: {found!r:.100}")
        found = {
            "text": [each["text"] for each in found],
            "label": [each.get("label", x) for each, x in zip(found, LETTERS, strict=False)],
        }
    if isinstance(found, dict) and isinstance(found.get("text"), list):  # as ARC has them
        labels = found.get("label")
        found = zip(labels if isinstance(labels, list) else LETTERS, found["text"], strict=False)
        return {str(label): text for label, text in found}
    if isinstance(found, dict):
        return {str(label): text for label, text in found.items()}
    if not isinstance(found, list) or len(found) > len(LETTERS):
        raise InputError(f"the choices must be a list of at most 26, not {found!r:.60}")
    return dict(zip(LETTERS, found, strict=False))


def _has_text(choice: object) -> bool:
    return isinstance(choice, dict) and not is_blank(choice.get("text"))


def among_wrong_answers(key: object, row: Fields, question: str) -> dict[str, str]:
    """Return the key and a row's wrong answers as choices, if it lists those apart, as GPQA does.

    A hash orders them, so the order is the same on every run and says nothing of the key.
    """
    cells = [cell for name, cell in row.items() if _WRONG_COLUMN.fullmatch(name)]
    if len(cells) == 1 and isinstance(cells[0], str) and re.search(r"^\[|\|", cells[0]):
        cells = [_split_choices(cells[0])]
    wrong = [each for cell in cells for each in (cell if isinstance(cell, list) else [cell])]
    if key is None or isinstance(key, list | dict) or len(wrong) < 2:
        return {}
    texts = {str(each).strip() for each in (key, *wrong) if not is_blank(each)}

    def place(text: str) -> bytes:
        return hashlib.sha256(ascii(normalize("NFKC", f"{question}\n{text}")).encode()).digest()

    order = sorted(sorted(texts), key=place)
    return choices_in({"choices": order}, ["choices"]) if len(order) > 1 else {}


def _choice_columns(row: Fields) -> list[Any]:
    """Find columns called A, B, ... or option1, option2, ..."""
    matches = ((_CHOICE_COLUMN.fullmatch(name), cell) for name, cell in row.items())
    cells = {(match[1] or match[2]).upper(): cell for match, cell in matches if match}
    for labels in (LETTERS, map(str, range(27)), map(str, range(1, 27))):
        found = [cells[label] for label in takewhile(cells.__contains__, labels)]
        while found and is_blank(found[-1]):
            found.pop()
        if len(found) > 1:
            return found
    return []


def _split_choices(text: str) -> Any:
    """Read a cell that holds a list as JSON or Python writes it, or with bars or line ends."""
    found: Any = [part.strip() for part in re.split(r"[|\n]", text)]
    if text.startswith(("[", "{")):
        found = None
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            found = ast.literal_eval(text)
    if not isinstance(found, list | dict) or len(found) < 2:
        raise InputError(
            f"cannot tell the choices in {text!r:.60} apart; write them as a JSON list or with | "
            "between them, or send them as they are with --context-column"
        )
    return found


def with_choices(question: str, choices: Mapping[str, Any]) -> str:
    """List the choices under the question, each with a letter."""
    lines = []
    for letter, choice in zip(LETTERS, choices.values(), strict=False):
        text = re.sub(rf"^\(?{letter}\)\s*(?=\S)", "", str(choice).strip())  # lettered already
        lines.append(f"({letter}) {text}")
    return "\n\n".join([question.strip(), "\n".join(lines), _ASK_FOR_LETTER])


def letter_of(key: object, choices: Mapping[str, Any]) -> str:
    """Return the letter of the choice that a key names: by label, by text, or counting from 0."""
    name, values = str(key).strip(), list(choices.values())
    name = name.removesuffix(".0") if isinstance(key, float) else name
    is_number = type(key) in (int, float)
    labels = [label.upper() for label in choices]
    if (label := name.strip("().").upper()) in labels:
        return LETTERS[labels.index(label)]
    # In JSON the number 1 is not the choice "1", so MMLU's keys are places.
    places = {
        place
        for place, value in enumerate(values)
        if (value == key if is_number else str(value).strip().lower() == name.lower())
    }
    counted = {place for place in range(len(values)) if name == str(place)}
    if places and counted and not counted <= places:
        raise InputError(
            f"the answer {name} may be the choice {name}, or the place of another; give its letter"
        )
    if not (found := counted or places):
        raise InputError(
            f"the answer {key!r:.60} is none of the {len(values)} choices; give its letter, its "
            "text, or its place counted from 0"
        )
    return LETTERS[min(found)]


def name_cells(cells: Sequence[Any]) -> dict[str, Any] | None:
    """Name the cells of a row with no header, if they are a question, choices and a letter."""
    if len(cells) > 3 and str(cells[-1]) in list(LETTERS[: len(cells) - 2]):
        return {"problem": cells[0], "choices": list(cells[1:-1]), "answer": cells[-1]}
    return None
