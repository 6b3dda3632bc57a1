"""OpenTelemetry spans for a search and its calls, in the GenAI conventions.

An application that traces has imported the API. One that has not pays nothing here.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from tot.core.calls import Call, Message, text_of
from tot.engine.record import SearchRecord
from tot.models.base import Model

_CAPTURE_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_NO_SPAN = nullcontext()

_Attributes: TypeAlias = Mapping[str, Any]


def search_span(record: Callable[[], SearchRecord]) -> AbstractContextManager[None]:
    """Trace a search. `record` is called as the span ends."""
    return _span("invoke_workflow tot", "INTERNAL", lambda: _of_search(record()))


def call_span(call: Call, model: Model) -> AbstractContextManager[None]:
    """Trace a call, which is read as the span ends."""
    return _span(f"chat {call.model}", "CLIENT", lambda: _of_call(call, model))


def _span(name: str, kind: str, read: Callable[[], _Attributes]) -> AbstractContextManager[None]:
    trace = sys.modules.get("opentelemetry.trace")
    return _NO_SPAN if trace is None else _traced(trace, name, kind, read)


@contextmanager
def _traced(trace: Any, name: str, kind: str, read: Callable[[], _Attributes]) -> Iterator[None]:
    # An error's message may quote a prompt, so only its type is recorded.
    with trace.get_tracer("tot").start_as_current_span(
        name, kind=trace.SpanKind[kind], record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            yield
        except Exception as error:
            span.set_attribute("error.type", type(error).__name__)
            span.set_status(trace.StatusCode.ERROR)
            raise
        finally:
            if span.is_recording():
                span.set_attributes({k: v for k, v in read().items() if v not in (None, [])})


def _of_search(record: SearchRecord) -> _Attributes:
    return {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.request.model": record.model,
        "tot.strategy": record.strategy,
        "tot.stop_reason": record.stop_reason,
        "tot.nodes": len(record.nodes),
        "tot.calls": len(record.calls),
        "tot.cost": record.billed.cost,
    }


def _of_call(call: Call, model: Model) -> _Attributes:
    request, server = call.request, urlsplit(getattr(model, "base_url", ""))
    reasons = [
        "length" if each.truncated else "tool_call" if each.tool_calls else "stop"
        for each in call.completions
    ]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai" if server.hostname else type(model).__name__,
        "gen_ai.request.model": call.model,
        "gen_ai.request.choice.count": request.n,
        "gen_ai.request.max_tokens": request.max_tokens,
        "gen_ai.request.temperature": request.temperature,
        "gen_ai.request.top_p": request.top_p,
        "gen_ai.response.finish_reasons": reasons,
        # What was billed, so that a dashboard's sums leave out the cache's hits.
        "gen_ai.usage.input_tokens": call.billed.prompt_tokens,
        "gen_ai.usage.output_tokens": call.billed.completion_tokens,
        "server.address": server.hostname,
        "server.port": server.port,
        "tot.purpose": call.purpose,
        "tot.cached": call.cached,
        "tot.cost": call.billed.cost,
    }
    if os.environ.get(_CAPTURE_CONTENT, "").lower() in ("true", "span_only", "span_and_event"):
        replies = [
            _message(each.message) | {"finish_reason": reason}
            for each, reason in zip(call.completions, reasons, strict=True)
        ]
        attributes["gen_ai.input.messages"] = json.dumps(list(map(_message, request.messages)))
        attributes["gen_ai.output.messages"] = json.dumps(replies)
    return attributes


def _message(message: Message) -> dict[str, Any]:
    parts = [{"type": "text", "content": text}] if (text := text_of(message)) else []
    for call in message.get("tool_calls", ()):
        parts.append({"type": "tool_call", "id": call.get("id"), **call.get("function", {})})
    return {"role": message["role"], "parts": parts}
