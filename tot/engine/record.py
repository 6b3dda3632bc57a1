"""The record of a search: plain data, which `Result` can save and show."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

from tot.base.stats import Estimate
from tot.core.budget import Budget
from tot.core.calls import Call, Purpose, is_empty
from tot.core.measurement import Measurement
from tot.core.tree import Ballot, Node, Thought, VotedPath
from tot.core.usage import UNUSED, Usage
from tot.engine.task import Drawing
from tot.events import TreeEvent

StopReason: TypeAlias = Literal["solved", "exhausted", "budget", "interrupted"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SearchRecord:
    """A search's answer, and everything behind it.

    Attributes:
        answer: The one answer, or None.
        path: The thoughts from the root to the answer; with no answer, the most promising path.
        stop_reason: `"solved"`, `"exhausted"` or `"budget"`. The partial result of a search that
            was stopped or failed says `"interrupted"`.
        verified: Whether code checked the answer.
        candidates: The answers of all final states, for "any candidate right" figures.
        best: The node where `path` ends, or the most promising one if the task made the path.
        nodes: The whole tree, by id.
        calls: Every call, in the search's order.
        events: What happened to the tree, in order.
        notes: What the task, the model or the search wants the user to know.
        title: The task's title.
        strategy: The strategy and its settings, as text.
        model: The model's name.
        seed: The seed.
        budget: The limits that applied.
        seconds: How long the search took.
        draw: Shows one of its states.
        output: A typed answer's value, or None. A saved run has it as `json.loads` would give it.
        vote: The vote that chose the answer, which is empty if none did.
        measurement: What `value` and `gain` come from, if the answer was measured at the end.
    """

    answer: str | None
    path: Sequence[Thought[Any]]
    stop_reason: StopReason
    verified: bool
    candidates: Sequence[str]
    best: Node[Any]
    nodes: Sequence[Node[Any]]
    calls: Sequence[Call]
    events: Sequence[TreeEvent]
    notes: Sequence[str]
    title: str
    strategy: str
    model: str
    seed: int
    budget: Budget
    seconds: float
    draw: Callable[[Any], Drawing]
    output: Any
    vote: VotedPath[Any]
    measurement: Measurement | None = None

    def __repr__(self) -> str:
        answer = self.answer
        if isinstance(answer, str) and len(answer) > 60:
            answer = answer[:59] + "…"
        return f"<Result {self.stop_reason}: {answer!r}; {len(self.nodes):,} nodes, {self.usage}>"

    @property
    def state(self) -> Any:
        """The state at the end of `path`."""
        return self.path[-1].state if self.path else self.nodes[0].state

    @property
    def tally(self) -> Mapping[str, float]:
        """If a vote chose the answer, each answer's votes, the winner's first."""
        return self.vote.tally

    @property
    def ballots(self) -> Sequence[Ballot]:
        """Each voter in that vote, and each sample that had no vote."""
        return self.vote.ballots

    @property
    def shares(self) -> Mapping[str, float]:
        """For a typed answer, the share of the samples that agree with each field.

        The keys are paths such as `lines.0.price`. A list has one of its own if it is empty or an
        item was left out: the share that left out the most disputed one. `share`, `tally` and
        `ballots` are then those of the lowest share that is not free text's.
        """
        return self.vote.shares

    @property
    def field_ballots(self) -> Mapping[str, Sequence[Ballot]]:
        """The ballots behind each of `shares`, the winners' first."""
        return self.vote.field_ballots

    @property
    def answered_by(self) -> str | None:
        """The name of the model that gave the answer; None if several or none did."""
        return self.vote.answered_by

    @property
    def escalation(self) -> str | None:
        """Why the other model of a cascade gave the answer; None if it did not."""
        return self.vote.escalation

    @property
    def total_votes(self) -> float:
        """The votes in `tally`, and those of the samples that were cut off, unread or failed."""
        lost = (ballot.weight for ballot in self.ballots if ballot.counted_for is None)
        return sum(self.tally.values()) + sum(lost)

    @property
    def share(self) -> float | None:
        """The winner's share of `total_votes`, as a confidence; None if there was no vote."""
        total = self.total_votes
        return next(iter(self.tally.values()), 0) / total if total else None

    @property
    def value(self) -> float | None:
        """The answer's metric in the user's own units; None if the task has no metric."""
        return self.measurement.value if self.measurement else self.best.metric

    @property
    def gain(self) -> Estimate | None:
        """How much better than the start the answer is: `value`, with a 95% `low` and `high`."""
        return self.measurement.gain if self.measurement else None

    @property
    def evaluations(self) -> int:
        """How many states the evaluator scored, those whose scores were stored included."""
        return sum(node.evaluations for node in self.nodes)

    @cached_property
    def usage(self) -> Usage:
        """What the search used, as if nothing had been cached."""
        return sum((call.usage for call in self.calls), UNUSED)

    @cached_property
    def billed(self) -> Usage:
        """What this run really sent."""
        return sum((call.billed for call in self.calls), UNUSED)

    @cached_property
    def usage_by_purpose(self) -> dict[Purpose, Usage]:
        """`usage`, split into `"generate"` and `"evaluate"`."""
        totals: dict[Purpose, Usage] = {"generate": Usage(), "evaluate": Usage()}
        for call in self.calls:
            totals[call.purpose] += call.usage
        return totals

    @property
    def unparsed(self) -> int:
        """How many replies had text that nothing could be read from."""
        return sum(len(call.unparsed) for call in self.calls)

    @property
    def rejected(self) -> int:
        """How many steps and states the task's code rejected."""
        return sum(node.dropped == "rejected" for node in self.nodes)

    @property
    def empty(self) -> int:
        """How many replies had neither text nor a tool call."""
        return sum(is_empty(each) for call in self.calls for each in call.completions)

    @property
    def truncated(self) -> int:
        """How many replies the token limit cut off."""
        return sum(each.truncated for call in self.calls for each in call.completions)

    @property
    def failed(self) -> int:
        """How many calls failed for good."""
        return sum(call.error is not None for call in self.calls)
