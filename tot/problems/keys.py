"""Comparing an answer with an answer key."""

import re

from tot.base.text import loosely
from tot.parsing import read_answer, same_answer

_LETTER = re.compile(r"\W*[A-Za-z]\W*")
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
    return any(same_answer(answer, form) for form in forms)
