"""Crosswords against GPT-4's recorded proposals and verdicts, on the paper's 20 games.

The recording has each word's confidence summed over eight samples, and each visited state's
count of verdicts. `Recording` turns those back into replies that give the same sums and counts,
so the product's own prompts, parsers, evaluator and strategy all run.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial, reduce
from itertools import combinations_with_replacement
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.replay import Figures
from tot import FunctionModel, Grade, Node, Request, Thought, solve
from tot_tasks.crossword import Crossword, prompts
from tot_tasks.crossword.fill import best_fill
from tot_tasks.crossword.formats import Keyed, read_value
from tot_tasks.crossword.grading import grade_grid
from tot_tasks.crossword.replies import CONFIDENCE
from tot_tasks.crossword.rules import Board, Entry, Puzzle
from tot_tasks.crossword.task import words_offered
from tot_tasks.crossword.thinking import JudgeClues

_TEST_GAMES = slice(0, 100, 5)
_RECORDED_SAMPLES = 8
_FILLED = re.compile(r"^([hv]\d)\. .*: (\w{5})$", re.MULTILINE)

_Pose = Callable[[Mapping[str, Any]], Crossword]


def _by_confidence_alone(clues: Mapping[str, Any]) -> Crossword:
    """The default, without its preference for a fill that has a word for every clue."""
    task = Crossword(clues)

    def choose(nodes: Sequence[Node[Board]]) -> list[Thought[Board]]:
        return [Thought("", reduce(Board.write, best_fill(words_offered(nodes)), task.root))]

    return task.replace(choose=choose)


_METHODS: dict[str, _Pose] = {
    "default": Crossword,
    "deepest": partial(Crossword, rule="deepest"),
    "confidence alone": _by_confidence_alone,
    "default, 40 visits": partial(Crossword, visits=40),
    "default, 20 visits": partial(Crossword, visits=20),
}


class Recording:
    """What GPT-4 said about one game. It is given no answer key, `info` field or grade.

    Args:
        puzzle: The game.
        proposals: The summed confidences, by the board as the paper's code printed it.
        impossible: How many clues were judged impossible, by visited board.
    """

    def __init__(
        self,
        puzzle: Puzzle,
        proposals: Mapping[str, Mapping[str, float]],
        impossible: Mapping[Board, int],
    ) -> None:
        self._sums = {
            prompts.propose(puzzle, _board_shown(puzzle, shown)): sums
            for shown, sums in proposals.items()
            if all(f"{slot.name}. {clue}: " in shown for slot, clue in puzzle.clues.items())
        }
        self._verdicts = {
            prompts.judge(*question): verdict
            for question, verdict in recover_verdicts(puzzle, impossible).items()
        }

    def __call__(self, request: Request) -> str:
        """Give one sample; an empty one where nothing was recorded."""
        if (sums := self._sums.get(request.prompt)) is None:
            return self._verdicts.get(request.prompt, "")
        return "\n".join(
            f"{word} ({ratings[request.index]})"
            for word, total in sums.items()
            if request.index < len(ratings := _ratings(round(total, 1)))
        )


def recover_verdicts(puzzle: Puzzle, impossible: Mapping[Board, int]) -> dict[tuple[str, str], str]:
    """Find a verdict for each clue and pattern such that exactly the recorded states are pruned.

    Whatever a surviving state asked was possible. In a pruned state, the recorded number of the
    other questions are impossible. Sure is not told from maybe, since DFS treats them alike.
    """
    judge = JudgeClues(puzzle)
    asked = {board: list(judge.questions(board).values()) for board in impossible}
    verdicts = {each: "maybe" for board in asked if not impossible[board] for each in asked[board]}
    cleared = set(verdicts)
    suspects = {board: [each for each in asked[board] if each not in cleared] for board in asked}
    # The states that leave the least choice go first.
    for board in sorted(asked, key=lambda board: len(suspects[board]) - impossible[board]):
        blamed = sorted(suspects[board], key=lambda each: verdicts.get(each) != "impossible")
        verdicts |= dict.fromkeys(blamed[: impossible[board]], "impossible")
    return {each: verdicts.get(each, "maybe") for board in asked for each in asked[board]}


@cache
def _ratings(total: float) -> tuple[str, ...]:
    """Return the fewest ratings that add up to `total`."""
    return next(
        ratings
        for count in range(_RECORDED_SAMPLES + 1)
        for ratings in combinations_with_replacement(CONFIDENCE, count)
        if round(sum(map(CONFIDENCE.__getitem__, ratings)), 1) == total
    )


def board_after(puzzle: Puzzle, actions: Iterable[str]) -> Board:
    """Write recorded actions, such as `h2. motor`, on the empty board."""
    board = Board(puzzle.grid)
    for action in actions:
        name, word = action.split(". ")
        board = board.write(Entry(puzzle.slots[name], word.upper()))
    return board


def _board_shown(puzzle: Puzzle, shown: str) -> Board:
    filled = _FILLED.findall(shown.partition("\nFilled:")[2])
    return board_after(puzzle, map(". ".join, filled))


def load(data: Path) -> tuple[list[Keyed], list[list[dict[str, Any]]]]:
    """Return the paper's games, and the states that its search visited in each."""
    games = _read(data, "src/tot/data/crosswords/mini0505.json")[_TEST_GAMES]
    return list(map(read_value, games)), _read(data, "logs/crosswords/infoss_dfs_prune.json")


def impossible_counts(puzzle: Puzzle, visits: Iterable[Mapping[str, Any]]) -> dict[Board, int]:
    """Keep of the recorded visits only what the model said."""
    return {board_after(puzzle, each["actions"]): each["count"]["impossible"] for each in visits}


async def replay(data: Path, methods: Iterable[str] = _METHODS) -> Figures:
    """Run each method on the 20 games, and put the paper's own runs through the same grader."""
    games, visits = load(data)
    proposals = _read(data, "logs/crosswords/env_cache.json")
    recordings = [
        Recording(game.puzzle, proposals, impossible_counts(game.puzzle, visited))
        for game, visited in zip(games, visits, strict=True)
    ]
    figures = {name: await _search(games, recordings, _METHODS[name]) for name in methods}
    for name, kind in (("recorded IO", "standard"), ("recorded CoT", "cot")):
        runs = _read(data, f"logs/crosswords/gpt-4_0.7_naive_{kind}_sample_10_start0_end20.json")
        grades = [_grade(y, game) for game, run in zip(games, runs, strict=True) for y in run["ys"]]
        figures[name] = _summarise(grades, len(games))
    return figures | _recorded_dfs(games, visits)


async def _search(
    games: Sequence[Keyed], recordings: Sequence[Recording], pose: _Pose
) -> dict[str, float]:
    results = [
        await solve(pose(game.puzzle.to_json()), model=FunctionModel(recording))
        for game, recording in zip(games, recordings, strict=True)
    ]
    grades = [
        _grade(result.answer or "", game) for result, game in zip(results, games, strict=True)
    ]
    states = [sum(bool(node.evaluations) for node in result.nodes) for result in results]
    calls = [call for result in results for call in result.calls]
    empty = [call.purpose for call in calls if not any(each.text for each in call.completions)]
    return _summarise(grades, len(games)) | {
        "states": sum(states),
        "most_states": max(states),
        "calls": len(calls),
        "completions": sum(result.usage.completions for result in results),
        "unrecorded_states": empty.count("generate"),
        "unrecorded_verdicts": empty.count("evaluate"),
    }


def _recorded_dfs(games: Sequence[Keyed], visits: Sequence[Sequence[dict[str, Any]]]) -> Figures:
    deepest, best, states = [], [], []
    for game, visited in zip(games, visits, strict=True):
        boards = [board_after(game.puzzle, each["actions"]) for each in visited]
        grades = {board: _grade(str(board), game) for board in boards}
        deepest.append(grades[max(boards, key=lambda board: len(board.entries))])
        best.append(max(grades.values(), key=lambda grade: grade.scores["words"]))
        states.append(len(boards))
    effort = {"states": sum(states), "most_states": max(states)}
    return {
        "recorded DFS": _summarise(deepest, len(games)) | effort,
        "recorded DFS, by the key": _summarise(best, len(games)) | effort,
    }


def _grade(answer: str, game: Keyed) -> Grade:
    assert game.solution is not None
    return grade_grid(answer, game.solution)


def _summarise(grades: Sequence[Grade], games: int) -> dict[str, float]:
    """Give `letters` and `words` in percent, and the `games` won; with several samples, means."""
    return {
        "letters": round(100 * fmean(grade.scores["letters"] for grade in grades), 2),
        "words": round(100 * fmean(grade.scores["words"] for grade in grades), 2),
        "games": round(games * fmean(grade.correct for grade in grades), 2),
    }


def _read(data: Path, name: str) -> Any:
    return json.loads((data / "tree-of-thought-llm" / name).read_text(encoding="utf-8"))
