"""Crosswords as Python values, JSON, .ipuz and .puz. An answer key is kept beside its puzzle."""

import html
import json
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import puz

from tot import InputError
from tot_tasks.crossword.clues import (
    BLACKS,
    Clue,
    make_grid,
    make_puzzle,
    number_in_order,
    shape_of,
)
from tot_tasks.crossword.rules import BLACK, BLANK, Direction, Grid, Puzzle, find_slots
from tot_tasks.crossword.text import Line, read_clue_lines, read_clue_text

_DIRECTIONS: dict[str, Direction] = {"across": "across", "down": "down"}
_TAG = re.compile(r"</?(?:b|i|u|s|em|strong|sub|sup|span|br) ?/?>", re.IGNORECASE)


class Keyed(NamedTuple):
    """A puzzle and, if its file had one, its solution."""

    puzzle: Puzzle
    solution: Grid | None = None


def read_puzzle(value: object, grid: str | Sequence[str] | None = None) -> Puzzle:
    """Read a puzzle from text or from any value that `read_value` takes."""
    return read_value(value, None if grid is None else make_grid(grid)).puzzle


def read_value(value: object, grid: Grid | None = None) -> Keyed:
    """Read text, a list of clues, the paper's `[clues, letters]`, a mapping or an .ipuz object."""
    if isinstance(value, str):
        if not value.lstrip().startswith(("[", "{")):
            return Keyed(read_clue_text(value, grid))
        try:
            return read_value(json.loads(value), grid)
        except (json.JSONDecodeError, RecursionError):  # a clue may start with a bracket
            return Keyed(read_clue_text(value, grid))
    if isinstance(value, Mapping):
        return _read_mapping({str(key).lower(): item for key, item in value.items()}, grid)
    if not isinstance(value, list | tuple):
        raise InputError(f"a crossword is text, a list of clues or a mapping, not {value!r:.40}")
    if _is_paper_pair(value):
        return _with_solution(_read_list(value[0], grid), value[1])
    return Keyed(_read_list(value, grid))


def is_one_puzzle(value: object) -> bool:
    """Tell a JSON value that is one puzzle from one that holds several."""
    if isinstance(value, Mapping):
        return any(str(key).lower() in ("across", "down", "clues", "h1") for key in value)
    if not isinstance(value, list):
        return True
    are_clues = all(isinstance(item, str) and "\n" not in item.strip() for item in value)
    return are_clues or _is_paper_pair(value)


def _is_paper_pair(value: Sequence[object]) -> bool:
    if len(value) != 2 or not isinstance(value[0], list | tuple):
        return False
    letters = value[1]
    return isinstance(letters, list | tuple) and all(
        isinstance(letter, str) and len(letter) == 1 for letter in letters
    )


def read_puz(data: bytes) -> Keyed:
    """Read an Across Lite file. A scrambled solution is no answer key."""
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
    return _with_solution(make_puzzle(clues, grid), rows if has_key else None)


def read_ipuz(text: str) -> Keyed:
    """Read an .ipuz file, which is JSON, perhaps inside `ipuz(...)`."""
    try:
        return read_value(json.loads(text.strip().removeprefix("ipuz(").removesuffix(")")))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from None


def _read_list(texts: Sequence[object], grid: Grid | None) -> Puzzle:
    clues = [" ".join(_text(text).split()) for text in texts]
    if all(re.match(r"[hv]\d+\b", clue, re.IGNORECASE) for clue in clues):
        return read_clue_lines([Line(*line) for line in enumerate(clues, 1)], grid)
    return make_puzzle(number_in_order(clues, grid), grid)


def _read_mapping(fields: Mapping[str, Any], grid: Grid | None) -> Keyed:
    if "puzzle" in fields and "dimensions" in fields:
        return _read_ipuz_fields(fields)
    solution = next(
        (fields[key] for key in ("solution", "answer", "expected") if key in fields), None
    )
    if grid is None and fields.get("grid") is not None:
        grid = make_grid(_rows(fields["grid"], "grid"))
    if fields.keys() & _DIRECTIONS:
        puzzle = make_puzzle(list(_listed_clues(fields)), grid)
    elif (inner := fields.get("clues", fields.get("input"))) is not None:
        puzzle = read_value(inner, grid).puzzle
    elif "h1" in fields:
        labelled = (key for key in fields if re.fullmatch(r"[hv]\d+", key))
        puzzle = _read_list([f"{key}. {_text(fields[key])}" for key in labelled], grid)
    else:
        raise InputError('a crossword needs "across" and "down", or "clues"')
    return _with_solution(puzzle, solution)


def _listed_clues(lists: Mapping[str, Any]) -> Iterator[Clue]:
    """Read each direction's clues: bare, as [number, clue] or {number, clue}, or by number."""
    for name, items in lists.items():
        if (direction := _DIRECTIONS.get(name.lower().partition(":")[0])) is None:
            continue
        if not isinstance(items, Mapping | list | tuple):
            raise InputError(f"{name!r} must be a list of clues, not {items!r:.40}")
        for place, item in enumerate(items.items() if isinstance(items, Mapping) else items, 1):
            match item:
                case [number, text, *_] | {"number": number, "clue": text}:
                    if not re.fullmatch(r"\d{1,3}", str(number).strip()):
                        raise InputError(f"{number!r:.40} is not a clue's number")
                    yield Clue(direction, int(number), _text(text))
                case {"clue": text} | text:
                    yield Clue(direction, place, _text(text))


def _read_ipuz_fields(fields: Mapping[str, Any]) -> Keyed:
    def cell(value: object, field: str) -> str:
        value = value.get(field, BLANK) if isinstance(value, Mapping) else value
        if value is None or value == fields.get("block", BLACK):
            return BLACK
        # Of a rebus, only the first letter is kept, as in .puz files.
        is_letter = isinstance(value, str) and value and value != str(fields.get("empty", 0))
        return str(value)[0] if is_letter else BLANK

    try:
        shape = ["".join(cell(value, "cell") for value in row) for row in fields["puzzle"]]
        key = [
            "".join(cell(value, "value") for value in row) for row in fields.get("solution") or ()
        ]
        listed = list(_listed_clues(fields["clues"]))
    except (KeyError, TypeError, AttributeError):
        raise InputError('an .ipuz crossword needs rows in "puzzle" and lists in "clues"') from None
    clues = [clue._replace(text=html.unescape(_TAG.sub("", clue.text))) for clue in listed]
    is_whole = key and BLANK not in "".join(key)
    return _with_solution(make_puzzle(clues, make_grid(shape_of(shape))), key if is_whole else None)


def _with_solution(puzzle: Puzzle, solution: object) -> Keyed:
    if solution is None or solution == "":
        return Keyed(puzzle)
    letters = "".join("".join(_rows(solution, "solution")).upper().split())
    letters = letters.translate(str.maketrans(dict.fromkeys(f"{BLACKS}.", BLACK)))
    width = len(puzzle.grid[0])
    rows = tuple(letters[start : start + width] for start in range(0, len(letters), width))
    if shape_of(rows) != puzzle.grid:
        raise InputError(
            f"the solution's {len(letters)} cells do not match the {width}x{len(puzzle.grid)} grid"
        )
    return Keyed(puzzle, rows)


def _rows(value: Any, name: str) -> list[str]:
    try:
        rows = value.replace("/", "\n").splitlines() if isinstance(value, str) else value
        return ["".join(row) for row in rows]
    except TypeError:
        raise InputError(f"the {name} must be rows of cells, not {value!r:.40}") from None


def _text(clue: object) -> str:
    if not isinstance(clue, str):
        raise InputError(f"a clue must be text, not {clue!r:.40}")
    return clue
