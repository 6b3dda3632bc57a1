"""What the viewer's script is given; `assets/run.js` reads it.

Only what draws the tree is plain JSON. States, prompts and replies, which are most of a run, lie on
*shelves*: gzipped chunks that the page unpacks when they are asked for. So a large run opens about
as fast as a small one. This is not a stored format: it always travels with its script.
"""

import base64
import gzip
import json
import math
from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Any

from tot import events
from tot.base.text import printable
from tot.core.calls import Call
from tot.core.tree import Node, Thought
from tot.core.usage import Usage, format_dollars
from tot.engine.record import SearchRecord
from tot.export.labels import DROPPED, one_line
from tot.export.saved import draw

_CHUNK = 200
_LABEL_LENGTH = 90


def page_data(result: SearchRecord) -> dict[str, object]:
    """Describe a run as *items*: its nodes by id, then one for each thought that was merged."""
    nodes = result.nodes
    merges = [(node, source, thought) for node in nodes for source, thought in node.merged]
    thoughts = [*(node.thought for node in nodes), *(thought for *_, thought in merges)]
    calls_of: dict[int, list[int]] = {}
    troubled: dict[str, dict[int, None]] = {}
    for number, call in enumerate(result.calls):
        # A call that the end of the search overtook has no node, and is listed at the root.
        for node_id in call.nodes or (0,):
            calls_of.setdefault(node_id, []).append(number)
        for trouble in _troubles(call):
            troubled.setdefault(trouble, {})[call.nodes[0] if call.nodes else 0] = None
    details = [
        *(_node_detail(result, node, calls_of.get(node.id, [])) for node in nodes),
        *(_thought_detail(result, thought) for *_, thought in merges),
    ]
    return {
        "summary": _printable(_summary(result)),
        "reasons": DROPPED,
        "best": result.best.id,
        "labels": [one_line(thought.text, _LABEL_LENGTH) for thought in thoughts],
        "parents": [
            *(node.parent.id if node.parent else -1 for node in nodes),
            *(source.id for _, source, _ in merges),
        ],
        "twins": [node.id for node, *_ in merges],
        "final": [node.id for node in nodes if node.final],
        "verified": [node.id for node in nodes if node.verified],
        "troubled": {trouble: list(ids) for trouble, ids in troubled.items()},
        **_timeline(result),
        "chunk": _CHUNK,
        "details": _shelf(details),
        "calls": _shelf(map(_call_detail, result.calls)),
    }


def _summary(result: SearchRecord) -> dict[str, object]:
    totals = [*result.usage_by_purpose.items(), ("total", result.usage), ("billed", result.billed)]
    budget = result.budget
    limits = {"calls": budget.calls, "tokens": budget.tokens, "nodes": budget.nodes}
    spelled = [f"{limit:,} {name}" for name, limit in limits.items() if limit is not None]
    spelled += [] if budget.dollars is None else [f"${budget.dollars:,}"]
    spelled += [] if budget.seconds is None else [f"{budget.seconds:,} s"]
    # A task may put its answer together from thoughts anywhere in the tree.
    steps, branch = (sorted(str(t.text) for t in path) for path in (result.path, result.best.path))
    return {
        "title": str(result.title),
        "answer": None if result.answer is None else str(result.answer),
        "pathIsAnswer": result.answer is not None and steps == branch,
        "stopReason": result.stop_reason,
        "verified": result.verified,
        "state": _drawing(result, result.state),
        "notes": list(map(str, result.notes)),
        "totals": {name: _usage(usage) for name, usage in totals},
        "troubles": {
            "unparsed": result.unparsed,
            "failed": result.failed,
            "truncated": result.truncated,
            "empty": result.empty,
        },
        "settings": {
            "Model": result.model,
            "Strategy": result.strategy,
            "Budget": ", ".join(spelled) or "no limit",
            "Seed": str(result.seed),
            "Time": f"{result.seconds:,.1f} s",
        },
    }


def _timeline(result: SearchRecord) -> dict[str, object]:
    """Write the events as three columns: a letter for the kind, the item, and a score or reason."""
    first_merge = {}
    next_item = len(result.nodes)
    for node in result.nodes:
        if node.merged:
            first_merge[node] = count(next_item)
            next_item += len(node.merged)
    reasons = list(DROPPED)
    kinds, items, values = [], [], []
    for event in result.events:
        item, value = event.node.id, 0.0
        match event:
            case events.Merged(node):
                item = next(first_merge[node])
            case events.Scored(_, score):
                value = -1 if score is None else round(score, 4)
            case events.Dropped(_, reason):
                value = reasons.index(reason)
        kinds.append(type(event).__name__[0])
        items.append(item)
        values.append(value or 0)
    return {"eventKinds": "".join(kinds), "eventItems": items, "eventValues": values}


def _troubles(call: Call) -> Iterator[str]:
    if call.unparsed:
        yield "unparsed"
    if call.error is not None:
        yield "failed"
    if any(completion.truncated for completion in call.completions):
        yield "truncated"
    if any(not completion.text.strip() for completion in call.completions):
        yield "empty"


def _drawing(result: SearchRecord, state: object) -> dict[str, object]:
    drawing = draw(result, state)
    if isinstance(drawing, dict):
        # As pairs, because a script's objects put keys that look like numbers first.
        return {"sections": [list(section) for section in drawing.items()]}
    return {"grid" if isinstance(drawing, list) else "text": drawing}


def _thought_detail(result: SearchRecord, thought: Thought[Any]) -> dict[str, object]:
    prior = thought.prior
    return {
        "text": str(thought.text),
        "state": _drawing(result, thought.state),
        "prior": f"{float(prior):.3g}" if prior is not None and math.isfinite(prior) else None,
    }


def _node_detail(result: SearchRecord, node: Node[Any], calls: list[int]) -> dict[str, object]:
    return {
        **_thought_detail(result, node.thought),
        "verdicts": list(map(str, node.verdicts)),
        "tokens": round(node.tokens),
        "cost": _dollars(node.cost),
        "calls": calls,
    }


def _call_detail(call: Call) -> dict[str, object]:
    return {
        "purpose": call.purpose,
        "model": call.model,
        "system": call.request.system,
        "prompt": call.request.prompt,
        "pictures": len(call.request.images),
        "nodes": len(call.nodes),
        "cached": call.cached,
        "error": call.error,
        "usage": _usage(call.usage),
        "replies": [
            {
                "text": completion.text,
                "reasoning": completion.reasoning,
                "truncated": completion.truncated,
                "unparsed": position in call.unparsed,
            }
            for position, completion in enumerate(call.completions)
        ],
    }


def _usage(usage: Usage) -> dict[str, object]:
    return {
        "calls": usage.calls,
        "sent": usage.prompt_tokens,
        "received": usage.completion_tokens,
        "cost": _dollars(usage.cost),
        "exactCost": None if usage.cost is None else f"${usage.cost:,.4f}",
        "estimated": usage.estimated,
    }


def _dollars(cost: float | None) -> str | None:
    return None if cost is None else format_dollars(cost)


def _shelf(entries: Iterable[object]) -> list[str]:
    chunks = []
    remaining = iter(entries)
    while chunk := list(islice(remaining, _CHUNK)):
        packed = gzip.compress(json.dumps(_printable(chunk)).encode(), 6, mtime=0)
        chunks.append(base64.b64encode(packed).decode())
    return chunks


def _printable(value: object) -> object:
    """Spell out the control characters in all of a JSON value's text, so that they can be seen."""
    if isinstance(value, dict):
        return {key: _printable(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_printable, value))
    return printable(value) if isinstance(value, str) else value
