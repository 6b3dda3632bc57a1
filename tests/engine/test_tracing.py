import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tot import FunctionModel, ModelError, solve, stream


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
    return exporter.get_finished_spans


async def test_a_search_is_a_span_around_its_calls_without_their_text(spans, tmp_path):
    for _ in range(2):
        await solve("The secret?", model=FunctionModel(lambda r: "Answer: 7", cache_dir=tmp_path))
    call, search, cached, _ = spans()
    assert (call.name, call.parent.span_id) == ("chat function", search.context.span_id)
    assert search.attributes["tot.stop_reason"] == "solved"
    assert [each.attributes["gen_ai.usage.output_tokens"] for each in (call, cached)] == [9, 0]
    assert not any("secret" in span.to_json() or "Answer" in span.to_json() for span in spans())


async def test_prompts_are_recorded_on_request(spans, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    await solve("The secret?", model=FunctionModel(lambda request: "Answer: 7"))
    [asked] = json.loads(spans()[0].attributes["gen_ai.input.messages"])
    assert asked["parts"][0]["content"].startswith("The secret?")


async def test_an_error_is_recorded_by_its_type_alone(spans):
    with pytest.raises(ModelError):
        await solve("The secret?", model=FunctionModel(str, offline=True))
    assert [span.attributes["error.type"] for span in spans()] == ["ModelError"] * 2
    assert not any("secret" in span.to_json() for span in spans())


async def test_every_event_has_a_json_form():
    async with stream("2 + 2?", model=FunctionModel(lambda request: "Answer: 4")) as run:
        events = [json.loads(event.to_json()) async for event in run]
    by_type = {event["type"]: event for event in events}
    assert by_type["added"]["node"] == {"id": 3, "parent": 0, "depth": 1, "text": "Answer: 4"}
    assert by_type["call_finished"]["call"]["seconds"] > 0
    assert by_type["call_finished"]["call"]["usage"]["completions"] == 3
