"""Plain questions for the command line and the benchmarks."""

from typing import Any

from pydantic import PositiveInt

from tot import Domain, Task, answer_task, question_task

_TREE_DEFAULTS = {"depth": 4, "samples": 3}


class AskDomain(Domain):
    """Answer any question, by a vote that stops once it is clear. INPUT is the question.

    A strategy, `depth` or `samples` asks for a tree search over steps of reasoning instead.
    """

    depth: PositiveInt = _TREE_DEFAULTS["depth"]
    """Search a tree, with at most so many steps to an answer."""
    samples: PositiveInt = _TREE_DEFAULTS["samples"]
    """Search a tree, with so many next steps from each state."""

    def task(self, input: Any) -> Task[Any]:
        """Pose one question."""
        for name, default in _TREE_DEFAULTS.items():
            # A subclass sets one by changing its default.
            if name in self.model_fields_set or getattr(self, name) != default:
                return question_task(input, depth=self.depth, k=self.samples)
        return answer_task(input)
