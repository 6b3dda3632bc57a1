"""What the viewer's script is given; `assets/run.js` reads it.

Only what draws the tree is plain JSON. States, prompts and replies, which are most of a run, are in
gzipped chunks that the page unpacks when they are asked for. So a large run opens about as fast as
a small one. What their long texts have in common is in one table, as in a saved run. This is not a
stored format: it always travels with its script.
"""

import base64
import gzip
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from tot import events
from tot.base.text import printable
from tot.core.tree import Thought
from tot.core.usage import format_dollars
from tot.engine.record import SearchRecord
from tot.export import explain
from tot.export.labels import DROPPED, format_votes, one_line
from tot.export.page_calls import call_details, troubles_of, usage_detail
from tot.export.saved import draw, share, sources_of

_CHUNK = 200
_LABEL_LENGTH = 90


def page_data(result: SearchRecord) -> dict[str, object]:
    """Describe a run as *items*: its nodes by id, then one for each thought that was merged."""
    nodes = result.nodes
    merges = [(node, source, thought) for node in nodes for source, thought in node.merged]
    thoughts = [*(node.thought for node in nodes), *(thought for *_, thought in merges)]
    troubled: dict[str, dict[int, None]] = {}
    for call in result.calls:
        for trouble in troubles_of(call):
            troubled.setdefault(trouble, {})[call.nodes[0] if call.nodes else 0] = None
    details = [*_node_details(result), *(_thought_detail(result, t) for *_, t in merges)]
    (details, calls), table = share(_printable([details, list(call_details(result))]))
    return {
        "summary": _printable(_summary(result, thoughts)),
        "reasons": DROPPED,
        "best": result.best.id,
        "labels": [one_line(thought.text, _LABEL_LENGTH) for thought in thoughts],
        "parents": [
            *(node.parent.id if node.parent else -1 for node in nodes),
            *(source.id for _, source, _ in merges),
        ],
        "twins": [node.id for node, *_ in merges],
        "sources": {item: sources_of(result, t) for item, t in enumerate(thoughts) if t.sources},
        "final": [node.id for node in nodes if node.final],
        "verified": [node.id for node in nodes if node.verified],
        "troubled": {trouble: list(ids) for trouble, ids in troubled.items()},
        **_timeline(result),
        "chunk": _CHUNK,
        "details": _chunks(details),
        "calls": _chunks(calls),
        "shared": _pack(table) if table else None,
    }


def _summary(result: SearchRecord, thoughts: Sequence[Thought[Any]]) -> dict[str, object]:
    totals = [*result.usage_by_purpose.items(), ("total", result.usage), ("billed", result.billed)]
    budget = result.budget
    limits = {"calls": budget.calls, "tokens": budget.tokens, "nodes": budget.nodes}
    spelled = [f"{limit:,} {name}" for name, limit in limits.items() if limit is not None]
    spelled += [] if budget.dollars is None else [f"${budget.dollars:,}"]
    spelled += [] if budget.seconds is None else [f"{budget.seconds:,} s"]
    error = explain.find_error(result)
    is_composed = result.answer is not None and not explain.path_is_answer(result)
    return {
        "title": str(result.title),
        "answer": None if result.answer is None else str(result.answer),
        "why": explain.explain_answer(result)._asdict(),
        "pieces": _pieces(result, thoughts) if is_composed else None,
        "tally": _tally(result),
        "error": error,
        "stopReason": result.stop_reason,
        "state": _drawing(result, result.state),
        "notes": [note for note in map(str, result.notes) if note != error],
        "totals": {name: usage_detail(usage) for name, usage in totals},
        "troubles": {
            "unparsed": result.unparsed,
            "failed": result.failed,
            "truncated": result.truncated,
            "empty": result.empty,
        },
        "settings": {
            "Model": result.model,
            "Strategy": explain.describe_strategy(result),
            "Budget": ", ".join(spelled) or "no limit",
            "Seed": str(result.seed),
            "Time": f"{result.seconds:,.1f} s",
        },
    }


def _pieces(result: SearchRecord, thoughts: Sequence[Thought[Any]]) -> list[dict[str, object]]:
    """List the thoughts that an answer was put together from, each with an item that has it."""
    items = {str(thought.text): item for item, thought in reversed(list(enumerate(thoughts)))}
    items |= {str(node.thought.text): node.id for node in result.best.lineage}
    return [
        {
            "label": one_line(step.text, _LABEL_LENGTH),
            "item": items.get(str(step.text)),
            "prior": _prior(step),
        }
        for step in result.path
    ]


def _tally(result: SearchRecord) -> list[dict[str, object]]:
    total = result.total_votes or 1
    return [
        {"answer": str(answer), "votes": format_votes(votes), "share": f"{votes / total:.0%}"}
        for answer, votes in result.tally.items()
    ]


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


def _drawing(result: SearchRecord, state: object) -> dict[str, object]:
    drawing = draw(result, state)
    if isinstance(drawing, dict):
        # As pairs, because a script's objects put keys that look like numbers first.
        return {"sections": [list(section) for section in drawing.items()]}
    return {"grid" if isinstance(drawing, list) else "text": drawing}


def _prior(thought: Thought[Any]) -> str | None:
    prior = thought.prior
    return f"{float(prior):.3g}" if prior is not None and math.isfinite(prior) else None


def _thought_detail(result: SearchRecord, thought: Thought[Any]) -> dict[str, object]:
    state = _drawing(result, thought.state)
    return {"text": str(thought.text), "state": state, "prior": _prior(thought)}


def _node_details(result: SearchRecord) -> Iterator[dict[str, object]]:
    calls_of: dict[int, list[int]] = {}
    # A verdict that was read from just one call links to it, wherever that verdict is used.
    origins: dict[str, dict[str, int] | None] = {}
    for number, call in enumerate(result.calls):
        # A call that was still running when the search ended has no node, and goes to the root.
        node_ids = call.nodes or (0,)
        for node_id in node_ids:
            calls_of.setdefault(node_id, []).append(number)
        for meaning in {str(meaning) for _, meaning in call.readings}:
            origins[meaning] = None if meaning in origins else {"call": number, "item": node_ids[0]}
    for node, reason in zip(result.nodes, explain.explain_nodes(result), strict=True):
        yield {
            **_thought_detail(result, node.thought),
            "why": reason._asdict(),
            "verdicts": [
                {"text": verdict, "count": times, "origin": origins.get(verdict)}
                for verdict, times in Counter(map(str, node.verdicts)).items()
            ],
            "tokens": round(node.tokens),
            "cost": None if node.cost is None else format_dollars(node.cost),
            "calls": calls_of.get(node.id, []),
        }


def _chunks(entries: Sequence[object]) -> list[str]:
    return [_pack(entries[start : start + _CHUNK]) for start in range(0, len(entries), _CHUNK)]


def _pack(value: object) -> str:
    return base64.b64encode(gzip.compress(json.dumps(value).encode(), 6, mtime=0)).decode()


def _printable(value: object) -> object:
    """Spell out the control characters in all of a JSON value's text, so that they can be seen."""
    if isinstance(value, dict):
        return {key: _printable(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_printable, value))
    return printable(value) if isinstance(value, str) else value
