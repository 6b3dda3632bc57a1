"""Writing a run as JSON. The run is paid for, so no oddity of a task may make this fail."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

from tot import events
from tot.core.tree import Node, Thought
from tot.engine.record import SearchRecord
from tot.engine.task import Drawing
from tot.export.saved.schema import FORMAT, FORMAT_VERSION, NODE_FIELDS, RUN_FIELDS, SavedEvent


def dump(result: SearchRecord) -> str:
    """Return a run in the saved format. Pictures sent to a model are left out."""
    document = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "title": str(result.title),
        "answer": None if result.answer is None else str(result.answer),
        **{name: getattr(result, name) for name in RUN_FIELDS},
        "usage": result.usage,
        "billed": result.billed,
        "budget": result.budget,
        "notes": list(map(str, result.notes)),
        "candidates": list(map(str, result.candidates)),
        "tally": {str(answer): votes for answer, votes in result.tally.items()},
        "path": [_thought(result, step) for step in result.path],
        "best": result.best.id,
        "nodes": [_node(result, node) for node in result.nodes],
        "calls": [replace(call, request=replace(call.request, images=())) for call in result.calls],
        "events": list(map(_event, result.events)),
    }
    return json.dumps(document, default=_plain, separators=(",", ":")) + "\n"


def draw(result: SearchRecord, state: object) -> Drawing:
    """Draw a state with the task's function, and make a true Drawing of whatever that does."""
    try:
        drawing: object = result.draw(state)
        if isinstance(drawing, Mapping):
            return {str(title): _cell(body) for title, body in drawing.items()}
        if not _is_row(drawing):
            return _cell(drawing)
        assert isinstance(drawing, Sequence)
        if drawing and all(map(_is_row, drawing)):
            return [list(map(_cell, row)) for row in drawing]
        return "\n".join(map(_cell, drawing))
    except Exception as error:
        return f"(the task could not draw this state: {type(error).__name__}: {error})"


def _is_row(value: object) -> bool:
    return isinstance(value, list | tuple)


def _cell(value: object) -> str:
    return "" if value is None else str(value)


def _node(result: SearchRecord, node: Node[Any]) -> dict[str, object]:
    return {
        "parent": node.parent and node.parent.id,
        "thought": _thought(result, node.thought),
        **{name: getattr(node, name) for name in NODE_FIELDS},
        "verdicts": list(map(str, node.verdicts)),
        "children": [child.id for child in node.children],
        "merged": [(parent.id, _thought(result, other)) for parent, other in node.merged],
    }


def _thought(result: SearchRecord, thought: Thought[Any]) -> dict[str, object]:
    prior = thought.prior
    return {
        "text": str(thought.text),
        "state": draw(result, thought.state),
        "prior": float(prior) if prior is not None and math.isfinite(prior) else None,
        **({"sources": thought.sources} if thought.sources else {}),
    }


def _event(event: events.TreeEvent) -> SavedEvent:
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


def _plain(value: object) -> object:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return dict(value) if isinstance(value, Mapping) else str(value)
