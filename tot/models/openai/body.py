"""A request in the form that one server takes."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from tot.core.calls import Request, text_of
from tot.models.openai.quirks import Quirks
from tot.models.requests import ask_to_go_on

_MOST_STOP_STRINGS = 4
_NAME_THE_DIALECT = "name its dialect in quirks if it is llama.cpp, vllm or sglang"

Body = dict[str, Any]


def build_body(
    name: str, request: Request, quirks: Quirks, extra: Mapping[str, Any]
) -> tuple[Body, list[str]]:
    """Return the body with the user's `extra` fields, and a note for each thing left out."""
    changes: list[str] = []
    body = {"model": name, **_sampling(request, quirks)}
    if request.top_p is not None:
        if quirks.top_p:
            body["top_p"] = request.top_p
        else:
            changes.append("rejects top_p, so calls go without it")
    if request.logprobs is not None and quirks.logprobs:
        changes += _add_logprobs(body, request.logprobs, quirks, extra)
    if request.tools:
        changes += _add_tools(body, request, quirks, extra)
    if request.json_schema is not None:
        request = _add_schema(body, request, quirks)
    if request.grammar:
        changes += _add_grammar(body, request, quirks, extra)
    changes += _add_messages(body, request, quirks)
    for field in sorted(body.keys() & extra.keys()):
        if body[field] != extra[field]:
            changes.append(f"is sent the {field} in extra, in place of the request's own")
    return body | dict(extra), [f"{name} {change}." for change in changes]


def merge_extra(of_model: Mapping[str, Any], of_call: Mapping[str, Any]) -> dict[str, Any]:
    """Add a call's extra fields to the model's, also inside such as `chat_template_kwargs`."""
    merged = {**of_model, **of_call}
    for field in of_model.keys() & of_call.keys():
        old, new = of_model[field], of_call[field]
        # An object with a type is one choice of several, and replaces the other whole.
        if isinstance(old, Mapping) and isinstance(new, Mapping) and "type" not in new:
            merged[field] = merge_extra(old, new)
    return merged


def _sampling(request: Request, quirks: Quirks) -> Body:
    body: Body = {quirks.token_field: request.max_tokens}
    n = min(request.n, quirks.max_samples or request.n)
    if n > 1 and (quirks.greedy_samples or request.temperature != 0):
        body["n"] = n
    if request.temperature is not None and quirks.temperature:
        body["temperature"] = request.temperature
        if quirks.max_temperature is not None:
            body["temperature"] = min(request.temperature, quirks.max_temperature)
    stop = [text for text in request.stop if (text if quirks.stop == "all" else text.strip())]
    if stop and quirks.stop != "none":
        body["stop"] = stop[:_MOST_STOP_STRINGS]
    return body


def _add_logprobs(body: Body, wanted: int, quirks: Quirks, extra: Mapping[str, Any]) -> list[str]:
    changes = []
    # With top_logprobs 0, llama.cpp leaves out the chosen tokens' logprobs too.
    body.update(logprobs=True, top_logprobs=max(1, min(wanted, quirks.max_logprobs or wanted)))
    if body["top_logprobs"] < wanted:
        changes.append(f"gives the logprobs of at most {quirks.max_logprobs} tokens at each place")
    if quirks.logprobs == "without_reasoning" and "reasoning_effort" not in extra:
        body["reasoning_effort"] = "none"
        changes.append("gives logprobs only without reasoning, so that is off in such calls")
    if quirks.dialect == "openrouter" and "provider" not in extra:
        body["provider"] = {"require_parameters": True}  # else it may pick one that gives none
    return changes


def _add_tools(body: Body, request: Request, quirks: Quirks, extra: Mapping[str, Any]) -> list[str]:
    body["tools"] = list(request.tools)
    if not quirks.reasoning_with_tools and "reasoning_effort" not in extra:
        body["reasoning_effort"] = "none"
        return ["takes tools only without reasoning, so that is off in such calls"]
    choice = extra.get("tool_choice", "auto")
    if quirks.dialect == "ollama" and choice != "auto":
        return ["is served by Ollama, which ignores tool_choice"]
    if quirks.dialect == "llama.cpp" and not isinstance(choice, str):
        return ["is served by llama.cpp, which ignores a tool_choice that names a tool"]
    return []


def _add_schema(body: Body, request: Request, quirks: Quirks) -> Request:
    """Ask for JSON in the body, or else in the system message of the request returned."""
    if quirks.json == "schema":
        schema = {"name": "reply", "schema": request.json_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return request
    if quirks.json == "object":
        body["response_format"] = {"type": "json_object"}
    schema_text = json.dumps(request.json_schema)
    if schema_text in _join(request.system, request.prompt):
        return request
    wish = f"Reply in JSON that fits this schema: {schema_text}"
    return replace(request, system=_join(request.system, wish))


def _add_grammar(
    body: Body, request: Request, quirks: Quirks, extra: Mapping[str, Any]
) -> list[str]:
    if not quirks.grammar:
        return ["is not known to take a grammar, so its replies are not held to one"]
    if {"tools", "response_format"} & {*body, *extra}:
        return ["takes no grammar beside tools or a JSON schema, so the grammar is left out"]
    body["grammar"] = request.grammar
    return []


def _add_messages(body: Body, request: Request, quirks: Quirks) -> list[str]:
    changes = []
    if request.prefill and quirks.prefill == "none":
        request = ask_to_go_on(request)
        changes.append(
            "takes no prefill, so it is asked in a user turn to go on"
            if quirks.dialect
            else "is not known to take a prefill, so it is asked in a user turn to go on; "
            + _NAME_THE_DIALECT
        )
    body["messages"] = request.messages if quirks.system else _without_system(request.messages)
    if request.prefill:
        marks = {"prefix": True} if quirks.prefill == "prefix" else {}
        body["messages"].append({"role": "assistant", "content": request.prefill, **marks})
        if quirks.prefill == "continue_final_message":
            body.update(continue_final_message=True, add_generation_prompt=False)
        if quirks.dialect == "llama.cpp":
            body["echo"] = True  # some builds repeat a prefill unasked; now all do
    return changes


def _without_system(messages: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Put each system message at the head of the user turn after it, or in a turn of its own."""
    turns: list[dict[str, Any]] = []
    waiting = ""
    for turn in messages:
        if turn["role"] in ("system", "developer"):
            waiting = _join(waiting, text_of(turn))
            continue
        if waiting and turn["role"] != "user":
            turns.append({"role": "user", "content": waiting})
        elif waiting and isinstance(turn["content"], str):
            turn = turn | {"content": _join(waiting, turn["content"])}
        elif waiting:
            turn = turn | {"content": [{"type": "text", "text": waiting}, *turn["content"]]}
        turns.append(turn)
        waiting = ""
    return [*turns, {"role": "user", "content": waiting}] if waiting else turns


def _join(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))
