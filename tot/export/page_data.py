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
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tot import events
from tot.base.text import printable
from tot.core.tree import Node, Thought
from tot.core.usage import format_dollars
from tot.engine.record import SearchRecord
from tot.export.calls import Origin, call_details, find_origins, troubles_of, usage_detail
from tot.export.cards import AgentStep, find_cards, find_changes, step_of
from tot.export.labels import DROPPED, describe_gain, one_line
from tot.export.reasons import explain_answer, explain_nodes, path_is_answer
from tot.export.saved import draw, share, sources_of
from tot.export.values import Metrics, curve_detail
from tot.export.votes import is_joined, vote_detail

_ERROR_NOTE = "The search ended on an error: "
_CHUNK = 200
_LABEL_LENGTH = 90


def page_data(result: SearchRecord) -> dict[str, object]:
    """Describe a run as *items*: its nodes by id, then one for each thought that was merged."""
    nodes = result.nodes
    merges = [(node, source, thought) for node in nodes for source, thought in node.merged]
    thoughts = [*(node.thought for node in nodes), *(thought for *_, thought in merges)]
    cards, origins, values = find_cards(result), find_origins(result), Metrics(result)
    labels = [thought.text for thought in thoughts]
    for node, card in cards.items():
        labels[node.id] = card.label
    for item, (twin, _, thought) in enumerate(merges, len(nodes)):
        if thought.text == twin.thought.text:
            labels[item] = labels[twin.id]
    details = [*_node_details(result, origins), *(_thought_detail(result, t) for *_, t in merges)]
    (details, calls), table = share(_printable([details, list(call_details(result))]))
    steps = {node.id: step for node in nodes if (step := step_of(node.thought))}
    return {
        "summary": _printable(_summary(result, thoughts)),
        "reasons": DROPPED,
        "best": result.best.id,
        "labels": [one_line(label, _LABEL_LENGTH) for label in labels],
        "captions": {
            node.id: [one_line(card.caption, _LABEL_LENGTH), card.tone]
            for node, card in cards.items()
        },
        "values": {node.id: value for node in nodes if (value := values.label(node))},
        "actions": [item for item, step in steps.items() if step.kind == "action"],
        "parents": [
            *(node.parent.id if node.parent else -1 for node in nodes),
            *(source.id for _, source, _ in merges),
        ],
        "twins": [node.id for node, *_ in merges],
        "sources": {item: sources_of(result, t) for item, t in enumerate(thoughts) if t.sources},
        "final": [node.id for node in nodes if node.final],
        "verified": [node.id for node in nodes if node.verified],
        "troubles": _troubles(result, origins, steps, values.failed),
        **_timeline(result, [node for node, *_ in merges]),
        "chunk": _CHUNK,
        "details": _chunks(details),
        "calls": _chunks(calls),
        "vote": _pack(_printable(vote_detail(result))) if result.tally else None,
        "curve": _pack(curve) if (curve := curve_detail(result, values)) else None,
        "shared": _pack(table) if table else None,
    }


def _summary(result: SearchRecord, thoughts: Sequence[Thought[Any]]) -> dict[str, object]:
    totals = [*result.usage_by_purpose.items(), ("total", result.usage), ("billed", result.billed)]
    budget = result.budget
    limits = {"calls": budget.calls, "tokens": budget.tokens, "nodes": budget.nodes}
    spelled = [f"{limit:,} {name}" for name, limit in limits.items() if limit is not None]
    spelled += [] if budget.dollars is None else [f"${budget.dollars:,}"]
    spelled += [] if budget.seconds is None else [f"{budget.seconds:,} s"]
    error = next((note for note in map(str, result.notes) if note.startswith(_ERROR_NOTE)), None)
    told = (error, result.escalation if result.tally else None)
    is_composed = result.answer is not None and not path_is_answer(result)
    return {
        "title": str(result.title),
        "answer": None if result.answer is None else str(result.answer),
        "why": explain_answer(result)._asdict(),
        "pieces": _pieces(result, thoughts) if is_composed else None,
        "gain": describe_gain(result),
        "error": error,
        "stopReason": result.stop_reason,
        "state": _drawing(result, result.state),
        "notes": [note for note in map(str, result.notes) if note not in told],
        "totals": {name: usage_detail(usage) for name, usage in totals},
        "settings": {
            "Model": ", ".join(dict.fromkeys([result.model, *(c.model for c in result.calls)])),
            "Strategy": result.strategy,
            "Budget": ", ".join(spelled) or "no limit",
            "Seed": str(result.seed),
            "Time": f"{result.seconds:,.1f} s",
        },
    }


def _pieces(result: SearchRecord, thoughts: Sequence[Thought[Any]]) -> list[dict[str, object]]:
    """List the thoughts that an answer was put together from, each with an item that has it."""
    if is_joined(result):
        return []  # the vote on its fields says where each came from
    proposals = defaultdict(list)
    for item, thought in enumerate(thoughts):
        proposals[str(thought.text)].append(item)
    on_path = {node.id for node in result.best.lineage}

    def item_of(step: Thought[Any]) -> int | None:
        """A thought may have been proposed many times. Its prior tells which proposal counted."""
        return max(
            proposals[str(step.text)],
            key=lambda item: (thoughts[item].prior == step.prior, item in on_path),
            default=None,
        )

    return [
        {"label": one_line(step.text, _LABEL_LENGTH), "item": item_of(step), "prior": _prior(step)}
        for step in result.path
    ]


def _troubles(
    result: SearchRecord,
    origins: Mapping[Node[Any], Origin],
    steps: Mapping[int, AgentStep],
    failed: Sequence[Node[Any]],
) -> dict[str, object]:
    """Count each kind of trouble, and list its items. A bad reply is its own node's, if any."""
    made = {origin: node.id for node, origin in origins.items() if origin[1] is not None}
    items = defaultdict(list, candidate=[node.id for node in failed])
    for number, call in enumerate(result.calls):
        for trouble, place in troubles_of(call):
            items[trouble].append(made.get((number, place), call.nodes[0] if call.nodes else 0))
    for item, step in steps.items():
        items["tool"] += [item] * step.failed
        items["unknown"] += [item] * step.unknown
    return {
        trouble: {"count": len(own), "items": list(dict.fromkeys(own))}
        for trouble, own in items.items()
        if own
    }


def _timeline(result: SearchRecord, twins: Sequence[Node[Any]]) -> dict[str, object]:
    """Write the events as three columns: a letter for the kind, the item, and a score or reason."""
    merge_items = defaultdict[Node[Any], deque[int]](deque)
    for item, node in enumerate(twins, len(result.nodes)):
        merge_items[node].append(item)
    reasons = list(DROPPED)
    kinds, items, values = [], [], []
    for event in result.events:
        item, value = event.node.id, 0.0
        match event:
            case events.Merged(node):
                item = merge_items[node].popleft()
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


def _node_details(
    result: SearchRecord, origins: Mapping[Node[Any], Origin]
) -> Iterator[dict[str, object]]:
    changes = find_changes(result)
    calls_of: dict[int, list[int]] = {}
    # A verdict that was read from just one call links to it, wherever that verdict is used.
    read_in: dict[str, dict[str, int] | None] = {}
    for number, call in enumerate(result.calls):
        # A call that was still running when the search ended has no node, and goes to the root.
        node_ids = call.nodes or (0,)
        for node_id in node_ids:
            calls_of.setdefault(node_id, []).append(number)
        for meaning in {str(meaning) for _, meaning in call.readings}:
            read_in[meaning] = None if meaning in read_in else {"call": number, "item": node_ids[0]}
    for node, reason in zip(result.nodes, explain_nodes(result), strict=True):
        yield {
            **_thought_detail(result, node.thought),
            "why": reason._asdict(),
            "verdicts": [
                {"text": verdict, "count": times, "origin": read_in.get(verdict)}
                for verdict, times in Counter(map(str, node.verdicts)).items()
            ],
            "tokens": round(node.tokens),
            "cost": None if node.cost is None else format_dollars(node.cost),
            "calls": calls_of.get(node.id, []),
            "origin": origins.get(node),
            "change": changes[node][0] if node in changes else None,
            "step": (step := step_of(node.thought)) and step.model_dump(),
        }


def _chunks(entries: Sequence[object]) -> list[str]:
    return [_pack(entries[start : start + _CHUNK]) for start in range(0, len(entries), _CHUNK)]


def _pack(value: object) -> str:
    return base64.b64encode(gzip.compress(json.dumps(value).encode(), 6, mtime=0)).decode()


def _printable(value: object) -> object:
    """Spell out the control characters in all of a JSON value's text, so that they can be seen."""
    if isinstance(value, dict):
        return {key: _printable(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_printable, value))
    return printable(value) if isinstance(value, str) else value
