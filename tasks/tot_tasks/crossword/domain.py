"""Crosswords for the command line and the benchmarks."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from tot import Domain, Grade, InputError, Model, Problem
from tot.reading import read_bytes, read_json, read_text
from tot_tasks.crossword.across_lite import split_texts
from tot_tasks.crossword.examples import EXAMPLES
from tot_tasks.crossword.formats import (
    Keyed,
    is_one_puzzle,
    read_across_lite_text,
    read_ipuz,
    read_puz,
    read_value,
)
from tot_tasks.crossword.grading import grade_grid
from tot_tasks.crossword.table import table_lines
from tot_tasks.crossword.task import SAMPLES, VISITS, AnswerRule, Crossword
from tot_tasks.crossword.text import Line, read_clue_lines, split_puzzles

_TABLES = (".csv", ".tsv", ".xlsx")
_JSON = re.compile(r'\s*+(?:\{|\[\s*+[\[{"])')


class CrosswordDomain(Domain):
    """Fill a crossword from its clues."""

    samples: PositiveInt = SAMPLES
    """How many replies are pooled for each state's proposals."""

    visits: PositiveInt = VISITS
    """The most states that depth-first search visits."""

    rule: AnswerRule = "confident"
    """Answer with the most confident fill of all words offered, or with the deepest state."""

    def task(self, input: Any) -> Crossword:
        """Pose one puzzle."""
        return Crossword(input, samples=self.samples, visits=self.visits, rule=self.rule)

    def parse(self, text: str) -> Problem:
        """Understand one puzzle's clues."""
        return _problem(read_value(text))

    def parse_record(self, value: Any) -> Problem:
        """Understand one puzzle of a JSON file."""
        return _problem(read_value(value))

    def read(self, path: Path) -> Iterable[Problem | InputError]:
        """Read clues as text or a table, JSON, JSON Lines, .ipuz, .puz or Across Lite text."""
        suffix = path.suffix.lower()
        if suffix == ".puz":
            return _attempt(path, [partial(read_puz, read_bytes(path))])
        if suffix in _TABLES:
            lines = list(table_lines(path))
            return _attempt(path, [partial(_from_lines, lines)])
        text = read_text(path)
        if suffix == ".ipuz":
            return _attempt(path, [partial(read_ipuz, text)])
        if texts := split_texts(text):
            return _attempt(path, [partial(read_across_lite_text, each) for each in texts])
        if suffix not in (".json", ".jsonl") and not _JSON.match(text):
            return _attempt(path, [partial(_from_lines, each) for each in split_puzzles(text)])
        try:
            whole = read_json(path)
        except InputError:  # perhaps JSON Lines; if not, the shared reader says what is wrong
            return super().read(path)
        if is_one_puzzle(whole):
            return _attempt(path, [partial(read_value, whole)])
        return super().read(path)

    def examples(self) -> Iterable[Problem]:
        """Give a 5x5, a 4x4 and a puzzle with black cells."""
        return [
            replace(self.parse_record(example), id=str(number))
            for number, example in enumerate(EXAMPLES, 1)
        ]

    async def grade(self, problem: Problem, answer: str, model: Model) -> Grade:
        """Grade by `letters` and `words`; only a wholly right grid is correct."""
        if not problem.expected:
            raise InputError(f"crossword {problem.id} has no solution to grade by")
        return grade_grid(answer, problem.expected)


def _from_lines(lines: list[Line]) -> Keyed:
    return Keyed(read_clue_lines(lines))


def _problem(keyed: Keyed) -> Problem:
    return Problem(keyed.puzzle.to_json(), expected=keyed.solution and list(keyed.solution))


def _attempt(path: Path, readers: list[Callable[[], Keyed]]) -> Iterator[Problem | InputError]:
    for number, read in enumerate(readers, 1):
        try:
            yield replace(_problem(read()), id=str(number))
        except InputError as error:
            which = f", puzzle {number}" if len(readers) > 1 else ""
            yield InputError(f"{path}{which}: {error}")
