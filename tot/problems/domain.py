"""A family of problems, as the command line and the benchmarks see it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from tot.base.errors import InputError
from tot.base.text import loosely
from tot.base.threads import in_thread
from tot.engine.task import Task
from tot.models.base import Model
from tot.problems import columns
from tot.problems.keys import as_record, field_scores, matches_key
from tot.reading import Record, read_records
from tot.reading.limits import MAX_PROBLEM, require_at_most
from tot.reading.tables import OnDoubt
from tot.result import Result

# To a domain with its own parser, such a column may be part of the problem: a target to reach.
_DOUBTFUL_KEYS = ("target", "correct")


@dataclass(frozen=True)
class Problem:
    """One problem as it was understood.

    Attributes:
        input: What `Domain.task` needs, as a JSON value. Every way to write a problem gives
            the same one.
        id: Its name in its file; where the file gives none, its place, from 1.
        expected: The answer key, as a JSON value. Only graders see it.
    """

    input: Any
    _: KW_ONLY
    id: str = ""
    expected: Any = field(default=None, repr=False)


@dataclass(frozen=True)
class Grade:
    """How good an answer is.

    Attributes:
        correct: Whether it counts as solved.
        scores: Finer measures by name, such as the share of right letters.
    """

    correct: bool
    scores: Mapping[str, float] = field(default_factory=dict)


class Domain(BaseModel):
    """How to read, pose and grade a family of problems. Only `task` must be written.

    A subclass's pydantic fields are its settings: each is a flag of `tot solve` and a setting
    that `tot bench` can vary. Name the class in the entry point group `tot.tasks` to install it.

    Attributes:
        problem_columns: What a file may call the column or field that holds the problem.
        answer_columns: The same for the answer key.
        context_columns: The same for text that goes before the problem.
        choice_columns: The same for a list of choices. A subclass with its own `parse` or
            `parse_record` gets neither context nor choices, nor a key from `target` or
            `correct`, unless it names such columns.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    problem_columns: ClassVar[Sequence[str]] = (
        *("problem", "question", "puzzle", "input", "prompt", "text"),
        *("problems", "questions", "puzzles", "inputs", "stem", "question_stem"),
    )
    answer_columns: ClassVar[Sequence[str]] = (
        *("expected", "expected_answer", "answer", "answers", "answer_key", "answerkey"),
        *("final_answer", "correct_answer", "gold_answer", "ground_truth"),
        *_DOUBTFUL_KEYS,
    )
    context_columns: ClassVar[Sequence[str]] = ("context", "passage", "paragraph", "story", "body")
    choice_columns: ClassVar[Sequence[str]] = ("choices", "options")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        base = next(each for each in cls.__mro__[1:] if issubclass(each, Domain))
        if cls.parse is not base.parse or cls.parse_record is not base.parse_record:
            for name in ("context_columns", "choice_columns"):
                if name not in vars(cls) and getattr(cls, name) is getattr(Domain, name):
                    setattr(cls, name, ())
            if "answer_columns" not in vars(cls) and cls.answer_columns is Domain.answer_columns:
                cls.answer_columns = Domain.answer_columns[: -len(_DOUBTFUL_KEYS)]

    def task(self, input: Any) -> Task[Any]:
        """Pose one problem from its `Problem.input`."""
        raise NotImplementedError

    def parse(self, text: str) -> Problem:
        """Understand one problem as someone typed it, or raise `InputError`."""
        if not text.strip():
            raise InputError("no problem was given")
        return Problem(text.strip())

    def parse_record(self, value: Any) -> Problem:
        """Understand one `Record.value` of a file. By default its problem's text goes to `parse`.

        `read` adds the id and the answer key, where this leaves them out.
        """
        if isinstance(value, list) and "choices" in self.choice_columns:
            value = columns.name_cells(value) or value
        if isinstance(value, dict):
            return self._parse_row(value)
        if isinstance(value, list):
            raise InputError(
                f"expected one problem, not {len(value)} values; put quotes around it, or "
                f"give the file a header that calls its column {self.problem_columns[0]!r}"
            )
        text = "" if value is None else str(value)
        require_at_most(MAX_PROBLEM, len(text), "characters", "the problem")
        return self.parse(text)

    def _parse_row(self, row: dict[str, Any]) -> Problem:
        found = columns.problem_in(row, self.problem_columns)
        if isinstance(found, dict) and self.choice_columns:
            # As in CommonsenseQA, where the question holds its own text and choices.
            outer = {name: cell for name, cell in row.items() if cell is not found}
            return self.parse_record({**outer, **found})
        if columns.is_blank(found) or isinstance(found, list | dict):
            return self.parse_record(found)
        text = columns.with_context(str(found), row, self.context_columns)
        key = columns.key_in(row, self.answer_columns)
        if choices := columns.choices_in(row, self.choice_columns):
            letter = None if key is None else columns.letter_of(key, choices)
        elif self.choice_columns and (choices := columns.among_wrong_answers(key, row, text)):
            letter = next(each for each in choices if choices[each] == str(key).strip())
        else:
            return self.parse_record(found if text == str(found) else text)
        problem = self.parse_record(columns.with_choices(text, choices))
        return problem if letter is None else replace(problem, expected=letter)

    def read(self, path: Path) -> Iterable[Problem | InputError]:
        """Read a file of problems. A bad one is an error in its place, which names its line."""
        return self._problems(read_entries(self, path), path)

    def _problems(
        self, records: Iterable[Record | InputError], path: Path
    ) -> Iterator[Problem | InputError]:
        seen = Counter[str]()
        for place, record in enumerate(records, 1):
            if isinstance(record, InputError):
                yield record
                continue
            try:
                problem = read_entry(self, record.value)
            except InputError as error:
                yield InputError(f"{path}, line {record.line}: {error}")
                continue
            fields = record.value if isinstance(record.value, dict) else {}
            given = columns.first_value(fields, columns.ID_COLUMNS)
            name = problem.id or record.key or str(place if given is None else given)
            seen[name] += 1
            yield replace(problem, id=name if seen[name] == 1 else f"{name}#{seen[name]}")

    def examples(self) -> Iterable[Problem]:
        """Give problems that need no file, always in the same order."""
        return ()

    async def grade(self, problem: Problem, answer: str, model: Model) -> Grade:
        """Grade an answer against the key, by `same_answer`. `model` is for judges.

        A key that is a record, or its JSON, is graded field by field, and all must be right.
        """
        if problem.expected is None:
            raise InputError(f"problem {problem.id or problem.input!r} has no answer to grade by")
        if record := as_record(problem.expected):
            scores = await in_thread(field_scores, answer, record)
            is_verbatim = loosely(answer) == loosely(problem.expected)
            return Grade(is_verbatim or scores["fields"] == 1, scores)
        return Grade(await in_thread(matches_key, answer, problem.expected, problem.input))

    def deliver(self, problem: Problem, result: Result) -> Mapping[str, str]:
        """Write the files that `tot solve` is to leave. Return what it should print, by name."""
        return {}

    def failed_step(self, problem: Problem, result: Result) -> int | None:
        """Tell at which step, from 1, a failed search lost its last chance; None if unknown."""
        return None


def read_entries(
    domain: Domain, path: Path, on_doubt: OnDoubt | None = None
) -> Iterator[Record | InputError]:
    """Read a file's entries, with the columns that a domain knows under its names for them."""
    known = (
        *(columns.SOLUTION_COLUMN, *columns.ID_COLUMNS),
        *(*domain.context_columns, *domain.choice_columns),
        *(*domain.problem_columns, *domain.answer_columns),
    )
    return read_records(path, columns=known, on_doubt=on_doubt)


def read_entry(domain: Domain, value: Any) -> Problem:
    """Understand one entry of a file, with its answer key."""
    problem = domain.parse_record(value)
    if problem.expected is None and isinstance(value, dict):
        return replace(problem, expected=columns.key_in(value, domain.answer_columns))
    return problem
