from pathlib import Path

import pytest

from benchmarks.replay import as_table, crosswords, writing
from tot_tasks.crossword.grading import grade_grid
from tot_tasks.crossword.thinking import JudgeClues


def row(figures):
    return figures["letters"], figures["words"], figures["games"]


def assert_documented(figures):
    text = (Path(__file__).parents[2] / "docs" / "results.md").read_text(encoding="utf-8")
    for line in as_table(figures).splitlines()[2:]:
        assert line.replace(" ", "") in text.replace(" ", "")


async def test_crosswords(data):
    figures = await crosswords.replay(data, methods=("default", "deepest"))
    for method, floors in {"default": (84, 69, 8), "deepest": (78, 60, 4)}.items():
        assert all(map(float.__ge__, row(figures[method]), floors))
        assert figures[method]["most_states"] <= 100
    published = {
        "recorded IO": (38.7, 14.0, 0),
        "recorded CoT": (40.6, 15.7, 0.2),
        "recorded DFS": (78.0, 60.0, 4),
        "recorded DFS, by the key": (82.4, 67.5, 7),
    }
    for method, expected in published.items():
        assert row(figures[method]) == pytest.approx(expected, abs=0.25)
    assert_documented(figures)


def test_the_grader_and_the_recovered_verdicts_agree_with_every_recorded_state(data):
    for (puzzle, solution), visits in zip(*crosswords.load(data), strict=True):
        verdicts = crosswords.recover_verdicts(puzzle, crosswords.impossible_counts(puzzle, visits))
        for visit in visits:
            board = crosswords.board_after(puzzle, visit["actions"])
            asked = JudgeClues(puzzle).questions(board).values()
            assert ("impossible" in map(verdicts.get, asked)) == bool(visit["count"]["impossible"])
            scores = grade_grid(str(board), solution).scores
            assert [scores["letters"], scores["words"]] == list(visit["info"].values())


async def test_writing(data):
    figures = await writing.replay(data)
    assert figures["default"]["valid"] == figures["any of the five passages"]["valid"] >= 88
    assert figures["recorded vote"]["valid"] == pytest.approx(58, abs=3)
    assert_documented(figures)
