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
from tot.engine.task import Task
from tot.models.base import Model
from tot.reading import Record, read_records
from tot.reading.limits import MAX_PROBLEM, require_at_most
from tot.result import Result

_ID_COLUMNS = ("id", "pid", "rank")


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
    """

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    problem_columns: ClassVar[Sequence[str]] = (
        *("problem", "question", "puzzle", "input", "prompt", "text"),
        *("problems", "questions", "puzzles", "inputs"),
    )
    answer_columns: ClassVar[Sequence[str]] = ("expected", "expected_answer", "answer", "answers")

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
        if isinstance(value, dict):
            found = _field(value, self.problem_columns)
            if found is None and value.keys().isdisjoint(self.problem_columns):
                raise InputError(
                    f"no column or field is called {self.problem_columns[0]!r}; "
                    f"there are only {', '.join(map(repr, value)):.200}"
                )
            return self.parse_record(found)
        if isinstance(value, list):
            raise InputError(
                f"expected one problem, not {len(value)} values; put quotes around it, or "
                f"give the file a header that calls its column {self.problem_columns[0]!r}"
            )
        text = "" if value is None else str(value)
        require_at_most(MAX_PROBLEM, len(text), "characters", "the problem")
        return self.parse(text)

    def read(self, path: Path) -> Iterable[Problem | InputError]:
        """Read a file of problems. A bad one is an error in its place, which names its line."""
        columns = (*self.problem_columns, *self.answer_columns, *_ID_COLUMNS)
        return self._problems(read_records(path, columns=columns), path)

    def _problems(
        self, records: Iterable[Record | InputError], path: Path
    ) -> Iterator[Problem | InputError]:
        seen = Counter[str]()
        for place, record in enumerate(records, 1):
            if isinstance(record, InputError):
                yield record
                continue
            try:
                problem = self.parse_record(record.value)
            except InputError as error:
                yield InputError(f"{path}, line {record.line}: {error}")
                continue
            fields = record.value if isinstance(record.value, dict) else {}
            given = _field(fields, _ID_COLUMNS)
            name = problem.id or record.key or str(place if given is None else given)
            seen[name] += 1
            if problem.expected is None:
                problem = replace(problem, expected=_field(fields, self.answer_columns))
            yield replace(problem, id=name if seen[name] == 1 else f"{name}#{seen[name]}")

    def examples(self) -> Iterable[Problem]:
        """Give problems that need no file, always in the same order."""
        return ()

    async def grade(self, problem: Problem, answer: str, model: Model) -> Grade:
        """Grade an answer; by default against the key, ignoring case. `model` is for judges."""
        if problem.expected is None:
            raise InputError(f"problem {problem.id or problem.input!r} has no answer to grade by")
        return Grade(loosely(answer) == loosely(problem.expected))

    def failed_step(self, problem: Problem, result: Result) -> int | None:
        """Tell at which step, from 1, a failed search lost its last chance; None if unknown."""
        return None


def _field(fields: Mapping[str, Any], names: Iterable[str]) -> Any:
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), None)
