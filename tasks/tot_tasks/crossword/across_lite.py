"""Across Lite's two formats: binary .puz, and text."""

import re
import struct

import puz

from tot import InputError
from tot_tasks.crossword.clues import Clue, make_grid, make_puzzle, shape_of
from tot_tasks.crossword.rules import BLACK, Puzzle, find_slots

_TEXT_HEADER = re.compile(r"^[ \t\ufeff]*+<ACROSS PUZZLE(?: V\d)?>", re.IGNORECASE | re.MULTILINE)


def read_binary(data: bytes) -> tuple[Puzzle, list[str] | None]:
    """Return the puzzle and its solution. A scrambled solution is no answer key."""
    try:
        file = puz.load(data)
    except (puz.PuzzleFormatError, struct.error, ValueError, IndexError) as error:
        raise InputError(f"not a sound .puz file: {error}") from None
    cells = file.solution.replace(file.blacksquare(), BLACK)
    rows = [cells[row * file.width : (row + 1) * file.width] for row in range(file.height)]
    grid = make_grid(shape_of(rows))
    slots = sorted(find_slots(grid), key=lambda slot: slot.number)
    if len(slots) != len(file.clues):
        raise InputError(f"the file has {len(file.clues)} clues for {len(slots)} words")
    clues = [
        Clue(slot.direction, slot.number, text)
        for slot, text in zip(slots, file.clues, strict=True)
    ]
    has_key = file.solution_state == puz.SolutionState.Unlocked
    return make_puzzle(clues, grid), rows if has_key else None


def split_texts(text: str) -> list[str]:
    """Return what follows each `<ACROSS PUZZLE>` line; nothing, for a text of another form."""
    return _TEXT_HEADER.split(text)[1:]


def read_sections(text: str) -> tuple[Puzzle, list[str] | None]:
    """Return the puzzle in one of `split_texts`, and its solution unless that is all `X`."""
    # puz.load_text would drop a clue too many in silence, and it refuses the tag of version 2.
    sections = {
        name.upper(): [line for line in body.splitlines() if line]
        for name, body in puz.text_file_as_dict(text).items()
    }
    if missing := [name for name in ("GRID", "ACROSS", "DOWN") if name not in sections]:
        raise InputError(f"the Across Lite text has no <{missing[0]}>")
    rebuses = (re.fullmatch(r"(.):[^:]+:(.)", line) for line in sections.get("REBUS", ()))
    cells = {".": BLACK, ":": BLACK} | {rebus[1]: rebus[2] for rebus in rebuses if rebus}
    rows = ["".join(row.split()).translate(str.maketrans(cells)) for row in sections["GRID"]]
    grid = make_grid(shape_of(rows))
    size = f"{len(grid[0])}x{len(grid)}"
    if (stated := "".join(sections.get("SIZE", [size]))).lower().replace(" ", "") != size:
        raise InputError(f"<SIZE> says {stated!r:.40}, but <GRID> is {size}")
    clues = []
    for direction in ("across", "down"):
        slots = [slot for slot in find_slots(grid) if slot.direction == direction]
        texts = sections[direction.upper()]
        if len(texts) != len(slots):
            raise InputError(f"<{direction.upper()}> has {len(texts)} clues for {len(slots)} words")
        clues += [
            Clue(slot.direction, slot.ordinal, text)
            for slot, text in zip(slots, texts, strict=True)
        ]
    has_key = "".join(rows).upper().strip(f"X-?_{BLACK}") != ""
    return make_puzzle(clues, grid), rows if has_key else None
