"""A run's calls, as `assets/calls.js` shows them. A loaded run's messages may hold anything."""

import json
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from tot import events
from tot.core.calls import Call, Completion, Message, Request, TokenLogprob, is_empty
from tot.core.tree import Node
from tot.core.usage import Usage, format_dollars
from tot.engine.record import SearchRecord
from tot.export.labels import CANDIDATE_KINDS, one_line
from tot.export.saved import draw, is_media

_VOTE_FOR = "A vote for: "  # how `Vote` records a ballot's choice
_READING_LENGTH = 200

Origin: TypeAlias = tuple[int, int | None]
"""The number of a call, and the place of a reply in it if that is known."""


def call_details(result: SearchRecord) -> Iterator[dict[str, object]]:
    """Describe each call, in order."""
    by_text = _nodes_by_text(result)
    for call in result.calls:
        readings = defaultdict(list)
        for position, meaning in call.readings:
            readings[position].append(_reading(str(meaning), call, by_text))
        yield {
            "purpose": call.purpose,
            "model": call.model,
            **_request(call.request),
            "nodes": len(call.nodes),
            "cached": call.cached,
            "error": call.error,
            "usage": usage_detail(call.usage),
            "seconds": None if call.seconds is None else f"{call.seconds:,.1f} s",
            "replies": [
                {**_reply(each), "unparsed": place in call.unparsed, "readings": readings[place]}
                for place, each in enumerate(call.completions)
            ],
        }


def find_origins(result: SearchRecord) -> dict[Node[Any], Origin]:
    """Trace the nodes that are a whole reply, or that an expansion of just one call gave."""
    calls = defaultdict[Node[Any] | None, list[int]](list)
    replies = defaultdict[tuple[Node[Any] | None, str], deque[Origin]](deque)
    for number, call in enumerate(result.calls):
        for node_id in call.nodes if call.purpose == "generate" else ():
            calls[parent := result.nodes[node_id]].append(number)
            for place, reply in enumerate(call.completions):
                replies[parent, reply.finished_text.strip()].append((number, place))
    origins: dict[Node[Any], Origin] = {}
    expansions = Counter[Node[Any] | None]()
    for event in result.events:
        node = event.node
        if isinstance(event, events.Expanded):
            expansions[node] += 1
        elif isinstance(event, events.Added) and node.parent:
            own, turn = calls[node.parent], expansions[node.parent]
            # Only a candidate is sure to come of one call; other generators may make two, or none.
            is_candidate = node.thought.kind in CANDIDATE_KINDS
            if same := replies.get((node.parent, str(node.thought.text))):
                origins[node] = same.popleft()
            elif is_candidate and len(own) == node.parent.expansions >= turn > 0:
                origins[node] = own[turn - 1], None
    return origins


def troubles_of(call: Call) -> Iterator[tuple[str, int | None]]:
    """Name what went wrong in a call, as the result counts it, each with its reply's place."""
    yield from (("unparsed", place) for place in call.unparsed)
    if call.error is not None:
        yield "failed", None
    for place, completion in enumerate(call.completions):
        if completion.truncated:
            yield "truncated", place
        if is_empty(completion):
            yield "empty", place


def usage_detail(usage: Usage) -> dict[str, object]:
    """Describe what some calls used."""
    return {
        "calls": usage.calls,
        "sent": usage.prompt_tokens,
        "received": usage.completion_tokens,
        "cost": None if usage.cost is None else format_dollars(usage.cost),
        "exactCost": None if usage.cost is None else f"${usage.cost:,.4f}",
        "estimated": usage.estimated,
    }


def _nodes_by_text(result: SearchRecord) -> dict[str, set[int]]:
    """Index the nodes that were voted on by what a ballot may have shown of them."""
    by_text = defaultdict(set)
    for node_id in {node_id for call in result.calls if call.readings for node_id in call.nodes}:
        node = result.nodes[node_id]
        for text in (node.thought.text, draw(result, node.state)):
            if isinstance(text, str):
                by_text[text].add(node_id)
    return by_text


def _reading(meaning: str, call: Call, by_text: Mapping[str, set[int]]) -> dict[str, object]:
    text = one_line(meaning, _READING_LENGTH)
    if not meaning.startswith(_VOTE_FOR):
        return {"text": f"Read as: {text}"}
    chosen = by_text.get(meaning.removeprefix(_VOTE_FOR), set())
    return {"text": text, "votedFor": sorted(chosen.intersection(call.nodes))}


def _request(request: Request) -> dict[str, object]:
    parts = [part for turn in request.conversation for part in _parts(turn)]
    return {
        "system": request.system,
        "prompt": request.prompt,
        "turns": list(map(_turn, request.conversation)),
        "prefill": request.prefill,
        "tools": [[_name(tool), _as_text(tool.get("function", tool))] for tool in request.tools],
        "pictures": len(request.images) + sum(map(is_media, parts)),
    }


def _turn(turn: Message) -> dict[str, object]:
    texts = [
        _as_text(part.get("text", part) if isinstance(part, Mapping) else part)
        for part in _parts(turn)
        if not is_media(part)
    ]
    return {
        "role": _as_text(turn.get("role")),
        "text": "\n".join(texts),
        "toolCalls": list(map(_sent_tool_call, _as_list(turn.get("tool_calls")))),
    }


def _sent_tool_call(call: object) -> str:
    match call:
        case {"function": {"name": str(name), "arguments": arguments}}:
            return f"{name}({_as_text(arguments)})"
    return _as_text(call)


def _reply(completion: Completion) -> dict[str, object]:
    return {
        "text": completion.text,
        "reasoning": completion.reasoning,
        "truncated": completion.truncated,
        "empty": is_empty(completion),
        "toolCalls": [f"{call.name}({_as_text(call.arguments)})" for call in completion.tool_calls],
        "brokenToolCalls": list(completion.broken_tool_calls),
        "tokens": list(map(_token, completion.logprobs or ())),
    }


def _token(token: TokenLogprob) -> list[str]:
    """Return a row of a table: the token, its probability, and the other likely tokens."""
    others = sorted(token.top.items(), key=lambda pair: -pair[1])
    listed = (f"{text!r} {_percent(logprob)}" for text, logprob in others if text != token.token)
    return [repr(token.token), _percent(token.logprob), ", ".join(listed)]


def _percent(logprob: float) -> str:
    return f"{math.exp(min(logprob, 0)):.1%}"


def _name(tool: Mapping[str, object]) -> str:
    match tool:
        case {"function": {"name": str(name)}} | {"name": str(name)} | {"type": str(name)}:
            return name
    return "(no name)"


def _parts(turn: Message) -> list[object]:
    return _as_list(turn.get("content"))


def _as_list(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except RecursionError:
        return "(nested too deeply to show)"
