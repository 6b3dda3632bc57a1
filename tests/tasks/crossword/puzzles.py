"""A puzzle, and a scripted solver for it."""

import re

from tot import FunctionModel
from tot_tasks.crossword.examples import EXAMPLES
from tot_tasks.crossword.formats import read_value

ACROSS, DOWN, SOLUTION = (EXAMPLES[0][part] for part in ("across", "down", "solution"))
CLUES = ACROSS + DOWN
PUZZLE = read_value(EXAMPLES[0]).puzzle
SOLVED = "\n".join(SOLUTION)


def solver(example=EXAMPLES[0], extra=""):
    """Offer every right word, after the lines in `extra`, and judge truly."""
    puzzle, solution = read_value(example)
    words = {clue: slot.read(solution) for slot, clue in puzzle.clues.items()}

    def reply(prompt, choice=0):
        if asked := re.search(r"Clue: (.*)\nCells: (.*) \(", prompt):
            fits = re.fullmatch(asked[2].replace(" ", "").replace("_", "."), words[asked[1]])
            return "sure" if fits else "impossible"
        right = (
            f"{slot.name}. {words[clue].lower()} (high)" for slot, clue in puzzle.clues.items()
        )
        return "\n".join([extra, *right])

    return reply


def model_of(reply):
    return FunctionModel(lambda request: reply(request.prompt))
