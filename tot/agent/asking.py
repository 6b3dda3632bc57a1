"""Asking a model for its next turn, by its own tool calling or in JSON.

A small model's chat template often drops tools in silence, and a user's own `Model` may take
none. Those are told of the tools in the prompt, and reply with one JSON object.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, JsonValue

from tot.core.calls import Completion, Message, Sampling, text_of, with_tool_calls
from tot.engine.context import Context
from tot.models.text_tools import IN_JSON, write_turns
from tot.thinking.structured import Schema

Function: TypeAlias = Mapping[str, Any]
"""A tool's `name`, `description` and `parameters`."""

Wanted: TypeAlias = Literal["call", "answer", "either"]

_SMALL_MODEL_TOKENS = 256
_NATIVE = (
    "Use the tools to do what the user asks. When you have finished, call no tool, and end your "
    'reply with "Answer:" and the answer alone.'
)
_IN_JSON = (
    'Reply in JSON. To call a tool: {"tool": name, "arguments": {...}}. '
    'Once a result gives the answer: {"answer": value}. Tools:'
)
_AFTER_RESULT = 'If that is what you need, reply {"answer": value}.'
_AFTER_ERROR = "Correct the call."
_NO_MORE_CALLS = "No more tools can be called. Give your best answer now."


class _JsonReply(BaseModel):
    tool: str | None = None
    arguments: JsonValue = None
    answer: JsonValue = None


_JSON_REPLY = Schema(_JsonReply, several=False)


async def sample_turns(
    messages: Sequence[Message],
    functions: Sequence[Function],
    samples: int,
    ctx: Context,
    *,
    wanted: Wanted = "either",
    sampling: Sampling | None = None,
) -> list[Completion | None]:
    """Sample replies, each in the form of native tool calling. An unreadable one is None."""
    settings: Sampling = {"temperature": 0.7 if samples > 1 else 0.0}
    if ctx.model.small:
        settings["max_tokens"] = _SMALL_MODEL_TOKENS
    settings |= sampling or {}
    is_native = not ctx.model.small and {"tools", "history"} <= set(ctx.model.supports)
    prompt: str | list[Message]
    if is_native:
        settings["tools"] = functions
        prompt = [{"role": "system", "content": _NATIVE}, *messages]
        if wanted == "answer":
            prompt.append({"role": "user", "content": _NO_MORE_CALLS})
    else:
        settings["json_schema"] = _turn_schema(functions, wanted)
        prompt = _plain_prompt(messages, functions, wanted, "history" in ctx.model.supports)

    turns: list[Completion | None] = []
    for reply in await ctx.complete(prompt, samples, **settings):
        turn = reply if is_native or reply.tool_calls else _read_json(reply, len(messages))
        if turn is None or not _is_usable(turn, wanted):
            ctx.unparsed(reply)
            turn = None
        turns.append(turn)
    return turns


def _is_usable(turn: Completion, wanted: Wanted) -> bool:
    if turn.tool_calls or turn.broken_tool_calls:
        return wanted != "answer"
    return bool(turn.text.strip()) and not turn.truncated


def _read_json(reply: Completion, number: int) -> Completion | None:
    # Repair would close a call that was cut short, with half of its arguments.
    match [] if reply.truncated else _JSON_REPLY.read(reply):
        case [_JsonReply(tool=str(name), arguments=arguments)] if name:
            return with_tool_calls(replace(reply, text=""), [(f"call_{number}", name, arguments)])
        case [_JsonReply(answer=answer)] if answer not in (None, ""):
            text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
            return replace(reply, text=text)
    return None


def _turn_schema(functions: Sequence[Function], wanted: Wanted) -> dict[str, Any]:
    def exactly(**properties: object) -> dict[str, Any]:
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        return schema | {"additionalProperties": False}

    answer = exactly(answer={"type": ["string", "number"]})
    if wanted == "answer":
        return answer
    options = [] if wanted == "call" else [answer]
    definitions: dict[str, Any] = {}
    for function in functions:
        parameters = dict(function["parameters"])
        definitions |= parameters.pop("$defs", {})  # references start from the top
        options.append(exactly(tool={"const": function["name"]}, arguments=parameters))
    return {"anyOf": options} | ({"$defs": definitions} if definitions else {})


def _plain_prompt(
    messages: Sequence[Message], functions: Sequence[Function], wanted: Wanted, as_turns: bool
) -> str | list[Message]:
    """Write the tools, calls and results as text."""
    turns = [["system", "\n".join([_IN_JSON, *map(_describe, functions)])]]
    turns += ([turn["role"], text_of(turn)] for turn in write_turns(messages, IN_JSON))
    if wanted == "answer":
        turns[-1][1] += f"\n{_NO_MORE_CALLS}"
    elif messages[-1]["role"] == "tool":  # unprompted, a small model copies its last call
        failed = text_of(messages[-1]).startswith("Error: ")
        turns[-1][1] += f"\n{_AFTER_ERROR if failed else _AFTER_RESULT}"
    if as_turns:
        return [{"role": role, "content": text} for role, text in turns]
    return "\n\n".join(f"You: {text}" if role == "assistant" else text for role, text in turns)


def _describe(function: Function) -> str:
    """Write a tool like a signature, which takes a fraction of the tokens of its schema."""
    parameters, arguments = function["parameters"], []
    for name, schema in parameters.get("properties", {}).items():
        is_plain = isinstance(schema, dict) and schema.keys() - {"title"} == {"type"}
        arguments.append(f"{name}: {schema['type'] if is_plain else json.dumps(schema)}")
    line = f"{function['name']}({', '.join(arguments)}): {function.get('description', '')}"
    return f"{line} $defs: {json.dumps(parameters['$defs'])}" if "$defs" in parameters else line
