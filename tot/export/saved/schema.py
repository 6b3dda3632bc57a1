"""What a saved run holds. Readers ignore fields that they do not know, so adding one is free."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from tot.core.calls import Call
from tot.core.tree import Ballot, DropReason
from tot.engine.record import StopReason
from tot.engine.task import Drawing

FORMAT = "tot-run"
FORMAT_VERSION = 2
"""Version 2 adds the table of `sharing.py`. A run that needs none is written as version 1."""

RUN_FIELDS = ("stop_reason", "verified", "strategy", "model", "seed", "seconds")
NODE_FIELDS = ("final", "verified", "score", "dropped", "expansions", "evaluations")
"""The fields that are saved just as a SearchRecord or a Node has them."""

ANSWER_FIELDS = ("shares", "field_ballots", "answered_by", "escalation")
"""More of a SearchRecord's, which are left out while they are empty."""

OPTIONAL_FIELDS = {
    *("conversation", "prefill", "logprobs", "tools", "top_p", "extra", "reward"),  # of a Request
    "schema_options",
    *("logprobs", "tool_calls", "broken_tool_calls", "provider_fields"),  # of a Completion
    *("readings", "seconds"),  # of a Call
    "evaluations",  # of a Budget
}
"""The fields that are left out while they have their default."""

EventKind: TypeAlias = Literal["expanded", "added", "merged", "scored", "dropped", "restored"]
SavedEvent: TypeAlias = tuple[EventKind, int, int | float | DropReason | None]

_Fact: TypeAlias = bool | int | float | str | None
_Count = Annotated[int, Field(ge=0, lt=2**53)]


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class SavedTable(_Part):
    """The values that the rest of a run refers to."""

    shared: list[tuple[_Count, str]]


class SavedThought(_Part):
    """A Thought, with its state as the task draws it."""

    text: str
    state: Drawing
    prior: float | None = None
    sources: tuple[int, ...] = ()
    kind: str = ""
    facts: dict[str, _Fact | list[_Fact]] | None = None


class SavedNode(_Part):
    """A Node. Its id is its place in the list, and it names other nodes by theirs."""

    parent: int | None
    thought: SavedThought
    final: bool
    verified: bool | None
    score: Annotated[float, Field(ge=0, le=1)] | None
    verdicts: tuple[str, ...]
    dropped: DropReason | None
    children: list[int]
    merged: list[tuple[int, SavedThought]]
    expansions: _Count
    evaluations: _Count
    metric: float | None = None


class SavedRun(_Part):
    """A SearchRecord. The file also has `usage` and `billed`, which are sums over the calls."""

    title: str
    answer: str | None
    stop_reason: StopReason
    verified: bool
    strategy: str
    model: str
    seed: int
    budget: dict[str, int | float | None]
    seconds: float
    notes: list[str]
    candidates: list[str]
    tally: dict[str, Annotated[float, Field(ge=0)]] = {}
    ballots: list[Ballot] = []
    output: Any = None
    shares: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    field_ballots: dict[str, list[Ballot]] = {}
    answered_by: str | None = None
    escalation: str | None = None
    path: list[SavedThought]
    best: int
    nodes: list[SavedNode]
    calls: list[Call]
    events: list[SavedEvent]
