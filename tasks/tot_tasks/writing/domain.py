"""Creative writing for the command line and the benchmarks."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field, NonNegativeInt, PositiveInt

from tot import Domain, Grade, InputError, Model, Problem
from tot.reading import Record, read_records
from tot_tasks.writing.judges import judge_coherence
from tot_tasks.writing.rules import find_faults, read_passage
from tot_tasks.writing.sentences import is_ended, is_wrapped, read_sentences, split_sentences
from tot_tasks.writing.task import MAX_ROUNDS, CreativeWriting

_NUMBERED_COLUMN = re.compile(r"(?:sentence|ending|s)[ _-]?(\d{1,2})")
_LIST_HEADINGS = {"sentence", "sentences", "endings"}
_LIST_MARKER = re.compile(r"^\(?\d{1,3}[.)] ")
_EXAMPLES = (
    "The key did not fit. Nobody had fed the goat. It rained on the parade. She kept the receipt.",
    "The lighthouse was for sale. He had never liked soup. The map was upside down. "
    "They danced anyway.",
    "My neighbour collects doorbells. The train left early. All the lemons were gone. "
    "That is why I whistle.",
)


class WritingDomain(Domain):
    """Write a passage whose paragraphs end with given sentences."""

    problem_columns: ClassVar[Sequence[str]] = (
        *("sentences", "endings", *Domain.problem_columns),
        *("sentence", "sentence1", "sentence_1"),
    )
    answer_columns: ClassVar[Sequence[str]] = ()

    plans: PositiveInt | None = None
    """How many plans to sample: by default 5, and 2 for a small model."""

    passages: PositiveInt | None = None
    """How many passages to sample from a plan: by default 5, and 2 for a small model."""

    votes: PositiveInt | None = None
    """How many votes a ballot gets: by default 5, and 1 for a small model."""

    refine: Annotated[int, Field(ge=0, le=MAX_ROUNDS)] = 0
    """How many rounds of refining follow."""

    repairs: Annotated[int, Field(ge=0, le=MAX_ROUNDS)] = 1
    """How many more rounds a passage gets while it breaks the rule."""

    judgements: NonNegativeInt = 5
    """In benchmarks, how many coherence scores a model gives each passage; 0 for none."""

    def task(self, input: Any) -> CreativeWriting:
        """Pose one list of sentences."""
        return CreativeWriting(
            input,
            plans=self.plans,
            passages=self.passages,
            votes=self.votes,
            refine=self.refine,
            repairs=self.repairs,
        )

    def parse(self, text: str) -> Problem:
        """Understand running text, one sentence a line, or a JSON list of sentences."""
        if re.match(r'\s*+\[\s*+"', text):
            try:
                return self.parse_record(json.loads(text))
            except (json.JSONDecodeError, RecursionError) as error:
                raise InputError(f"not a valid JSON list of sentences: {error}") from None
        return Problem(list(read_sentences(text)))

    def parse_record(self, value: Any) -> Problem:
        """Understand text, a list of sentences, or a row with a column for each sentence."""
        if isinstance(value, dict):
            columns = {key: _NUMBERED_COLUMN.fullmatch(key.lower()) for key in value}
            if numbered := {int(found[1]): value[key] for key, found in columns.items() if found}:
                value = [numbered[number] for number in sorted(numbered)]
        if isinstance(value, list):
            return Problem(list(read_sentences(value)))
        if not isinstance(value, str | dict | None):
            raise InputError(f"expected sentences, not {value!r:.40}")
        return super().parse_record(value)

    def read(self, path: Path) -> Iterable[Problem | InputError]:
        """Read a problem from each line or row; or, with one sentence a line, from each block."""
        entries = list(read_records(path, columns=self.problem_columns))
        lines = list(filter(None, map(_as_text, entries)))
        if len(lines) < len(entries):
            return super().read(path)
        return self._parse_texts(_group(lines), path)

    def _parse_texts(self, texts: Iterable[Record], path: Path) -> Iterator[Problem | InputError]:
        for number, text in enumerate(texts, 1):
            try:
                yield replace(self.parse_record(text.value), id=str(number))
            except InputError as error:
                yield InputError(f"{path}, line {text.line}: {error}")

    def examples(self) -> Iterable[Problem]:
        """Give three inputs of four sentences."""
        return [replace(self.parse(text), id=str(n)) for n, text in enumerate(_EXAMPLES, 1)]

    async def grade(self, problem: Problem, answer: str, model: Model) -> Grade:
        """A passage is correct if it keeps the rule. `model` also judges its coherence."""
        passage = read_passage(answer, problem.input)
        score = (
            await judge_coherence(passage, model, n=self.judgements) if self.judgements else None
        )
        scores = {} if score is None else {"model_judged_coherence": score}
        return Grade(not find_faults(passage, problem.input), scores)


def _as_text(entry: Record | InputError) -> Record | None:
    """Return an entry that is only text: a line, or the one cell of a row."""
    if isinstance(entry, InputError):
        return None
    value = entry.value
    if isinstance(value, dict) and len(value) == 1 and value.keys() <= _LIST_HEADINGS:
        [value] = value.values()
    return Record(entry.line, value) if isinstance(value, str) else None


def _group(lines: Sequence[Record]) -> Sequence[Record]:
    """Make a record of each problem in a file that holds only lines of text."""
    counts = {line: len(split_sentences(_LIST_MARKER.sub("", line.value))) for line in lines}
    several = sum(count > 1 for count in counts.values())
    if 2 * several >= len(lines) and not is_wrapped([line.value for line in lines]):
        # Above such lines, a phrase is a title.
        return list(dropwhile(lambda line: counts[line] == 1 and not is_ended(line.value), lines))
    blocks: list[list[Record]] = []
    for line in lines:
        if not blocks or line.line > blocks[-1][-1].line + 1:
            blocks.append([])
        blocks[-1].append(line)
    if len(blocks) == len(lines) and not several:  # double spacing
        blocks = [list(lines)]
    elif len(blocks) > 1 and len(blocks[0]) == 1 and not is_ended(lines[0].value):  # a title
        del blocks[0]
    return [Record(block[0].line, "\n".join(line.value for line in block)) for block in blocks]
