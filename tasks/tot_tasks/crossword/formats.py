"""Crosswords as Python values, JSON, .ipuz and .puz. An answer key is kept beside its puzzle."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tot import InputError
from tot_tasks.crossword import across_lite
from tot_tasks.crossword.clues import (
    BLACKS,
    clue_lists,
    clue_text,
    listed_clue,
    make_grid,
    make_puzzle,
    number_in_order,
    shape_of,
    with_given,
)
from tot_tasks.crossword.ipuz import read_ipuz_fields
from tot_tasks.crossword.rules import BLACK, BLANK, Grid, Puzzle
from tot_tasks.crossword.text import Line, read_clue_lines, read_clue_text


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
        if texts := across_lite.split_texts(value):
            if len(texts) > 1:
                raise InputError(f"expected one crossword, not {len(texts)}")
            return read_across_lite_text(texts[0])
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
    """Read a binary Across Lite file."""
    return _with_solution(*across_lite.read_binary(data))


def read_across_lite_text(text: str) -> Keyed:
    """Read the sections of one puzzle in Across Lite's text format."""
    return _with_solution(*across_lite.read_sections(text))


def read_ipuz(text: str) -> Keyed:
    """Read an .ipuz file, which is JSON, perhaps inside `ipuz(...)`."""
    try:
        return read_value(json.loads(text.strip().removeprefix("ipuz(").removesuffix(")")))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from None


def _read_list(texts: Sequence[object], grid: Grid | None) -> Puzzle:
    clues = [" ".join(clue_text(text).split()) for text in texts]
    if all(re.match(r"[hv]\d+\b", clue, re.IGNORECASE) for clue in clues):
        return read_clue_lines([Line(*line) for line in enumerate(clues, 1)], grid)
    return make_puzzle(number_in_order(clues, grid), grid)


def _read_mapping(fields: Mapping[str, Any], grid: Grid | None) -> Keyed:
    if "puzzle" in fields and "dimensions" in fields:
        return _with_solution(*read_ipuz_fields(fields))
    solution = next(
        (fields[key] for key in ("solution", "answer", "expected") if key in fields), None
    )
    if grid is None and fields.get("grid") is not None:
        grid = make_grid(_rows(fields["grid"], "grid"))
    if fields.keys() & {"across", "down"}:
        puzzle = make_puzzle([listed_clue(*each) for each in clue_lists(fields)], grid)
    elif (inner := fields.get("clues", fields.get("input"))) is not None:
        try:
            puzzle = read_value(inner, grid).puzzle
        except RecursionError:
            raise InputError("the clues are nested too deeply") from None
    elif "h1" in fields:
        labelled = (key for key in fields if re.fullmatch(r"[hv]\d+", key))
        puzzle = _read_list([f"{key}. {clue_text(fields[key])}" for key in labelled], grid)
    else:
        raise InputError('a crossword needs "across" and "down", or "clues"')
    if fields.get("given") is not None:
        puzzle = with_given(puzzle, _rows(fields["given"], "given letters"))
    return _with_solution(puzzle, solution)


def _with_solution(puzzle: Puzzle, solution: object) -> Keyed:
    if solution is None or solution == "":
        return Keyed(puzzle)
    letters = "".join("".join(_rows(solution, "solution")).upper().split())
    letters = letters.translate(str.maketrans(dict.fromkeys(f"{BLACKS}.", BLACK)))
    width = len(puzzle.grid[0])
    rows = tuple(letters[start : start + width] for start in range(0, len(letters), width))
    if shape_of(rows) != shape_of(puzzle.grid):
        raise InputError(
            f"the solution's {len(letters)} cells do not match the {width}x{len(puzzle.grid)} grid"
        )
    for place, (given, letter) in enumerate(zip("".join(puzzle.grid), letters, strict=True)):
        if given not in (BLANK, letter):
            raise InputError(
                f"row {place // width + 1}, column {place % width + 1} is given as {given}, "
                f"but the solution has {letter}"
            )
    return Keyed(puzzle, rows)


def _rows(value: Any, name: str) -> list[str]:
    try:
        rows = value.replace("/", "\n").splitlines() if isinstance(value, str) else value
        return ["".join(row) for row in rows]
    except TypeError:
        raise InputError(f"the {name} must be rows of cells, not {value!r:.40}") from None
