"""The parts of an .ipuz crossword: its grid, given letters, linked clues and answer key."""

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tot import InputError
from tot_tasks.crossword.clues import (
    BARRED,
    Clue,
    clue_lists,
    listed_clue,
    make_grid,
    make_puzzle,
    named_direction,
    shape_of,
    with_given,
)
from tot_tasks.crossword.rules import BLACK, BLANK, Direction, Grid, Puzzle

_ATTRIBUTES = r"(?:\s++[\w-]++=[^<>]*+)?\s*+/?>"
_BREAK = re.compile(rf"</?(?:br|p|div){_ATTRIBUTES}", re.IGNORECASE)
_TAG = re.compile(rf"</?(?:a|b|i|u|s|em|strong|sub|sup|span|small){_ATTRIBUTES}", re.IGNORECASE)
_SIDES = {"T": (-1, 0), "R": (0, 1), "B": (1, 0), "L": (0, -1)}
_MAX_LINKED = 1_000_000  # characters, as each part of a linked answer repeats its clue


def read_ipuz_fields(fields: Mapping[str, Any]) -> tuple[Puzzle, list[str] | None]:
    """Return the puzzle, and the rows of its solution if that is whole."""

    def letter(value: object) -> str:
        # Of a rebus, only the first letter is kept, as in .puz files.
        is_letter = isinstance(value, str) and value and value != str(fields.get("empty", 0))
        return str(value)[0] if is_letter else BLANK

    def cell(value: object, field: str) -> str:
        value = value.get(field, BLANK) if isinstance(value, Mapping) else value
        return BLACK if value is None or value == fields.get("block", BLACK) else letter(value)

    def given(value: object) -> str:
        return letter(value.get("value")) if isinstance(value, Mapping) else BLANK

    try:
        cells = fields["puzzle"]
        grid = make_grid(shape_of(["".join(cell(each, "cell") for each in row) for row in cells]))
        _refuse_bars(cells, grid, fields.get("styles") or {})
        letters = ["".join(map(given, row)) for row in cells]
        key = ["".join(cell(each, "value") for each in row) for row in fields.get("solution") or ()]
        clues = _clues(fields["clues"])
    except (KeyError, TypeError, AttributeError):
        raise InputError('an .ipuz crossword needs rows in "puzzle" and lists in "clues"') from None
    is_whole = key and BLANK not in "".join(key)
    return with_given(make_puzzle(clues, grid), letters), key if is_whole else None


def _refuse_bars(cells: Sequence[Sequence[Any]], grid: Grid, styles: Mapping[str, Any]) -> None:
    """Refuse a bar between two white cells. One at an edge is only decoration."""
    white = {(r, c) for r, row in enumerate(grid) for c, cell in enumerate(row) if cell != BLACK}
    for row, column in sorted(white):
        cell = cells[row][column]
        style = cell.get("style") if isinstance(cell, Mapping) else None
        style = styles.get(style) if isinstance(style, str) else style
        barred = ((style or {}).get("barred") or "").upper()
        for side, (down, right) in _SIDES.items():
            if side in barred and (row + down, column + right) in white:
                raise InputError(f"row {row + 1}, column {column + 1} has a bar: {BARRED}")


def _clues(lists: Mapping[str, Any]) -> list[Clue]:
    """Give each part of a linked answer the whole clue, unless it has a clue of its own."""
    clues, later_parts, room = [], [], _MAX_LINKED
    for direction, place, item in clue_lists(lists):
        first, *rest = _parts(direction, place, item)
        text = html.unescape(_TAG.sub("", _BREAK.sub(" ", first.text)))
        if not rest:
            clues.append(first._replace(text=text))
            continue
        parts = [first, *rest]
        names = " + ".join(f"{part.number}-{part.direction.title()}" for part in parts)
        room -= len(parts) * len(text + names)
        if room < 0:
            raise InputError(f"the linked clues come to more than {_MAX_LINKED:,} characters")
        first, *rest = (
            part._replace(text=f"{text} [part {number} of {names}]")
            for number, part in enumerate(parts, 1)
        )
        clues.append(first)
        later_parts += rest
    shared = {(part.direction, part.number): part for part in later_parts}
    clues = [clue for clue in clues if clue.text or (clue.direction, clue.number) not in shared]
    for clue in clues:
        shared.pop((clue.direction, clue.number), None)
    return [*clues, *shared.values()]


def _parts(direction: Direction, place: int, item: Any) -> Iterator[Clue]:
    """Give a clue, and then the slots that its answer runs on into."""
    if not isinstance(item, Mapping):
        yield listed_clue(direction, place, item)
        return
    first, *rest = item.get("numbers") or [item.get("number", place)]
    yield listed_clue(direction, place, [item.get("number", first), item.get("clue") or ""])
    links = item.get("continued") or [{"number": number} for number in rest]
    for link in [links] if isinstance(links, Mapping) else links:
        way = named_direction(link.get("direction", direction))
        if way is None:
            raise InputError(f"a clue runs on in the direction {link['direction']!r:.40}")
        yield listed_clue(way, place, [link["number"], ""])
