"""`tot solve prompt`: `prompt_task` on a file of labelled examples."""

import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field, PositiveInt

from tot import (
    Domain,
    InputError,
    Problem,
    Result,
    Task,
    check_destination,
    prompt_task,
    write_output,
)
from tot.parsing import read_answer
from tot.reading import read_text

_FILES = {"messages_file": "messages.json", "instruction_file": "instruction.txt"}
_LABEL_COLUMNS = ("label", "category", "class", "intent", "output", *Domain.answer_columns)
_WORKED_SOLUTION = re.compile(r"####|\\boxed")


class PromptDomain(Domain):
    """Tune a prompt on labelled examples. It takes no INPUT.

    The result is the messages to send before each input, as JSON, and the instruction as text.
    """

    start: Path
    """A file with the instruction that you use now."""
    examples_: Path
    """A file of inputs and their right replies, in any format that `tot bench` reads."""
    input_column: str | None = None
    """The column of --examples that holds the input, if it has no usual name, such as `text`."""
    label_column: str | None = None
    """The column that holds the right reply, if it has no usual name, such as `label`."""
    holdout: Annotated[float, Field(ge=0, le=0.9)] = 0.25
    """The share of the examples that is kept from the search, to measure the gain."""
    out: Path | None = None
    """The folder for messages.json and instruction.txt (default: a new temporary folder)."""
    reply_tokens: PositiveInt = 1024
    """The longest reply to an example."""

    def parse(self, text: str) -> Problem:
        """Read the start, and refuse an `out` that could not take the result."""
        if text.strip():
            raise InputError(f"this task takes --start and --examples, but no INPUT: {text!r:.60}")
        inputs = [self.start.expanduser(), self.examples_.expanduser()]
        for name in _FILES.values() if self.out else ():
            check_destination(Path(self.out or "").expanduser() / name, inputs)
        return Problem(read_text(inputs[0]).strip())

    def task(self, input: Any) -> Task[Any]:
        """Build the task for one start."""
        return prompt_task(input, self._pairs(), holdout=self.holdout, max_tokens=self.reply_tokens)

    def deliver(self, problem: Problem, result: Result) -> Mapping[str, str]:
        """Write the messages and the instruction."""
        if result.answer is None:
            return {}
        folder = Path(self.out or tempfile.mkdtemp(prefix="tot-")).expanduser()
        paths = {title: folder / name for title, name in _FILES.items()}
        write_output(paths["messages_file"], json.dumps(result.output, indent=2) + "\n")
        write_output(paths["instruction_file"], result.answer.encode(errors="replace"))
        return {title: str(path) for title, path in paths.items()}

    def _pairs(self) -> list[tuple[str, Any]]:
        inputs = _named(self.input_column) or Domain.problem_columns
        labels = _named(self.label_column) or _LABEL_COLUMNS

        class Rows(Domain):
            problem_columns: ClassVar[Sequence[str]] = [n for n in inputs if n not in labels[:1]]
            answer_columns: ClassVar[Sequence[str]] = [n for n in labels if n not in inputs[:1]]
            context_columns: ClassVar[Sequence[str]] = [
                name for name in Domain.context_columns if name not in (*inputs, *labels)
            ]

        pairs = []
        for row in Rows().read(self.examples_.expanduser()):
            if isinstance(row, InputError):
                raise InputError(str(row).replace("--problem-column", "--input-column"))
            if row.expected is None:
                raise InputError(
                    f"{self.examples_}: example {row.id} has no right reply in a column called "
                    f"{labels[0]!r}; fill it in, or name the column with --label-column"
                )
            pairs.append((row.input, _final(row.expected)))
        if not pairs:
            raise InputError(f"{self.examples_} holds no examples")
        return pairs


def _named(column: str | None) -> list[str]:
    """Spell a column's name as the readers of files do."""
    return ["_".join(column.lower().replace("-", " ").split())] if column else []


def _final(expected: object) -> object:
    is_worked = isinstance(expected, str) and _WORKED_SOLUTION.search(expected)
    return (read_answer(str(expected)) if is_worked else None) or expected
