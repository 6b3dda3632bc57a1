"""The puzzle, and a board on which some of its clues have words."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

BLACK = "#"
BLANK = "_"

Cell: TypeAlias = tuple[int, int]
Grid: TypeAlias = tuple[str, ...]
Direction: TypeAlias = Literal["across", "down"]


class Slot(NamedTuple):
    """The place of one word.

    Attributes:
        direction: Which way it runs.
        ordinal: Its place among the slots of that direction, from 1.
        number: The number that a printed grid shows in its first cell.
        cells: Its (row, column) pairs.
    """

    direction: Direction
    ordinal: int
    number: int
    cells: tuple[Cell, ...]

    @property
    def name(self) -> str:
        """Its name in the paper's notation, such as `h2`."""
        return f"{'h' if self.direction == 'across' else 'v'}{self.ordinal}"

    @property
    def printed_name(self) -> str:
        """Its name in a newspaper, such as `6-Across`."""
        return f"{self.number}-{self.direction.title()}"

    def read(self, grid: Sequence[str]) -> str:
        """Return what `grid` holds in its cells."""
        return "".join(grid[row][column] for row, column in self.cells)


def find_slots(grid: Sequence[str]) -> list[Slot]:
    """Return every run of two or more white cells: those across, then those down."""
    columns = ["".join(column) for column in zip(*grid, strict=True)]
    runs: dict[Direction, list[tuple[Cell, ...]]] = {
        "across": list(_runs(grid)),
        "down": sorted(tuple((row, column) for column, row in run) for run in _runs(columns)),
    }
    starts = sorted({run[0] for group in runs.values() for run in group})
    numbers = {cell: number for number, cell in enumerate(starts, 1)}
    return [
        Slot(direction, ordinal, numbers[run[0]], run)
        for direction, group in runs.items()
        for ordinal, run in enumerate(group, 1)
    ]


def _runs(lines: Sequence[str]) -> Iterator[tuple[Cell, ...]]:
    for index, line in enumerate(lines):
        for run in re.finditer(f"[^{BLACK}]{{2,}}", line):
            yield tuple((index, place) for place in range(*run.span()))


@dataclass(frozen=True)
class Puzzle:
    """A grid, with any letters that are given, and its clues in the order of `find_slots`."""

    grid: Grid
    across: tuple[str, ...]
    down: tuple[str, ...]

    @cached_property
    def clues(self) -> dict[Slot, str]:
        """Each slot's clue."""
        return dict(zip(find_slots(self.grid), self.across + self.down, strict=True))

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """Each slot by name."""
        return {slot.name: slot for slot in self.clues}

    def to_json(self) -> dict[str, list[str]]:
        """Return the one form that every way of writing this puzzle comes to."""
        empty = [re.sub(f"[^{BLACK}]", BLANK, row) for row in self.grid]
        given = {} if empty == list(self.grid) else {"given": list(self.grid)}
        return {"grid": empty, **given, "across": list(self.across), "down": list(self.down)}


class Entry(NamedTuple):
    """A word for a slot."""

    slot: Slot
    word: str

    def __str__(self) -> str:
        return f"{self.slot.name}. {self.word}"


@dataclass(frozen=True)
class Board:
    """A crossword's state. The same words in another order make an equal board.

    Attributes:
        grid: The letters so far.
        entries: The words that were written. A slot that crossings filled has none yet.
        last: The word that was written last.
    """

    grid: Grid
    entries: frozenset[Entry] = frozenset()
    last: Entry | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return "\n".join(self.grid)

    @cached_property
    def answered(self) -> frozenset[Slot]:
        """The slots that have a word."""
        return frozenset(entry.slot for entry in self.entries)

    def accepts(self, entry: Entry) -> bool:
        """Tell whether a word answers an open slot and leaves every letter as it is."""
        pattern = entry.slot.read(self.grid)
        return (
            entry.slot not in self.answered
            and len(entry.word) == len(pattern)
            and all(old in (BLANK, new) for old, new in zip(pattern, entry.word, strict=True))
        )

    def write(self, entry: Entry) -> Board:
        """Return the board with one more word, which it must accept."""
        rows = list(self.grid)
        for (row, column), letter in zip(entry.slot.cells, entry.word, strict=True):
            rows[row] = rows[row][:column] + letter + rows[row][column + 1 :]
        return Board(tuple(rows), self.entries | {entry}, entry)
