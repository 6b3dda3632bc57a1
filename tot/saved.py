"""The saved form of a whole run: plain JSON with a version, and nothing of the task's code."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from tot import events
from tot.budget import Budget
from tot.errors import InputError
from tot.models.calls import Call
from tot.result import Result, StopReason
from tot.task import Drawing
from tot.tree import DropReason, Node, Thought
from tot.usage import Usage

FORMAT = "tot-run"
FORMAT_VERSION = 1

_Kind = Literal["expanded", "added", "merged", "scored", "dropped", "restored"]
_SavedEvent = tuple[_Kind, int, int | float | DropReason | None]


class _SavedThought(BaseModel):
    text: str
    state: Drawing
    prior: float | None = None


class _SavedNode(BaseModel):
    parent: int | None
    thought: _SavedThought
    final: bool
    verified: bool | None
    score: float | None
    verdicts: tuple[str, ...]
    dropped: DropReason | None
    children: list[int]
    merged: list[tuple[int, _SavedThought]]
    expansions: int
    evaluations: int


class _SavedRun(BaseModel):
    format: str
    version: int
    title: str
    answer: str | None
    stop_reason: StopReason
    verified: bool
    usage: Usage
    billed: Usage
    strategy: str
    model: str
    seed: int
    budget: Budget
    seconds: float
    notes: list[str]
    candidates: list[str]
    path: list[_SavedThought]
    best: int
    nodes: list[_SavedNode]
    calls: list[Call]
    events: list[_SavedEvent]


_COPIED = (
    *("title", "answer", "stop_reason", "verified", "strategy", "model", "seed", "budget"),
    *("seconds", "notes", "candidates"),
)
_NODE_COPIED = ("final", "verified", "score", "verdicts", "dropped", "expansions", "evaluations")


def dump(result: Result) -> str:
    """Write a run as JSON. Pictures sent to a model are left out."""

    def thought(source: Thought[Any]) -> _SavedThought:
        return _SavedThought(text=source.text, state=result.draw(source.state), prior=source.prior)

    run = _SavedRun(
        format=FORMAT,
        version=FORMAT_VERSION,
        usage=result.usage,
        billed=result.billed,
        path=[thought(step) for step in result.path],
        best=result.best.id,
        nodes=[
            _SavedNode(
                parent=node.parent.id if node.parent else None,
                thought=thought(node.thought),
                children=[child.id for child in node.children],
                merged=[(parent.id, thought(other)) for parent, other in node.merged],
                **{name: getattr(node, name) for name in _NODE_COPIED},
            )
            for node in result.nodes
        ],
        calls=[replace(call, request=replace(call.request, images=())) for call in result.calls],
        events=[_dump_event(event) for event in result.events],
        **{name: getattr(result, name) for name in _COPIED},
    )
    return json.dumps(run.model_dump())


def load(path: Path) -> Result:
    """Read a saved run, or raise `InputError`."""
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged or is not a saved run: {error}") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved run; `tot solve --save` writes one")
    if isinstance(version := data.get("version"), int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this tot reads up to {FORMAT_VERSION}. "
            "Upgrade tot to open it."
        )
    try:
        return _rebuild(_SavedRun.model_validate(data))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{path} is damaged at {where}: {first['msg']}") from None
    except (LookupError, TypeError):
        raise InputError(f"{path} is damaged: it refers to a node that it lacks") from None


def _rebuild(run: _SavedRun) -> Result:
    def thought(source: _SavedThought) -> Thought[Drawing]:
        return Thought(source.text, source.state, prior=source.prior)

    nodes: dict[int, Node[Any]] = {}
    for number, saved in enumerate(run.nodes):
        parent = None if saved.parent is None else nodes[saved.parent]
        copied = {name: getattr(saved, name) for name in _NODE_COPIED}
        depth = parent.depth + 1 if parent else 0
        nodes[number] = Node(number, thought(saved.thought), parent, depth, **copied)
    for node, saved in zip(nodes.values(), run.nodes, strict=True):
        node.children = [nodes[child] for child in saved.children]
        node.merged = tuple((nodes[parent], thought(other)) for parent, other in saved.merged)
    for call in run.calls:
        for number in call.nodes:
            nodes[number].calls += (call,)
    return Result(
        path=[thought(step) for step in run.path],
        best=nodes[run.best],
        nodes=list(nodes.values()),
        calls=run.calls,
        events=[_load_event(event, nodes) for event in run.events],
        draw=lambda drawing: drawing,
        **{name: getattr(run, name) for name in _COPIED},
    )


def _dump_event(event: events.TreeEvent) -> _SavedEvent:
    match event:
        case events.Expanded(node):
            return "expanded", node.id, None
        case events.Added(node):
            return "added", node.id, None
        case events.Merged(node, parent):
            return "merged", node.id, parent.id
        case events.Scored(node, score):
            return "scored", node.id, score
        case events.Dropped(node, reason):
            return "dropped", node.id, reason
        case events.Restored(node):
            return "restored", node.id, None


def _load_event(event: _SavedEvent, nodes: dict[int, Node[Any]]) -> events.TreeEvent:
    kind, number, detail = event
    node = nodes[number]
    match kind, detail:
        case "expanded", None:
            return events.Expanded(node)
        case "added", None:
            return events.Added(node)
        case "merged", int(parent):
            return events.Merged(node, nodes[parent])
        case "scored", int() | float() | None as score:
            return events.Scored(node, score)
        case "dropped", str():
            return events.Dropped(node, detail)
        case "restored", None:
            return events.Restored(node)
    raise TypeError(kind)
