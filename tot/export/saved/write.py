"""Writing a run as JSON. The run is paid for, so no oddity of a task may make this fail."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from typing import Any

from pydantic_core import to_json

from tot import events
from tot.core.calls import Call, Message, TokenLogprob
from tot.core.tree import Node, Thought
from tot.engine.record import SearchRecord
from tot.engine.task import Drawing
from tot.export.saved.sharing import share

FORMAT = "tot-run"
FORMAT_VERSION = 3
VOTE_FIELDS = ("shares", "field_ballots", "answered_by", "escalation")

_RUN_FIELDS = ("stop_reason", "verified", "strategy", "model", "seed", "seconds")
_NODE_FIELDS = ("final", "verified", "score", "dropped", "expansions", "evaluations")
# These are left out while they have their default.
_OPTIONAL_FIELDS = {
    *("conversation", "prefill", "logprobs", "tools", "top_p", "extra"),  # of a Request
    "schema_options",
    *("logprobs", "tool_calls", "broken_tool_calls", "provider_fields"),  # of a Completion
    *("readings", "seconds"),  # of a Call
    "evaluations",  # of a Budget
}
_MEDIA_PARTS = ("image_url", "image", "input_image", "input_audio", "file")
# JSON has no infinity. OpenAI gives this for a token that is all but impossible.
_LOWEST_LOGPROB = -9999.0


def dump(result: SearchRecord) -> str:
    """Return a run in the saved format. Pictures sent to a model are left out."""
    tally = {str(answer): float(votes) for answer, votes in result.tally.items()}
    if not all(0 <= votes < math.inf for votes in tally.values()):
        tally = {}  # with such weights, the file would be refused as damaged
    steps = {
        "candidates": list(map(str, result.candidates)),
        "path": [_thought(result, step) for step in result.path],
        "best": result.best.id,
        "nodes": [_node(result, node) for node in result.nodes],
        "calls": list(map(_without_pictures, result.calls)),
    }
    steps, table = share(steps, _plain)
    document = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "title": str(result.title),
        "answer": None if result.answer is None else str(result.answer),
        **{name: getattr(result, name) for name in _RUN_FIELDS},
        "usage": result.usage,
        "billed": result.billed,
        "budget": result.budget,
        "notes": list(map(str, result.notes)),
        **({"tally": tally} if tally else {}),
        **({"ballots": result.ballots} if tally and result.ballots else {}),
        **({} if result.output is None else {"output": plain_output(result)}),
        **{name: value for name in VOTE_FIELDS if (value := getattr(result, name))},
        **({"measurement": result.measurement} if result.measurement else {}),
        **steps,
        "events": list(map(_event, result.events)),
        **({"shared": table} if table else {}),
    }
    return json.dumps(document, default=_plain, separators=(",", ":")) + "\n"


def plain_output(result: SearchRecord) -> object:
    """Return a typed answer as JSON data, under its fields' aliases."""
    try:
        return json.loads(to_json(result.output, round_trip=True, inf_nan_mode="null"))
    except Exception:  # only its type knows how to write it, and has done so in the answer
        with suppress(ValueError):
            return json.loads(str(result.answer), parse_constant=lambda _: None)
        return result.answer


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


def sources_of(result: SearchRecord, thought: Thought[Any]) -> list[int]:
    """Return the ids of a combined thought's sources, without any that name no node."""
    ids = range(len(result.nodes))
    return [int(source) for source in thought.sources if source in ids]


def is_media(part: object) -> bool:
    """Tell whether a part of a message's content is a picture or another attachment."""
    return isinstance(part, Mapping) and part.get("type") in _MEDIA_PARTS


def _without_pictures(call: Call) -> Call:
    turns = tuple(map(_without_media, call.request.conversation))
    return replace(call, request=replace(call.request, images=(), conversation=turns))


def _without_media(turn: Message) -> Message:
    if not isinstance(parts := turn.get("content"), list):
        return turn
    return {**turn, "content": [part for part in parts if not is_media(part)]}


def _is_row(value: object) -> bool:
    return isinstance(value, list | tuple)


def _cell(value: object) -> str:
    return "" if value is None else str(value)


def _node(result: SearchRecord, node: Node[Any]) -> dict[str, object]:
    return {
        "parent": node.parent and node.parent.id,
        "thought": _thought(result, node.thought),
        **{name: getattr(node, name) for name in _NODE_FIELDS},
        **({"why": str(node.why)} if node.why else {}),
        **({"rival": node.rival.id} if node.rival else {}),
        **({} if node.metric is None else {"metric": _number(node.metric)}),
        "verdicts": list(map(str, node.verdicts)),
        "children": [child.id for child in node.children],
        "merged": [(parent.id, _thought(result, other)) for parent, other in node.merged],
    }


def _thought(result: SearchRecord, thought: Thought[Any]) -> dict[str, object]:
    sources = sources_of(result, thought)
    return {
        "text": str(thought.text),
        "state": draw(result, thought.state),
        "prior": _number(thought.prior),
        **({"sources": sources} if sources else {}),
        **({"kind": str(thought.kind)} if thought.kind else {}),
        **({"facts": _facts(thought.facts)} if thought.facts else {}),
    }


def _facts(facts: Mapping[str, Any]) -> dict[str, object]:
    def plain(fact: Any) -> object:
        if isinstance(fact, float):
            return _number(fact)
        return fact if isinstance(fact, int | None) else str(fact)

    return {str(k): list(map(plain, v)) if _is_row(v) else plain(v) for k, v in facts.items()}


def _number(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _event(event: events.TreeEvent) -> tuple[str, int, object]:
    detail: object = None
    match event:
        case events.Merged(_, parent):
            detail = parent.id
        case events.Scored(_, detail) | events.Dropped(_, detail):
            pass
    return type(event).__name__.lower(), event.node.id, detail


def _plain(value: object) -> object:
    if isinstance(value, TokenLogprob):
        top = {token: _finite(logprob) for token, logprob in value.top.items()}
        return {"token": value.token, "logprob": _finite(value.logprob), "top": top}
    if is_dataclass(value):
        return {
            field.name: getattr(value, field.name)
            for field in fields(value)
            if field.name not in _OPTIONAL_FIELDS or getattr(value, field.name) != field.default
        }
    return dict(value) if isinstance(value, Mapping) else str(value)


def _finite(logprob: float) -> float:
    return float(logprob) if math.isfinite(logprob) else _LOWEST_LOGPROB
