"""Matching clues, however they are numbered, to the slots of a grid."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from unicodedata import normalize

from tot import InputError
from tot_tasks.crossword.rules import BLACK, BLANK, Direction, Grid, Puzzle, Slot, find_slots

BLACKS = "#■█"
BLANKS = "_.□"
MAX_SIDE = 30
BARRED = "barred grids are not supported; words must end at a black cell or an edge"

_DIRECTIONS: tuple[Direction, ...] = ("across", "down")
_LENGTH = re.compile(r"\((\d{1,2}(?:[,-] ?\d{1,2}){0,9})(?: letters)?\)$")
_ADD_GRID = f"If the grid has black cells or is not square, give it as rows of {BLANK} and {BLACK}"


class Clue(NamedTuple):
    """A clue as it was written.

    Attributes:
        direction: Which way its word runs.
        number: Its printed number, or its place in its direction.
        text: Its words.
        where: The start of a message about it, such as `"line 3: "`.
    """

    direction: Direction
    number: int
    text: str
    where: str = ""


def make_grid(rows: str | Sequence[Sequence[str]]) -> Grid:
    """Read an empty grid from its rows."""
    lines = rows.replace("/", "\n").splitlines() if isinstance(rows, str) else rows
    grid = [cells for line in lines if (cells := "".join("".join(line).split()))]
    if any("|" in row for row in grid):
        raise InputError(f"the grid has a |: {BARRED}")
    if strange := set("".join(grid)) - set(BLACKS + BLANKS):
        raise InputError(
            f"a grid has {BLANK} for empty cells and {BLACK} for black ones, not {min(strange)!r}"
        )
    if len(widths := sorted({len(row) for row in grid})) > 1:
        raise InputError(f"the grid has rows of {widths[0]} and of {widths[-1]} cells")
    if max([len(grid), *widths]) > MAX_SIDE:
        raise InputError(f"a grid may have at most {MAX_SIDE} cells a side")
    if not find_slots(empty := shape_of(grid)):
        raise InputError("the grid has no room for a word")
    return empty


def shape_of(rows: Sequence[str]) -> Grid:
    """Return a grid without its letters."""
    return tuple("".join(BLACK if cell in BLACKS else BLANK for cell in row) for row in rows)


def with_given(puzzle: Puzzle, rows: Sequence[str]) -> Puzzle:
    """Write into the grid the letters that are given from the start."""
    rows = [row for line in rows if (row := "".join(line.split()))]
    if list(map(len, rows)) != list(map(len, puzzle.grid)):
        raise InputError("the given letters must be rows of the grid's size")

    def cell(empty: str, given: str) -> str:
        return given.upper()[0] if empty == BLANK and given.isalnum() else empty

    pairs = zip(puzzle.grid, rows, strict=True)
    return replace(puzzle, grid=tuple("".join(map(cell, *pair)) for pair in pairs))


def named_direction(name: str) -> Direction | None:
    """Read `Across` or `Down`, perhaps with a label to show after a colon, as .ipuz allows."""
    return next((way for way in _DIRECTIONS if way == name.lower().partition(":")[0]), None)


def clue_lists(lists: Mapping[str, Any]) -> Iterator[tuple[Direction, int, Any]]:
    """Give each item under "across" and "down", with its direction and its place from 1."""
    for name, items in lists.items():
        if (direction := named_direction(name)) is None:
            continue
        if not isinstance(items, Mapping | list | tuple):
            raise InputError(f"{name!r} must be a list of clues, not {items!r:.40}")
        for place, item in enumerate(items.items() if isinstance(items, Mapping) else items, 1):
            yield direction, place, item


def listed_clue(direction: Direction, place: int, item: Any) -> Clue:
    """Read a clue that is bare, `[number, clue]` or `{"number": ..., "clue": ...}`."""
    match item:
        case [number, text, *_] | {"number": number, "clue": text}:
            if not re.fullmatch(r"\d{1,3}", str(number).strip()):
                raise InputError(f"{number!r:.40} is not a clue's number")
            return Clue(direction, int(number), clue_text(text))
        case {"clue": text} | text:
            return Clue(direction, place, clue_text(text))


def clue_text(clue: object) -> str:
    """Refuse a clue that is not text."""
    if not isinstance(clue, str):
        raise InputError(f"a clue must be text, not {clue!r:.40}")
    return clue


def number_in_order(texts: Sequence[str], grid: Grid | None) -> list[Clue]:
    """Number bare clues, which list those across and then those down."""
    side = max(-(-len(texts) // 2), 2)
    slots = find_slots(grid or _open_grid(side))
    if len(texts) > len(slots):
        raise InputError(f"there are {len(texts)} clues, but the grid has {len(slots)} words")
    if len(texts) < len(slots):
        raise InputError(
            f"the grid needs {len(slots)} clues and has {len(texts)}; if they are in order, "
            f"the first one missing is {_both_names(slots[len(texts)])}"
        )
    return [
        Clue(slot.direction, slot.ordinal, text) for slot, text in zip(slots, texts, strict=True)
    ]


def make_puzzle(clues: Sequence[Clue], grid: Grid | None) -> Puzzle:
    """Give every slot its clue, or say which is missing or has no place."""
    if not clues:
        raise InputError('no clues were found; write them as "h1. ..." or under Across and Down')
    grid = grid or _infer_grid(clues)
    slots = find_slots(grid)
    texts: dict[Slot, str] = {}
    for direction in _DIRECTIONS:
        places = _numbering(slots, clues, direction)
        for clue in (clue for clue in clues if clue.direction == direction):
            if (slot := places.get(clue.number)) is None:
                raise InputError(f"{clue.where}the grid has no {clue.number}-{direction.title()}")
            if slot in texts:
                raise InputError(f"{clue.where}a second clue for {_both_names(slot)}")
            texts[slot] = normalize("NFC", " ".join(clue.text.split()))
    if missing := [_both_names(slot) for slot in slots if not texts.get(slot)]:
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        raise InputError(f"missing clue: {', '.join(missing[:5])}{more}")
    texts = _without_lengths(texts)
    across, down = (
        tuple(texts[slot] for slot in slots if slot.direction == direction)
        for direction in _DIRECTIONS
    )
    return Puzzle(grid, across, down)


def _open_grid(side: int) -> Grid:
    if side > MAX_SIDE:
        raise InputError(f"there are too many clues for an open square. {_ADD_GRID}")
    return (BLANK * side,) * side


def _infer_grid(clues: Sequence[Clue]) -> Grid:
    """Find the open square that has all these numbers, allowing for a clue that was left out."""
    numbers = {(clue.direction, clue.number) for clue in clues}
    most = max(2, *(sum(way == direction for way, _ in numbers) for direction in _DIRECTIONS))
    for grid in map(_open_grid, (most, most + 1)):
        slots = find_slots(grid)
        places = {direction: _numbering(slots, clues, direction) for direction in _DIRECTIONS}
        if all(number in places[direction] for direction, number in numbers):
            return grid
    raise InputError(f"the clues' numbers fit no open square. {_ADD_GRID}")


def _numbering(
    slots: Sequence[Slot], clues: Sequence[Clue], direction: Direction
) -> dict[int, Slot]:
    """Take the numbers as printed or as 1, 2, 3..., whichever places more of the clues."""
    used = {clue.number for clue in clues if clue.direction == direction}
    printed = {slot.number: slot for slot in slots if slot.direction == direction}
    counted = {slot.ordinal: slot for slot in printed.values()}
    return max(counted, printed, key=lambda places: len(used & places.keys()))


def _without_lengths(texts: dict[Slot, str]) -> dict[Slot, str]:
    """Check and drop the "(5)" after the clues. Unless all have one, it is part of the clue."""
    bare = {}
    wrong = None
    for slot, text in texts.items():
        if (given := _LENGTH.search(text)) is None:
            return texts
        if sum(map(int, re.findall(r"\d+", given[1]))) != len(slot.cells):
            wrong = wrong or f"{_both_names(slot)} has {len(slot.cells)} cells, not {given[1]}"
        bare[slot] = text[: given.start()].rstrip() or text
    if wrong:
        raise InputError(f"{wrong}. {_ADD_GRID}")
    return bare


def _both_names(slot: Slot) -> str:
    return f"{slot.name} ({slot.printed_name})"
