"""Plain questions for the command line and the benchmarks."""

from typing import Any

from pydantic import PositiveInt

from tot import Domain, Task, question_task


class AskDomain(Domain):
    """Answer any question, one step of reasoning at a time. INPUT is the question."""

    depth: PositiveInt = 4
    """The most steps to an answer."""
    samples: PositiveInt = 3
    """How many next steps to sample from each state."""

    def task(self, input: Any) -> Task[Any]:
        """Pose one question."""
        return question_task(input, depth=self.depth, k=self.samples)
