"""Changing a request to fit a provider's quirks, and its reply to fit the request."""

import json
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tot.core.calls import Completion, Message, Request, text_of, without_prefill
from tot.models.requests import ask_to_go_on
from tot.models.samples import set_reasoning_apart, tokens_of_text
from tot.models.sending.quirks import Quirks
from tot.models.text_tools import involves_tools, read_calls, write_tools

_MOST_STOP_STRINGS = 4
_LONGEST_TOOL_NAME = 64
_NOT_SIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
# These never repeat a prefill, so a reply that starts like it means to.
_CONTINUE_EXACTLY = ("anthropic", "deepseek", "sglang", "vllm")


def fit_request(request: Request, quirks: Quirks) -> tuple[Request, list[str]]:
    """Return the request as it can be sent, and words for each change that the user should know."""
    changes: list[str] = []
    if request.grammar and (reason := _against_grammar(request, quirks)):
        request = replace(request, grammar=None)
        changes.append(reason)
    if quirks.tools == "text" and involves_tools(request):
        extra = {k: v for k, v in (request.extra or {}).items() if k != "parallel_tool_calls"}
        request = write_tools(replace(request, extra=extra))
    elif involves_tools(request):
        request = _fit_tools(request, quirks)
    request = _fit_sampling(request, quirks, changes)
    if request.json_schema is not None and quirks.json != "schema":
        schema = json.dumps(request.json_schema)
        compact = json.dumps(request.json_schema, ensure_ascii=False, separators=(",", ":"))
        if not any(form in _join(request.system, request.prompt) for form in (schema, compact)):
            wish = f"Reply in JSON that fits this schema: {schema}"
            request = replace(request, system=_join(request.system, wish))
    if request.prefill and quirks.prefill == "none":
        request = ask_to_go_on(request)
        changes.append(
            "takes no prefill, so it is asked in a user turn to go on"
            if quirks.dialect
            else "is not known to take a prefill, so it is asked in a user turn to go on; "
            "name its dialect in quirks if it is llama.cpp, vllm or sglang"
        )
    if not quirks.system:
        turns = _without_system(request.messages)
        request = replace(request, system=None, images=(), conversation=turns)
    return request, changes


def fit_reply(
    completions: Sequence[Completion], asked: Request, sent: Request, quirks: Quirks
) -> Sequence[Completion]:
    """Leave only what was asked for: no repeated prefill, and the logprobs of the text alone."""
    as_text = bool(asked.tools) and not sent.tools
    prefill = (write_tools(asked) if as_text else asked).prefill
    may_repeat = not (sent.prefill and quirks.dialect in _CONTINUE_EXACTLY)
    names = (tool["function"]["name"] for tool in asked.tools)
    own_names = {_safe_name(name): name for name in names}

    def fit(completion: Completion) -> Completion:
        if prefill and may_repeat:
            forms = (prefill, prefill.lstrip(), prefill.strip())  # a chat template may trim it
            repeated = next(filter(completion.text.startswith, forms), "")
            completion = without_prefill(completion, repeated)
        if completion.logprobs is not None:
            tokens = tokens_of_text(completion)
            if asked.logprobs == 0:
                tokens = tuple(replace(token, top={}) for token in tokens)
            completion = replace(completion, logprobs=tokens)
        if sent.tools:
            calls = [replace(c, name=own_names.get(c.name, c.name)) for c in completion.tool_calls]
            return replace(completion, tool_calls=tuple(calls))
        # Calls that the model only considered, while reasoning, are not calls.
        return read_calls(set_reasoning_apart(completion), asked) if as_text else completion

    return list(map(fit, completions))


def merge_extra(of_model: Mapping[str, Any], of_call: Mapping[str, Any]) -> dict[str, Any]:
    """Add a call's extra fields to the model's, also inside such as `chat_template_kwargs`."""
    merged = {**of_model, **of_call}
    for field in of_model.keys() & of_call.keys():
        old, new = of_model[field], of_call[field]
        # An object with a type is one choice of several, and replaces the other whole.
        if isinstance(old, Mapping) and isinstance(new, Mapping) and "type" not in new:
            merged[field] = merge_extra(old, new)
    return merged


def _against_grammar(request: Request, quirks: Quirks) -> str | None:
    if not quirks.grammar:
        return "is not known to take a grammar, so its replies are not held to one"
    has_schema = request.json_schema is not None and quirks.json != "none"
    if request.tools or has_schema or {"tools", "response_format"} & set(request.extra or ()):
        return "takes no grammar beside tools or a JSON schema, so the grammar is left out"
    return None


def _fit_sampling(request: Request, quirks: Quirks, changes: list[str]) -> Request:
    n = min(request.n, quirks.max_samples or request.n)
    temperature, top_p, logprobs = request.temperature, request.top_p, request.logprobs
    if temperature is not None and quirks.max_temperature is not None:
        temperature = min(temperature, quirks.max_temperature)
    stop = [text for text in request.stop if (text if quirks.stop == "all" else text.strip())]
    if top_p is not None and not quirks.top_p:
        top_p = None
        changes.append("rejects top_p, so calls go without it")
    if logprobs is not None:
        most = quirks.max_logprobs or logprobs
        if quirks.logprobs and logprobs > most:
            changes.append(f"gives the logprobs of at most {most} tokens at each place")
        # With top_logprobs 0, llama.cpp leaves out the chosen tokens' logprobs too.
        logprobs = max(1, min(logprobs, most)) if quirks.logprobs else None
    extra = request.extra or {}
    for what, needs_it_off in (
        ("gives logprobs", logprobs and quirks.logprobs == "without_reasoning"),
        ("takes tools", request.tools and not quirks.reasoning_with_tools),
    ):
        if needs_it_off and "reasoning_effort" not in extra:
            extra = {**extra, "reasoning_effort": "none"}
            changes.append(f"{what} only without reasoning, so that is off in such calls")
    choice = extra.get("tool_choice", "auto") if request.tools else "auto"
    if quirks.dialect == "ollama" and choice != "auto":
        changes.append("is served by Ollama, which ignores tool_choice")
    if quirks.dialect == "llama.cpp" and not isinstance(choice, str):
        changes.append("is served by llama.cpp, which ignores a tool_choice that names a tool")
    return replace(
        request,
        n=n if quirks.greedy_samples or request.temperature != 0 else 1,
        max_tokens=max(request.max_tokens, quirks.min_tokens),
        temperature=temperature if quirks.temperature else None,
        stop=() if quirks.stop == "none" else stop[:_MOST_STOP_STRINGS],
        top_p=top_p,
        logprobs=logprobs,
        extra=extra,
    )


def _fit_tools(request: Request, quirks: Quirks) -> Request:
    """Give tools the names and schemas that providers insist on. MCP, for one, allows more."""
    tools = list(map(_renamed, request.tools))
    for function in (tool["function"] for tool in tools):
        parameters = function.get("parameters")
        if isinstance(parameters, Mapping) and not parameters.get("properties"):
            function["parameters"] = {"type": "object", **parameters, "properties": {}}
    extra = dict(request.extra or {})
    if "tool_choice" in extra:
        extra["tool_choice"] = _renamed(extra["tool_choice"])
    turns = _fit_turns(request.conversation, quirks)
    return replace(request, tools=tools, conversation=turns, extra=extra)


def _renamed(holder: Any) -> Any:
    """Copy a tool, a call or a choice of one, with a name that every provider takes."""
    match holder:
        case {"function": {"name": name} as function}:
            return {**holder, "function": {**function, "name": _safe_name(str(name))}}
    return holder


def _safe_name(name: str) -> str:
    safe = re.sub("[^A-Za-z0-9_-]", "_", name)
    if safe == name and len(name) <= _LONGEST_TOOL_NAME:
        return name
    mark = f"_{zlib.crc32(ascii(name).encode()):08x}"  # keeps `a.b` apart from `a_b`
    return safe[: _LONGEST_TOOL_NAME - len(mark)] + mark


def _fit_turns(conversation: Sequence[Message], quirks: Quirks) -> list[Message]:
    """Add what the server demands of turns with tools, such as one that a resumed agent wrote."""
    turns: list[Message] = []
    for turn in conversation:
        if calls := list(map(_renamed, turn.get("tool_calls") or ())):
            turn = {**turn, "tool_calls": calls}
        if calls and quirks.calls_need == "reasoning" and turn.get("reasoning_content") is None:
            turn = {**turn, "reasoning_content": ""}
        elif calls and quirks.calls_need == "signature":  # only a turn's first call is signed
            calls[0] = {"extra_content": _NOT_SIGNED, **calls[0]}
        follows_tool = bool(turns) and turns[-1]["role"] == "tool"
        if follows_tool and turn["role"] == "user" and not quirks.user_after_tool:
            turns.append({"role": "assistant", "content": "I have the result."})
        turns.append(turn)
    return turns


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
