"""What the strategy asks the writer for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from tot.core.tree import Node, Thought

Text: TypeAlias = str | None
"""A state. Only the root of a task with no start is None."""

Kind: TypeAlias = Literal["draft", "revision", "merge", "step"]


@dataclass(eq=False)
class Move:
    """An order for new candidates. The writer fills in the last two fields.

    Attributes:
        kind: A fresh draft, a revision of `parent`, a merge with `other`, or its next step.
        model: Which of the task's models writes.
        count: How many samples.
        first: The number of the first of them.
        edits: Whether a long text may be changed by edits, rather than be written again.
        by_line: Whether a step is a line, rather than a sentence.
        mistakes: With examples, the feedback on the worst few of `parent`'s and `other`'s.
        thoughts: What was made, copies included.
        failed_edits: How many replies had edits that could not be applied.
    """

    kind: Kind
    parent: Node[Text]
    other: Node[Text] | None = None
    model: int = 0
    count: int = 1
    first: int | None = None
    edits: bool = True
    by_line: bool = False
    mistakes: dict[Node[Text], Sequence[str]] = field(default_factory=dict)
    thoughts: list[Thought[Text]] = field(default_factory=list)
    failed_edits: int = 0

    @property
    def name(self) -> tuple[object, ...]:
        """What the moves that send the same request have in common."""
        return self.kind, self.parent, self.other, self.model

    def feedback(self, node: Node[Text]) -> Sequence[str]:
        """Return what the model is to be told about `parent` or `other`."""
        return self.mistakes.get(node, node.verdicts)
