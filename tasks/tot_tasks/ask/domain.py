"""Plain questions for the command line and the benchmarks."""

import re
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pydantic import PositiveInt

from tot import Domain, Grade, InputError, Model, Problem, Task, question_task

_NUMBER = re.compile(r"(?:(?<!\w)-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?")


class AskDomain(Domain):
    """Answer any question, one step of reasoning at a time. INPUT is the question."""

    depth: PositiveInt = 4
    """The most steps to an answer."""
    samples: PositiveInt = 3
    """How many next steps to draw from each state."""

    def task(self, input: Any) -> Task[Any]:
        """Pose one question."""
        return question_task(input, depth=self.depth, k=self.samples)

    def parse(self, text: str) -> Problem:
        """Take the question as it stands."""
        if not text.strip():
            raise InputError("no question was given")
        return Problem(text.strip())

    async def grade(self, problem: Problem, answer: str, model: Model) -> Grade:
        """Compare with the key. A numeric key needs an answer with that number and no other."""
        if problem.expected is not None:
            # In GSM8K's files the key follows a worked solution.
            key = str(problem.expected).rpartition("####")[2].strip()
            if _NUMBER.fullmatch(key.removeprefix("$").removesuffix("%")):
                return Grade(_numbers(answer) == _numbers(key))
            problem = replace(problem, expected=key)
        return await super().grade(problem, answer, model)


def _numbers(text: str) -> set[Decimal]:
    return {Decimal(found.replace(",", "")) for found in _NUMBER.findall(text.replace("−", "-"))}
