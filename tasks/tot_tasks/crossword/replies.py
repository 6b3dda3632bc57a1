"""Reading the words and grids that models write."""

import re
from itertools import groupby

from tot.parsing import read_answer
from tot_tasks.crossword.rules import BLACK, BLANK, Entry, Grid, Puzzle, Slot

CONFIDENCE = {"certain": 1.0, "high": 0.5, "medium": 0.2, "low": 0.1}
"""What each rating adds to a word's confidence; the weights are those of Yao et al."""

_NAME = re.compile(r"\b(?:([hv]\d{1,3})|(\d{1,3})[- ]?(a|d)(?:cross|own)?)\b", re.IGNORECASE)
_RATING = re.compile(
    rf"(?:[(\[|,:–—-] ?(?:confidence:? ?)?({'|'.join(CONFIDENCE)})\b(?! *\w{{1,9}}:)"
    rf"| ({'|'.join(CONFIDENCE)})$)",
    re.IGNORECASE,
)
_ASIDE = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_ROW_LABEL = re.compile(r"(?:h|row ?)?\d{1,3}[.:)] ", re.IGNORECASE)
_CELLS = str.maketrans({"■": BLACK, "█": BLACK, "?": BLANK, ".": BLANK} | dict.fromkeys("|,/", " "))
_NO_EMPHASIS = str.maketrans("", "", "*`")
_MISCOUNT = 3


def read_proposals(reply: str, puzzle: Puzzle) -> dict[Entry, float]:
    """Return the words of the right length in a reply, each with its confidence."""
    proposals: dict[Entry, float] = {}
    for line in map(_tidy, reply.splitlines()):
        if (name := _NAME.search(line)) and (slot := _find_slot(name, puzzle)):
            word, confidence = _read_rated_word(line[name.end() :], len(slot.cells))
            if word is not None:
                entry = Entry(slot, word)
                proposals[entry] = max(confidence, proposals.get(entry, 0.0))
    return proposals


def _tidy(line: str) -> str:
    return " ".join(line.translate(_NO_EMPHASIS).split())


def _find_slot(name: re.Match[str], puzzle: Puzzle) -> Slot | None:
    if name[1]:
        return puzzle.slots.get(name[1].lower())
    printed = (int(name[2]), name[3].lower())
    return next(
        (slot for slot in puzzle.clues if (slot.number, slot.direction[0]) == printed), None
    )


def _read_rated_word(text: str, length: int) -> tuple[str | None, float]:
    # The last rating first, since a repeated clue may hold a word such as "high".
    readings = [
        (text[: rating.start()], (rating[1] or rating[2]).lower())
        for rating in list(_RATING.finditer(text))[:-3:-1]
    ]
    for before, rating in [*readings, (text, "low")]:
        parts = [
            part for part in re.split(r"[:|=→]| -+>? ", _ASIDE.sub("", before)) if part.strip()
        ]
        if parts and BLANK not in parts[-1]:
            word = "".join(filter(str.isalnum, parts[-1].upper()))
            if len(word) == length:
                return word, CONFIDENCE[rating]
    return None, 0.0


def read_grid(reply: str, empty: Grid) -> Grid | None:
    """Return the last grid in a reply, with each row cut or padded to fit the `empty` one."""
    lines = (read_answer(reply) or reply).splitlines()
    rows = [row for line in lines for row in _read_rows(line, empty)]
    blocks = [list(block) for is_grid, block in groupby(rows, key=bool) if is_grid]
    block = max(reversed(blocks), key=lambda block: min(len(block), len(empty)), default=[])
    if 2 * len(block) <= len(empty):
        return None
    block = block[-len(empty) :] + [""] * (len(empty) - len(block))
    return tuple(map(_fit, block, empty))


def _read_rows(line: str, empty: Grid) -> list[str]:
    """Return the rows on a line: none for a blank or a rule, and an empty one for prose."""
    line = _tidy(line)
    if not line.strip("-+|:= "):
        return []
    if label := _ROW_LABEL.match(line):
        line = line[label.end() :]
    words = line.upper().translate(_CELLS).split()
    width = len(empty[0])
    if not all(cell.isalnum() or cell in (BLACK, BLANK) for word in words for cell in word):
        return [""]
    if len(words) == len(empty) and all(len(word) == width for word in words):
        return words
    row = "".join(words)
    is_spelled = len(words) == 1 or 2 * sum(len(word) == 1 for word in words) > len(words)
    return [row if is_spelled and len(row) <= width + _MISCOUNT else ""]


def _fit(row: str, empty: str) -> str:
    if len(row) == len(empty) - empty.count(BLACK) and BLACK not in row:
        letters = iter(row)  # the black cells were left out
        return "".join(cell if cell == BLACK else next(letters) for cell in empty)
    cells = zip(empty, row.replace(BLACK, BLANK).ljust(len(empty), BLANK), strict=False)
    return "".join(BLACK if cell == BLACK else letter for cell, letter in cells)
