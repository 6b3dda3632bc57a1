"""Plain questions for the command line and the benchmarks."""

from os import PathLike
from typing import Any

from pydantic import PositiveInt, field_validator

from tot import Domain, InputError, Task, answer_task, question_task
from tot.reading import read_json

_TREE_DEFAULTS = {"depth": 4, "samples": 3}


class AskDomain(Domain):
    """Answer any question, by a vote that stops once it is clear. INPUT is the question.

    A strategy, `depth` or `samples` asks for a tree search over steps of reasoning instead.
    """

    depth: PositiveInt = _TREE_DEFAULTS["depth"]
    """Search a tree, with at most so many steps to an answer."""
    samples: PositiveInt = _TREE_DEFAULTS["samples"]
    """Search a tree, with so many next steps from each state."""
    output: Any = None
    """A file with the JSON schema that answers must fit; in Python, also a schema or a type."""

    @field_validator("output")
    @classmethod
    def _read_schema(cls, given: object) -> object:
        is_file = isinstance(given, str | PathLike)
        output = read_json(given) if isinstance(given, str | PathLike) else given
        if is_file and not isinstance(output, dict):
            raise InputError("a schema must be a JSON object")
        answer_task("Is it valid?", output=output)  # refuses a bad one, once for all problems
        return output

    def task(self, input: Any) -> Task[Any]:
        """Build the task for one question."""
        for name, default in _TREE_DEFAULTS.items():
            # A subclass sets one by changing its default.
            if name in self.model_fields_set or getattr(self, name) != default:
                if self.output is not None:
                    raise InputError(f"an output's fields are voted on, so it takes no {name}")
                return question_task(input, depth=self.depth, k=self.samples)
        return answer_task(input, output=self.output)
