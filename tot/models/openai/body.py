"""A request as the body of a chat completion."""

from typing import Any

from tot.core.calls import Request
from tot.models.sending.quirks import Quirks

Body = dict[str, Any]


def build_body(name: str, request: Request, quirks: Quirks) -> Body:
    """Return the body for a request that fits the quirks, without its `extra` fields."""
    optional = {
        "n": request.n if request.n > 1 else None,
        "temperature": request.temperature,
        "stop": list(request.stop) or None,
        "top_p": request.top_p,
        "tools": list(request.tools) or None,
        "grammar": request.grammar or None,
    }
    body: Body = {"model": name, quirks.token_field: request.max_tokens}
    body.update((field, value) for field, value in optional.items() if value is not None)
    if request.logprobs is not None:
        body.update(logprobs=True, top_logprobs=request.logprobs)
        if quirks.dialect == "openrouter" and "provider" not in (request.extra or ()):
            body["provider"] = {"require_parameters": True}  # else it may pick one that gives none
    if request.json_schema is not None and quirks.json != "none":
        is_object = quirks.json == "object"
        body["response_format"] = {"type": "json_object"} if is_object else schema_format(request)
    body["messages"] = request.messages
    if request.prefill:
        marks = {"prefix": True} if quirks.prefill == "prefix" else {}
        body["messages"].append({"role": "assistant", "content": request.prefill, **marks})
        if quirks.prefill == "continue_final_message":
            body.update(continue_final_message=True, add_generation_prompt=False)
        if quirks.dialect == "llama.cpp":
            body["echo"] = True  # some builds repeat a prefill unasked; now all do
    return body


def schema_format(request: Request) -> Body:
    """Return the `response_format` that asks for a request's JSON schema."""
    schema = {"name": "reply", **(request.schema_options or {}), "schema": request.json_schema}
    return {"type": "json_schema", "json_schema": schema}
