"""A family of problems, as the command line and the benchmarks see it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from tot.errors import InputError
from tot.models.base import Model
from tot.result import Result
from tot.task import Task


@dataclass(frozen=True)
class Problem:
    """One problem as it was understood.

    Attributes:
        input: What `Domain.task` needs, as a JSON value. Every way to write a problem gives
            the same one.
        id: Its name in its file, such as a line number.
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
    """

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    def task(self, input: Any) -> Task[Any]:
        """Pose one problem from its `Problem.input`."""
        raise NotImplementedError

    def parse(self, text: str) -> Problem:
        """Understand one problem as someone typed it, or raise `InputError`."""
        if not text.strip():
            raise InputError("no problem was given")
        return Problem(text.strip())

    def read(self, path: Path) -> Iterable[Problem | InputError]:
        """Read a file of problems. A bad one is an error in its place, which names its line."""
        raise NotImplementedError

    def examples(self) -> Iterable[Problem]:
        """Give problems that need no file, always in the same order."""
        return ()

    async def grade(self, problem: Problem, answer: str, model: Model) -> Grade:
        """Grade an answer; by default against the key, ignoring case. `model` is for judges."""
        if problem.expected is None:
            raise InputError(f"problem {problem.id or problem.input!r} has no answer to grade by")
        return Grade(_loosely(answer) == _loosely(problem.expected))

    def failed_step(self, problem: Problem, result: Result) -> int | None:
        """Tell at which step, from 1, a failed search lost its last chance; None if unknown."""
        return None


def _loosely(answer: object) -> str:
    return " ".join(str(answer).casefold().split()).rstrip(".")
