"""Reading a saved run, which may be damaged or come from anyone. Unknown fields are ignored."""

import json
import math
from collections import Counter, defaultdict
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tot import events
from tot.base.errors import InputError
from tot.core.budget import Budget
from tot.core.calls import Call, Request
from tot.core.measurement import Measurement
from tot.core.tree import Ballot, DropReason, Node, Thought, VotedPath
from tot.engine.record import SearchRecord, StopReason
from tot.engine.task import Drawing
from tot.export.saved.sharing import Piece, unshare
from tot.export.saved.write import FORMAT, FORMAT_VERSION, VOTE_FIELDS
from tot.models.requests import RewardRequest

MAX_BYTES = 1_000_000_000

_SHARING = ("candidates", "path", "nodes", "calls")  # the fields that may refer to shared texts
# Before version 3, these reasons stood for "closed" with a `why`.
_CLOSED_BECAUSE = {
    "superseded": "Another branch took an action, of which it knows nothing.",
    "settled": "Enough samples had answered, on a branch that ranks at least as high.",
}

_Dropped: TypeAlias = DropReason | Literal["superseded", "settled"]
_Fact: TypeAlias = bool | int | float | str | None
_Count = Annotated[int, Field(ge=0, lt=2**53)]
_Share = Annotated[float, Field(ge=0, le=1)]


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _SharedTexts(_Part):
    shared: list[list[str | tuple[_Count, _Count, _Count]]] = []


class _SharedTextsV2(_Part):
    shared: list[tuple[_Count, str]]  # so much of the row above, and the rest


class _SavedThought(_Part):
    text: str
    state: Drawing
    prior: float | None = None
    sources: tuple[int, ...] = ()
    kind: str = ""
    facts: dict[str, _Fact | list[_Fact]] | None = None


class _SavedNode(_Part):
    """A Node. Its id is its place in the list, and it names other nodes by theirs."""

    parent: int | None
    thought: _SavedThought
    final: bool
    verified: bool | None
    score: _Share | None
    verdicts: tuple[str, ...]
    dropped: _Dropped | None
    why: str = ""
    rival: int | None = None
    children: list[int]
    merged: list[tuple[int, _SavedThought]]
    expansions: _Count
    evaluations: _Count
    metric: float | None = None


@dataclass(slots=True, kw_only=True, eq=False)
class _SavedCall(Call):
    request: RewardRequest | Request


class _SavedRun(_Part):
    """A SearchRecord. The file also has `usage` and `billed`, which are sums over the calls."""

    title: str
    answer: str | None
    stop_reason: StopReason
    verified: bool
    strategy: str
    model: str
    seed: int
    budget: Budget
    seconds: float
    notes: list[str]
    candidates: list[str]
    tally: dict[str, Annotated[float, Field(ge=0)]] = {}
    ballots: list[Ballot] = []
    output: Any = None
    shares: dict[str, _Share] = {}
    field_ballots: dict[str, list[Ballot]] = {}
    answered_by: str | None = None
    escalation: str | None = None
    measurement: Measurement | None = None
    path: list[_SavedThought]
    best: int
    nodes: list[_SavedNode]
    calls: list[_SavedCall]
    events: list[tuple[str, int, int | float | _Dropped | None]]


def load(path: Path) -> SearchRecord:
    """Read a saved run, or raise `InputError`."""
    try:
        return _rebuild(_SavedRun.model_validate(_written_out(_parse(path))))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"there is not enough memory to open {path}") from None
    except OverflowError:
        raise InputError(f"{path} is larger than a saved run may be, {MAX_BYTES:,} bytes") from None
    except RecursionError:
        raise InputError(f"{path} is nested deeper than Python can read") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{path} is damaged at {where!a:.100}: {first['msg']}") from None
    except KeyError as error:
        raise InputError(f"{path} is damaged: it refers to a missing node, {error}") from None
    except ValueError as error:
        raise InputError(f"{path} is damaged or cut short: {error}") from None


def _parse(path: Path) -> Any:
    size = path.stat().st_size or MAX_BYTES  # a pipe tells no size
    with path.open("rb") as file:
        if size > MAX_BYTES or len(data := file.read(size + 1)) > MAX_BYTES:
            raise OverflowError
    try:
        document = json.loads(data)  # this tells UTF-8, -16 and -32 apart, and skips a BOM
    except ValueError:
        if FORMAT.encode() in data[:200].replace(b"\0", b""):
            raise
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved run; `tot solve --save run.json` writes one")
    if type(version := document.get("version")) is not int or version < 1:
        raise ValueError(f"its format version is {version!a:.40}")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this tot reads up to {FORMAT_VERSION}. "
            "Upgrade tot to open it."
        )
    return document


def _written_out(document: dict[str, Any]) -> dict[str, Any]:
    """Put the shared texts back in their places."""
    if document["version"] == 2:
        rows = enumerate(_SharedTextsV2.model_validate(document).shared)
        table: list[list[Piece]] = [[(max(n - 1, 0), 0, count), rest] for n, (count, rest) in rows]
    elif not (table := _SharedTexts.model_validate(document).shared):
        return document
    steps = {name: document[name] for name in _SHARING if name in document}
    return {**document, **unshare(steps, table, MAX_BYTES)}


def _rebuild(run: _SavedRun) -> SearchRecord:
    nodes = _grow_tree(run.nodes)
    _attach_calls([*run.calls], nodes)
    timeline = [_event(kind, nodes[number], detail, nodes) for kind, number, detail in run.events]
    merges = Counter(event.node for event in timeline if isinstance(event, events.Merged))
    if any(len(node.merged) != merges[node] for node in nodes.values()):
        raise ValueError("its events and its nodes disagree on what was merged")
    _check_votes(run)
    best, path = nodes[run.best], [_thought(step, len(nodes)) for step in run.path]
    vote = VotedPath(path, run.tally, ballots=run.ballots)
    vars(vote).update({name: getattr(run, name) for name in VOTE_FIELDS})
    record: dict[str, Any] = dict(run, best=best, nodes=list(nodes.values()), events=timeline)
    record.update(path=best.path if path == best.path else path, vote=vote, draw=_as_drawn)
    return SearchRecord(**{field.name: record[field.name] for field in fields(SearchRecord)})


def _check_votes(run: _SavedRun) -> None:
    ballots = [ballot for own in (run.ballots, *run.field_ballots.values()) for ballot in own]
    if (
        any(not 0 <= ballot.weight < math.inf for ballot in ballots)
        or any(not 0 <= (ballot.node or 0) < len(run.nodes) for ballot in ballots)
        or (run.ballots and not run.tally)
        or not all(run.field_ballots.values())
    ):
        raise ValueError("its ballots are not those of a vote")


def _as_drawn(state: Drawing) -> Drawing:
    return state


def _thought(saved: _SavedThought, node_count: int) -> Thought[Drawing]:
    for source in saved.sources:
        if not 0 <= source < node_count:
            raise ValueError(f"a thought names a missing node as its source, {source!r:.40}")
    return Thought(**dict(saved))


def _grow_tree(saved_nodes: list[_SavedNode]) -> dict[int, Node[Any]]:
    nodes: dict[int, Node[Any]] = {}
    count = len(saved_nodes)
    for number, saved in enumerate(saved_nodes):
        if number and saved.parent not in nodes:
            raise ValueError(f"node {number} has no earlier node as its parent")
        node = Node[Any](number, **dict[str, Any](saved, thought=_thought(saved.thought, count)))
        node.parent = None if saved.parent is None else nodes[saved.parent]
        node.depth = node.parent.depth + 1 if node.parent else 0
        if why := _CLOSED_BECAUSE.get(saved.dropped or ""):
            node.dropped, node.why = "closed", why
        nodes[number] = node
    reached: dict[Node[Any], set[int]] = {node: set() for node in nodes.values()}
    for node, saved in zip(nodes.values(), saved_nodes, strict=True):
        node.children = [nodes[child] for child in saved.children]
        node.rival = None if saved.rival is None else nodes[saved.rival]
        node.merged = tuple((nodes[start], _thought(step, count)) for start, step in saved.merged)
        for source in filter(None, (node.parent, *(source for source, _ in node.merged))):
            if source.depth != node.depth - 1:
                raise ValueError(f"node {node.id} is merged from a node at the wrong depth")
            reached[source].add(node.id)
    for node, ids in reached.items():
        if sorted(child.id for child in node.children) != sorted(ids):
            raise ValueError(f"the children of node {node.id} are not the nodes that name it")
    return nodes


def _attach_calls(calls: list[Call], nodes: dict[int, Node[Any]]) -> None:
    by_node = defaultdict(list)
    for number, call in enumerate(calls):
        counts = (*astuple(call.usage), *astuple(call.billed))
        if not all(0 <= count < 2**53 for count in counts if isinstance(count, int | float)):
            raise ValueError(f"call {number} has an impossible count or cost")
        marked = (*call.unparsed, *(position for position, _ in call.readings))
        if not all(0 <= position < len(call.completions) for position in marked):
            raise ValueError(f"call {number} marks a reply that it lacks")
        for node_id in call.nodes:
            by_node[node_id].append(call)
    for node_id, own in by_node.items():
        nodes[node_id].calls = tuple(own)


def _event(
    kind: str, node: Node[Any], detail: Any, nodes: dict[int, Node[Any]]
) -> events.TreeEvent:
    match kind, detail:
        case "expanded", None:
            return events.Expanded(node)
        case "added", None:
            return events.Added(node)
        case "merged", int(parent):
            return events.Merged(node, nodes[parent])
        case "scored", None:
            return events.Scored(node, None)
        case "scored", (int() | float()) as score if 0 <= score <= 1:
            return events.Scored(node, float(score))
        case "dropped", reason if isinstance(reason, str):
            return events.Dropped(node, "closed" if detail in _CLOSED_BECAUSE else detail)
        case "restored", None:
            return events.Restored(node)
    raise ValueError(f"a {kind!a:.40} event of node {node.id} has the detail {detail!r:.40}")
