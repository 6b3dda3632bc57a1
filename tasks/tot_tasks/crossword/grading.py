"""Grading a grid against its answer key."""

from collections.abc import Sequence
from statistics import fmean

from tot import Grade
from tot_tasks.crossword.replies import read_grid
from tot_tasks.crossword.rules import BLACK, BLANK, find_slots


def grade_grid(answer: str, solution: Sequence[str]) -> Grade:
    """Give the shares of right `letters` and `words`. Only a wholly right grid is correct."""
    empty = tuple("".join(BLACK if cell == BLACK else BLANK for cell in row) for row in solution)
    grid = read_grid(answer, empty) or empty
    slots = find_slots(solution)
    cells = {cell for slot in slots for cell in slot.cells}
    letters = fmean(grid[row][column] == solution[row][column] for row, column in cells)
    words = fmean(slot.read(grid) == slot.read(solution) for slot in slots)
    return Grade(letters == 1, {"letters": letters, "words": words})
