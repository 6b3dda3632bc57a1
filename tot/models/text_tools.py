"""Tools as plain text, for a chat template that would leave out tools or their calls.

The tags are the ones that SmolLM2, SmolLM3 and most open models were trained on.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from tot.core.calls import Completion, Message, Request, text_of, with_tool_calls
from tot.models.samples import tokens_between

_OPEN = "<tool_call>"
_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|(?=<tool_call>)|\Z)", re.DOTALL)
_INSTRUCTIONS = """\
You can call these functions:
<tools>{tools}</tools>

To call one, reply in exactly this form, and its result will be sent to you:
<tool_call>{{"name": "function_name", "arguments": {{"argument_name": "value"}}}}</tool_call>
Once you have the result, or if no function is needed, answer in plain words."""


class CallTemplates(NamedTuple):
    """How a call and its result are written: templates for the `%` operator."""

    call: str
    result: str


_IN_TAGS = CallTemplates(
    '<tool_call>{"name": %s, "arguments": %s}</tool_call>', "<tool_response>%s</tool_response>"
)
IN_JSON = CallTemplates('{"tool": %s, "arguments": %s}', "Result: %s")
"""The form for a reply that a JSON schema constrains, which an agent on a small model needs."""


def involves_tools(request: Request) -> bool:
    """Tell whether a request offers tools, or has calls in its history."""
    return bool(request.tools) or any(turn.get("tool_calls") for turn in request.conversation)


def write_tools(request: Request) -> Request:
    """Put the tools in the system message, and calls and their results in ordinary turns."""
    system, extra = request.system, dict(request.extra or {})
    if extra.pop("tool_choice", None) != "none" and request.tools:
        instructions = _INSTRUCTIONS.format(tools=_json(list(request.tools)))
        system = "\n\n".join(filter(None, [system, instructions]))
    turns = write_turns(request.conversation, _IN_TAGS)
    prefill = (request.prefill or "") + _forced_start(request)
    return replace(
        request, system=system, conversation=turns, tools=(), extra=extra, prefill=prefill or None
    )


def write_turns(conversation: Sequence[Message], form: CallTemplates) -> list[Message]:
    """Write a conversation's calls and their results as ordinary turns."""
    turns: list[Message] = []
    for is_result, run in groupby(conversation, lambda turn: turn["role"] == "tool"):
        if is_result:  # in one turn, since many templates need roles to alternate
            results = (form.result % text_of(turn) for turn in run)
            turns.append({"role": "user", "content": "\n".join(results)})
        else:
            turns += (_write_calls(turn, form) for turn in run)
    return turns


def read_calls(completion: Completion, request: Request) -> Completion:
    """Move the calls in a reply from its text to its `tool_calls`."""
    written = _forced_start(request) + completion.text
    if _OPEN not in written:
        return completion
    # A model may go on to make up a result, and calls that rest on it.
    blocks = _CALL.findall(written.partition("<tool_response>")[0])
    calls = [call for block in blocks for call in _read_block(block.strip())]
    if not calls:  # SmolLM2 declines with an empty list
        return replace(completion, text=_CALL.sub("", written).strip(), logprobs=None)
    # Numbered on from the earlier calls, so that no two in a conversation share an id.
    earlier = sum(len(turn.get("tool_calls") or ()) for turn in request.conversation)
    numbered = [(f"call_{number}", *call) for number, call in enumerate(calls, earlier)]
    text = written.partition(_OPEN)[0].rstrip()
    logprobs = completion.logprobs and tokens_between(completion.logprobs, 0, len(text))
    return with_tool_calls(replace(completion, text=text, logprobs=logprobs), numbered)


def _forced_start(request: Request) -> str:
    """Return the start of a call, if `tool_choice` demands one."""
    match request.tools and (request.extra or {}).get("tool_choice"):
        case "required":
            return f'{_OPEN}{{"name":'
        case {"function": {"name": name}}:
            return f'{_OPEN}{{"name": {_json(name)}, "arguments":'
    return ""


def _write_calls(turn: Message, form: CallTemplates) -> Message:
    if not turn.get("tool_calls"):
        return turn
    lines = [text_of(turn)]
    for function in (call["function"] for call in turn["tool_calls"]):
        given = function.get("arguments") or "{}"
        arguments = given if isinstance(given, str) else _json(given)
        lines.append(form.call % (json.dumps(function["name"]), arguments))
    return {"role": turn["role"], "content": "\n".join(filter(None, lines))}


def _read_block(block: str) -> Iterator[tuple[str, object]]:
    """Yield each call's name and arguments. One without a name counts as broken."""
    try:
        found = json.loads(block)
    except (ValueError, RecursionError):
        found = None
    for call in found if isinstance(found, list) else [found]:  # SmolLM2 writes a list
        match call:
            case {"name": str(name)}:
                yield name, call.get("arguments", call.get("parameters"))
            case _:
                yield "", block


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
