"""Reading a saved run, which may be damaged or come from anyone."""

import json
import math
from collections import Counter
from dataclasses import fields
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tot import events
from tot.base.errors import InputError
from tot.core.budget import Budget
from tot.core.calls import Call
from tot.core.tree import Node, Thought, VotedPath
from tot.engine.record import SearchRecord
from tot.engine.task import Drawing
from tot.export.saved.schema import (
    ANSWER_FIELDS,
    FORMAT,
    FORMAT_VERSION,
    NODE_FIELDS,
    RUN_FIELDS,
    SavedEvent,
    SavedNode,
    SavedRun,
    SavedTable,
    SavedThought,
)
from tot.export.saved.sharing import unshare

MAX_BYTES = 1_000_000_000

_Nodes = dict[int, Node[Any]]


class _Damage(Exception):
    """The parts of a file do not fit together."""


def load(path: Path) -> SearchRecord:
    """Read a saved run, or raise `InputError`."""
    try:
        document = _parse(path, _read_bytes(path))
        _check_version(path, document)
        if document["version"] > 1:
            document = _written_out(path, document)
        return _rebuild(SavedRun.model_validate(document))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"there is not enough memory to open {path}") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{path} is damaged at {where!a:.100}: {first['msg']}") from None
    except KeyError as error:
        raise InputError(f"{path} is damaged: it refers to a missing node, {error}") from None
    except _Damage as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _read_bytes(path: Path) -> bytearray:
    data = bytearray()
    size = path.stat().st_size
    with path.open("rb") as file:
        # A pipe tells no size, so the count goes on as it is read.
        while size <= MAX_BYTES and (chunk := file.read(1 << 20)):
            data += chunk
            size = max(size, len(data))
    if size > MAX_BYTES:
        raise InputError(f"{path} is larger than a saved run may be, {MAX_BYTES:,} bytes")
    return data


def _parse(path: Path, data: bytearray) -> Any:
    try:
        return json.loads(data)  # this tells UTF-8, -16 and -32 apart, and skips a BOM
    except RecursionError:
        raise InputError(f"{path} is nested deeper than Python can read") from None
    except ValueError as error:
        if FORMAT.encode() in data[:200].replace(b"\0", b""):
            raise InputError(f"{path} is damaged or cut short: {error}") from None
        return None


def _check_version(path: Path, document: Any) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved run; `tot solve --save run.json` writes one")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise _Damage(f"its format version is {version!a:.40}")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this tot reads up to {FORMAT_VERSION}. "
            "Upgrade tot to open it."
        )


def _written_out(path: Path, document: dict[str, Any]) -> dict[str, Any]:
    """Return a run of version 2 as version 1 has it."""
    table = SavedTable.model_validate(document).shared
    steps = {name: document[name] for name in ("path", "nodes", "calls") if name in document}
    try:
        return {**document, **unshare(steps, table, MAX_BYTES)}
    except OverflowError:
        raise InputError(
            f"{path} holds more text than a saved run may, {MAX_BYTES:,} bytes when written out"
        ) from None
    except (ValueError, RecursionError) as error:
        raise _Damage(f"in its shared texts, {error}") from None


def _rebuild(run: SavedRun) -> SearchRecord:
    nodes = _grow_tree(run.nodes)
    _attach_calls(run.calls, nodes)
    timeline = [_event(event, nodes) for event in run.events]
    merges = Counter(event.node for event in timeline if isinstance(event, events.Merged))
    if any(len(node.merged) != merges[node] for node in nodes.values()):
        raise _Damage("its events and its nodes disagree on what was merged")
    _check_votes(run)
    best = nodes[run.best]
    path = [_thought(step, len(nodes)) for step in run.path]
    try:
        budget = Budget(**{field.name: run.budget.get(field.name) for field in fields(Budget)})  # type: ignore[arg-type]
    except InputError as error:
        raise _Damage(error) from None
    vote = VotedPath(path, run.tally, ballots=run.ballots)
    vars(vote).update({name: getattr(run, name) for name in ANSWER_FIELDS})
    return SearchRecord(
        title=run.title,
        answer=run.answer,
        notes=run.notes,
        candidates=run.candidates,
        vote=vote,
        output=run.output,
        budget=budget,
        path=best.path if path == best.path else path,
        best=best,
        nodes=list(nodes.values()),
        calls=run.calls,
        events=timeline,
        draw=_as_drawn,
        **{name: getattr(run, name) for name in RUN_FIELDS},
    )


def _check_votes(run: SavedRun) -> None:
    ballots = [ballot for own in (run.ballots, *run.field_ballots.values()) for ballot in own]
    if (
        any(not 0 <= ballot.weight < math.inf for ballot in ballots)
        or any(not 0 <= (ballot.node or 0) < len(run.nodes) for ballot in ballots)
        or (run.ballots and not run.tally)
        or not all(own and name in run.shares for name, own in run.field_ballots.items())
    ):
        raise _Damage("its ballots are not those of a vote")


def _as_drawn(state: Drawing) -> Drawing:
    return state


def _thought(saved: SavedThought, node_count: int) -> Thought[Drawing]:
    for source in saved.sources:
        if not 0 <= source < node_count:
            raise _Damage(f"a thought names a missing node as its source, {source!r:.40}")
    return Thought(
        saved.text,
        saved.state,
        prior=saved.prior,
        sources=saved.sources,
        kind=saved.kind,
        facts=saved.facts,
    )


def _grow_tree(saved_nodes: list[SavedNode]) -> _Nodes:
    nodes: _Nodes = {}
    count = len(saved_nodes)
    for number, saved in enumerate(saved_nodes):
        if number and saved.parent not in nodes:
            raise _Damage(f"node {number} has no earlier node as its parent")
        parent = None if saved.parent is None else nodes[saved.parent]
        nodes[number] = Node(
            number,
            _thought(saved.thought, count),
            parent,
            parent.depth + 1 if parent else 0,
            verdicts=saved.verdicts,
            metric=saved.metric,
            **{name: getattr(saved, name) for name in NODE_FIELDS},
        )
    reached: dict[Node[Any], set[int]] = {node: set() for node in nodes.values()}
    for node, saved in zip(nodes.values(), saved_nodes, strict=True):
        node.children = [nodes[child] for child in saved.children]
        node.merged = tuple((nodes[start], _thought(step, count)) for start, step in saved.merged)
        for source in filter(None, (node.parent, *(source for source, _ in node.merged))):
            if source.depth != node.depth - 1:
                raise _Damage(f"node {node.id} is merged from a node at the wrong depth")
            reached[source].add(node.id)
    for node, ids in reached.items():
        if sorted(child.id for child in node.children) != sorted(ids):
            raise _Damage(f"the children of node {node.id} are not the nodes that name it")
    return nodes


def _attach_calls(calls: list[Call], nodes: _Nodes) -> None:
    by_node: dict[int, list[Call]] = {}
    for number, call in enumerate(calls):
        counts = [
            getattr(usage, field.name) or 0
            for usage in (call.usage, call.billed)
            for field in fields(usage)
            if field.name != "service_tier"
        ]
        if not all(0 <= count < 2**53 for count in counts):
            raise _Damage(f"call {number} has an impossible count or cost")
        marked = (*call.unparsed, *(position for position, _ in call.readings))
        if not all(0 <= position < len(call.completions) for position in marked):
            raise _Damage(f"call {number} marks a reply that it lacks")
        for node_id in call.nodes:
            by_node.setdefault(node_id, []).append(call)
    for node_id, own in by_node.items():
        nodes[node_id].calls = tuple(own)


def _event(event: SavedEvent, nodes: _Nodes) -> events.TreeEvent:
    kind, number, detail = event
    node = nodes[number]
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
        case "dropped", _ if isinstance(detail, str):
            return events.Dropped(node, detail)
        case "restored", None:
            return events.Restored(node)
    raise _Damage(f"a {kind!r} event of node {number} has the detail {detail!r:.40}")
