"""Thoughts, and the nodes that hold them in a search's tree."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from tot.core.calls import Call

S = TypeVar("S")

DropReason: TypeAlias = Literal["outranked", "threshold", "rejected", "depth", "failed", "closed"]

# An unscored node ranks below any positive score, and above zero.
_UNSCORED = 1e-9


@dataclass(frozen=True, slots=True)
class Thought(Generic[S]):
    """One step.

    Attributes:
        text: The step in words.
        state: The state that it leads to.
        prior: The generator's own confidence, on any scale; it orders siblings at no cost.
        sources: The ids of the nodes that it was made from, if it combines several.
        kind: What sort of step it is, such as `"revision"`, where a task has several.
        facts: Numbers, texts or lists of them for the saved run, such as who voted for the step.
    """

    text: str
    state: S
    _: KW_ONLY
    prior: float | None = None
    sources: tuple[int, ...] = ()
    kind: str = ""
    facts: Mapping[str, Any] | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Ballot:
    """One voter's part in a vote.

    Attributes:
        node: The id of its node; None for a sample that never became one.
        answer: Its answer as it spelled it; None if it gave none.
        counted_for: The row of the tally that it went to; None if it had no vote.
        weight: What it weighed. With no vote, what it adds to the total that a share is of.
        why: Why it had that weight, or no vote; empty for one ordinary vote.
    """

    node: int | None
    answer: str | None
    counted_for: str | None
    weight: float = 1
    why: str = ""


class VotedPath(list[Thought[S]]):
    """A path that won a vote. A task's `choose` returns one to have the tally in the result.

    `Result` describes its attributes, which it shows under the same names.
    """

    answered_by: str | None = None
    escalation: str | None = None

    def __init__(
        self,
        path: Iterable[Thought[S]],
        tally: Mapping[str, float],
        notes: Sequence[str] = (),
        *,
        ballots: Sequence[Ballot] = (),
        shares: Mapping[str, float] | None = None,
        field_ballots: Mapping[str, Sequence[Ballot]] | None = None,
    ) -> None:
        super().__init__(path)
        self.tally = tally
        self.notes = notes
        self.ballots = ballots
        self.shares = shares or {}
        self.field_ballots = field_ballots or {}


@dataclass(slots=True, eq=False, repr=False)
class Node(Generic[S]):
    """A state in the tree. Only the search changes one.

    Attributes:
        id: Its place in the order of creation. The root is 0.
        thought: The thought that first reached it.
        parent: Where that thought came from.
        depth: The number of thoughts from the root.
        final: Whether its state is a whole answer.
        verified: What the task's `verify` said, if it ran.
        score: The evaluator's score, or None for no verdict.
        verdicts: The verdicts behind the score.
        dropped: Why the search gave it up: `"outranked"` by better nodes, below the
            `"threshold"`, unfinished at full `"depth"`, or its expansion `"failed"`. A node that
            the task's code `"rejected"`, or that the strategy `"closed"`, is never taken back.
        why: What the code or the strategy that dropped it said, if anything.
        rival: The node that it lost to, if there was one.
        children: The nodes proposed from here, those first reached from elsewhere included.
        merged: The later (parent, thought) pairs that reached the same state.
        calls: The calls that scored or expanded it.
        expansions: How often the generator ran on it.
        evaluations: How often the evaluator ran on it.
        metric: The measurement behind the score in the user's own units, if there is one.
    """

    id: int
    thought: Thought[S]
    parent: Node[S] | None = None
    depth: int = 0
    final: bool = False
    verified: bool | None = None
    score: float | None = None
    verdicts: tuple[str, ...] = ()
    dropped: DropReason | None = None
    children: list[Node[S]] = field(default_factory=list)
    merged: tuple[tuple[Node[S], Thought[S]], ...] = ()
    calls: tuple[Call, ...] = ()
    expansions: int = 0
    evaluations: int = 0
    metric: float | None = None
    why: str = ""
    rival: Node[S] | None = None

    def __repr__(self) -> str:
        return f"<Node {self.id} {self.thought.text[:40]!r} score={self.score}>"

    @property
    def state(self) -> S:
        """The state that its thought leads to."""
        return self.thought.state

    @property
    def is_closed(self) -> bool:
        """Whether it was dropped for good."""
        return self.dropped in ("rejected", "closed")

    @property
    def lineage(self) -> list[Node[S]]:
        """The nodes from just below the root down to this one."""
        nodes, node = [], self
        while node.parent is not None:
            nodes.append(node)
            node = node.parent
        return nodes[::-1]

    @property
    def path(self) -> list[Thought[S]]:
        """The thoughts from the root to here."""
        return [node.thought for node in self.lineage]

    @property
    def merit(self) -> float:
        """The score for ranking: with no verdict, just above zero."""
        return _UNSCORED if self.score is None else self.score

    @property
    def tokens(self) -> float:
        """The tokens of its calls. A vote is split among the nodes that it judged."""
        return sum(call.usage.tokens / len(call.nodes) for call in self.calls)

    @property
    def cost(self) -> float | None:
        """The dollars of its calls, split in the same way; None if a price is unknown."""
        total = 0.0
        for call in self.calls:
            if call.usage.cost is None:
                return None
            total += call.usage.cost / len(call.nodes)
        return total

    def thought_from(self, parent: Node[S]) -> Thought[S]:
        """Return the thought by which `parent` reached this node."""
        if parent is self.parent:
            return self.thought
        return next(thought for source, thought in self.merged if source is parent)


def rank(node: Node[Any]) -> tuple[float, bool, float, int]:
    """A sort key, best first: by score, then finished, then prior, then age."""
    return -node.merit, not node.final, -(node.thought.prior or 0.0), node.id


def most_promising(nodes: Sequence[Node[S]], *, by_score: bool) -> Node[S]:
    """Return the end of the best path so far: the deepest of the live nodes, then the best.

    With `by_score`, scores compare across the tree, so only the best-scored nodes are considered.
    """
    if by_score:
        nodes = [node for node in nodes if not node.is_closed]
        top = max([node.score or 0.0 for node in nodes])
        nodes = [node for node in nodes if (node.score or 0.0) == top]
    return min(nodes, key=lambda node: (node.dropped is not None, -node.depth, rank(node)))
