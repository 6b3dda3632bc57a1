"""The prompts. What changes comes last, so that servers can cache the rest."""

import re
from collections.abc import Iterable

from tot_tasks.crossword.rules import BLACK, BLANK, Board, Puzzle, Slot

# Without the label, a model begins a sentence and runs its words together. Held to the right
# length, it pads or cuts its word.
GUESSES_GRAMMAR = 'root ::= "Guesses: " word (", " word){0,3}\nword ::= [A-Za-z]{2,25}'

_REFERENCE = re.compile(r"\d[- ](?:across|down)\b", re.IGNORECASE)


def propose(puzzle: Puzzle, board: Board) -> str:
    """Ask for words for the clues that have none."""
    done = [slot for slot in puzzle.clues if slot in board.answered]
    waiting = [slot for slot in puzzle.clues if slot not in board.answered]
    answered = f"Answered:\n{_list(puzzle, board, done)}\n\n" if done else ""
    return f"""\
We are solving a crossword. Words named h run across, and words named v run down.
Each clue is followed by its cells: the letters known so far, and _ for each unknown one.
Suggest answers for the open clues. An answer has one letter a cell and keeps the known letters;
if they already spell a good answer, suggest that. You may give several for a clue, or none.
Rate each as certain, high, medium or low, and keep certain for what leaves no doubt.
Write one a line and nothing else, in the form "h2. plant (high)".

{answered}Open:
{_list(puzzle, board, waiting)}"""


def judge(clue: str, pattern: str) -> str:
    """Ask whether a clue can still be answered."""
    return f"""\
Is there an answer to this crossword clue that fits these cells? _ is an unknown letter.
Try a few words, briefly; rare ones count. Then end with one word on a line of its own:
sure, if you found one; maybe, if one might exist; impossible, if none can.

Clue: {clue}
Cells: {_cells(pattern)}"""


def whole_problem(puzzle: Puzzle) -> str:
    """Put the whole puzzle as one question."""
    empty = Board(puzzle.grid)
    return f"""\
Solve this crossword. Words named h run across and words named v run down, each kind in the
reading order of their first cells. In the grid, {BLANK} is an empty cell and {BLACK} a black one.
The answer is the filled grid, one row a line, with spaces between the cells.

{empty}

{_list(puzzle, empty, puzzle.clues)}"""


def name_words(clue: str, length: int) -> str:
    """Ask a small model about one clue. It cannot count letters, so it gives several words."""
    return f"""\
Give your four best guesses for the last crossword clue, each one word of the given length.

Clue: Young dog (3 letters)
Guesses: pup, cub, pet, toy

Clue: Opposite of dark (5 letters)
Guesses: light, sunny, clear, shiny

Clue: {clue} ({length} letters)"""


def _list(puzzle: Puzzle, board: Board, slots: Iterable[Slot]) -> str:
    # A clue such as "See 6-Across" means nothing without the printed numbers.
    numbered = any(map(_REFERENCE.search, puzzle.clues.values()))
    return "\n".join(
        f"{slot.name}. {f'[{slot.printed_name}] ' if numbered else ''}{puzzle.clues[slot]}: "
        f"{_cells(slot.read(board.grid))}"
        for slot in slots
    )


def _cells(pattern: str) -> str:
    return f"{' '.join(pattern)} ({len(pattern)} letters)"
