import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tasks.crossword.puzzles import PUZZLE, SOLUTION, SOLVED
from tot_tasks.crossword.grading import grade_grid
from tot_tasks.crossword.replies import read_grid, read_proposals


def proposals(reply):
    return {str(entry): value for entry, value in read_proposals(reply, PUZZLE).items()}


@pytest.mark.parametrize(
    "reply",
    [
        "h2. ember (high)",
        "Here are my answers:\n\n```\nH2: EMBER (High)\n```",
        "1. **h2.** *Ember* (confidence: high)",
        "- h2. E M B E R - high",
        "h2. ember high",
        "h2. Glowing bit, low down: EMBER (5 letters) (high)",
        "h2. ember (high) - it glows",
        "| h2 | ember | high |",
        "6-Across: ember (high)",
        "6A. ember [high]",
    ],
)
def test_forms_of_a_proposal(reply):
    assert proposals(reply) == {"h2. EMBER": 0.5}


def test_a_word_with_no_rating_is_low():
    assert proposals("v1. heart") == {"v1. HEART": 0.1}


@pytest.mark.parametrize(
    "reply", ["h2. embers (high)", "h6. ember (high)", "h2. emb_r (low)", "h2. A clue: _ _ _ _ _"]
)
def test_what_fits_no_slot_is_no_proposal(reply):
    assert proposals(reply) == {}


@pytest.mark.parametrize(
    "reply",
    [
        SOLVED,
        SOLVED.lower().replace("\n", "\n\n"),
        f"First:\nLIVER\nEMBER\nABUSE\nRESIN\nTREND\nNo, this:\n```\n{SOLVED}\n```\nGood luck!",
        "**Answer:** " + " / ".join(SOLUTION),
        "\n|---|\n".join(f"| {' | '.join(row)} |" for row in SOLUTION),
        "\n".join(f"h{n}. {row}" for n, row in enumerate(SOLUTION, 1)),
    ],
)
def test_forms_of_a_grid(reply):
    assert read_grid(reply, PUZZLE.grid) == tuple(SOLUTION)


def test_rows_are_cut_and_padded_and_black_cells_may_be_left_out():
    assert read_grid("A B C D\nE F\nG", ("___", "_#_", "___")) == ("ABC", "E#F", "G__")
    assert read_grid("Sorry, I cannot solve it.\nNo.", PUZZLE.grid) is None


def test_grading_by_letter_word_and_game():
    assert grade_grid(SOLVED, SOLUTION).correct
    grade = grade_grid(SOLVED.replace("TREND", "TREN_"), SOLUTION)
    assert (grade.correct, grade.scores) == (False, {"letters": 0.96, "words": 0.8})
    assert grade_grid("", SOLUTION).scores == {"letters": 0, "words": 0}
    assert grade_grid("AB\nX#", ["AB", "C#"]).scores == {"letters": 2 / 3, "words": 0.5}


@given(st.lists(st.sampled_from([*"\n _#|:(ß", "h1. ", "heart", "(high)", "A B", "Answer:"])))
def test_whatever_is_read_fits_the_puzzle(pieces):
    reply = "".join(pieces)
    assert all(len(entry.word) == 5 for entry in read_proposals(reply, PUZZLE))
    assert list(map(len, read_grid(reply, PUZZLE.grid) or PUZZLE.grid)) == [5] * 5
