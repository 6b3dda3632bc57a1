"""`POST /v1/responses`. Every body and event is checked against the SDK's own types."""

import json

import pytest
from aiohttp import web
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.serve.support import QUESTION, SOLUTION, ask, error_of, scripted
from tests.serve.test_answers import PICTURE, TOOLS, WRONG, calls
from tot import Completion, FunctionModel, ModelError

EVENT = TypeAdapter(ResponseStreamEvent)
FLAT_TOOLS = [{"type": "function", **tool["function"]} for tool in TOOLS]
both_ways = pytest.mark.parametrize("stream", [False, True])


async def post(client, model="default", input="What is 6 * 7?", **fields):
    return await client.post("/responses", json={"model": model, "input": input, **fields})


def events_of(response):
    assert response.headers["content-type"] == "text/event-stream", response.text
    events = []
    for block in response.text.removesuffix("\n\n").split("\n\n"):
        if block != ": ping":
            name, data = block.split("\n")
            events.append(event := EVENT.validate_json(data.removeprefix("data: "), strict=True))
            assert name == f"event: {event.type}"
    assert [event.sequence_number for event in events] == list(range(len(events)))
    return events


async def respond(client, *args, **fields):
    """Return the response. A stream's events must add up to it."""
    reply = await post(client, *args, **fields)
    assert reply.status_code == 200, reply.text
    if not fields.get("stream"):
        return Response.model_validate_json(reply.text, strict=True)
    first, *events, last = events_of(reply)
    assert (first.type, last.type) == ("response.created", f"response.{last.response.status}")
    for index, item in enumerate(last.response.output):
        added, *inner, done = [e for e in events if getattr(e, "output_index", None) == index]
        assert (added.type, added.item.id) == ("response.output_item.added", item.id)
        assert (done.type, done.item) == ("response.output_item.done", item)
        assert all(event.item_id == item.id for event in inner)
        parts = getattr(item, "content", None) or getattr(item, "summary", ())
        whole = getattr(item, "arguments", "".join(part.text for part in parts))
        assert "".join(getattr(event, "delta", "") for event in inner) == whole
    return last.response


@both_ways
async def test_it_is_the_same_search_as_chat(connect, tmp_path, stream):
    model = scripted(WRONG, *[SOLUTION] * 7, cache_dir=tmp_path)
    client = await connect(model)
    system = {"role": "system", "content": "Be terse."}
    settings = {"seed": 1, "temperature": 0.5, "top_p": 0.9}
    chat = await ask(
        client, messages=[system, *QUESTION], max_tokens=99, reasoning_effort="low", **settings
    )
    sent = len(model.asked)
    response = await respond(
        client,
        instructions="Be terse.",
        max_output_tokens=99,
        reasoning={"effort": "low"},
        stream=stream,
        store=True,
        include=["reasoning.encrypted_content"],
        **settings,
    )
    assert (response.output_text, len(response.output)) == (SOLUTION, 1)
    assert len(model.asked) == sent  # all came from the cache
    assert response.usage.total_tokens == chat.json()["usage"]["total_tokens"]
    assert response.tot["share"] == chat.json()["tot"]["share"]
    assert (await client.get(response.tot["url"])).status_code == 200


async def test_items_become_turns(connect):
    model = scripted("Done.")
    picture = {"type": "input_image", "image_url": PICTURE["image_url"]["url"], "detail": None}
    call = {"type": "function_call", "name": "read", "arguments": "{}"}
    items = [
        {"role": "developer", "content": "Be terse."},
        {"role": "user", "content": [{"type": "input_text", "text": "Look."}, picture]},
        {"type": "reasoning", "summary": [], "encrypted_content": "another server's"},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "OK"}],
        },
        call | {"call_id": "a"},
        call | {"call_id": "b"},
        {"type": "function_call_output", "call_id": "a", "output": "1"},
        {"type": "function_call_output", "call_id": "b", "output": [{"type": "text", "text": "2"}]},
    ]
    await respond(await connect(model), "passthrough", items, tools=FLAT_TOOLS)
    function = {"type": "function", "function": {"name": "read", "arguments": "{}"}}
    assert model.asked[0].messages == [
        {"role": "system", "content": "Be terse."},
        {"role": "user", "content": [{"type": "text", "text": "Look."}, PICTURE]},
        {"role": "assistant", "content": "OK", "tool_calls": [{"id": i} | function for i in "ab"]},
        {"role": "tool", "tool_call_id": "a", "content": "1"},
        {"role": "tool", "tool_call_id": "b", "content": "2"},
    ]
    assert list(model.asked[0].tools) == TOOLS


@both_ways
async def test_samples_vote_on_a_function_call(connect, stream):
    model = scripted(calls("delete"), calls("read", path="é"), calls("read", path="é"))
    choice = {"type": "function", "name": "read"}
    client = await connect(model)
    response = await respond(client, tools=FLAT_TOOLS, tool_choice=choice, stream=stream)
    (call,) = response.output
    assert (call.call_id, call.name, json.loads(call.arguments)) == (
        "call_7",
        "read",
        {"path": "é"},
    )


def cited(response):
    return [{"type": "item_reference", "id": item.id} for item in response.output]


@both_ways
async def test_any_replica_knows_a_reply_that_is_cited_by_its_id(connect, stream):
    first = await respond(await connect(scripted("Héllo?>>")), "cot", QUESTION, stream=stream)
    other = scripted("Yes.")
    await respond(await connect(other), "passthrough", [*QUESTION, *cited(first), *QUESTION])
    assert other.asked[0].messages[1] == {"role": "assistant", "content": "Héllo?>>"}


async def test_a_client_that_stores_nothing_gets_short_ids(connect):
    client = await connect(scripted(SOLUTION))
    response = await respond(client, store=False, client_metadata={"installation": "1"})
    assert len(response.output[0].id) < 64


async def test_leading_system_turns_are_joined(connect):
    client = await connect(model := scripted(SOLUTION))
    developer = {"role": "developer", "content": [{"type": "text", "text": "B"}]}
    await respond(client, "cot", [developer, *QUESTION], instructions="A")
    await ask(client, "cot", [{"role": "system", "content": "A"}, developer, *QUESTION])
    joined = [{"role": "system", "content": "A\n\nB"}]
    assert [each.messages[:-1] for each in model.asked] == [joined, joined]


async def test_a_picture_in_a_result_follows_all_the_results(connect):
    picture = {"type": "input_image", "image_url": PICTURE["image_url"]["url"]}
    call = {"type": "function_call", "name": "read", "arguments": "{}"}
    items = [*QUESTION, call | {"call_id": "a"}, call | {"call_id": "b"}]
    for name, output in (("a", [{"type": "input_text", "text": "1"}, picture]), ("b", "2")):
        items.append({"type": "function_call_output", "call_id": name, "output": output})
    await respond(await connect(model := scripted("Done.")), "cot", items, tools=FLAT_TOOLS)
    first, second, shown = model.asked[0].messages[2:]
    assert (first["content"], second["content"]) == ("1", "2")
    assert (shown["role"], shown["content"][1:]) == ("user", [PICTURE])


@both_ways
@pytest.mark.parametrize("by_id", [False, True])
async def test_a_tool_turns_reasoning_goes_back_and_our_progress_does_not(
    connect, server, stream, by_id
):
    function = {"name": "read", "arguments": "{}"}
    call = {"id": "c", "type": "function", "function": function, "extra_content": {"signed": "x"}}
    turn = {"role": "assistant", "content": "", "reasoning_content": "Hm.", "tool_calls": [call]}
    server.script = [web.json_response({"choices": [{"message": turn}]})]
    client = await connect(server.model())
    asked = {"tools": FLAT_TOOLS, "stream": stream, "reasoning": {"summary": "auto"}}
    first = await respond(client, "cot", QUESTION, **asked)
    assert [part.text[:9] for part in first.output[0].summary] == ["Sample 1:"] * stream
    result = {"type": "function_call_output", "call_id": "c", "output": "42"}
    output = cited(first) if by_id else first.to_dict()["output"]
    await respond(client, "cot", [*QUESTION, *output, result], **asked)
    assert server.requests[-1]["messages"][1] == turn


async def test_a_json_format_is_sent_on_and_held_to(connect, server):
    server.reply = lambda prompt, n: '{"n": 1}' if n == 2 else '{"n": "x"}'
    schema = {"properties": {"n": {"type": "integer"}}}
    named = {"name": "count", "strict": True, "schema": schema}
    text = {"format": {"type": "json_schema", **named}}
    response = await respond(await connect(server.model()), "self_consistency k=3", text=text)
    assert json.loads(response.output_text) == {"n": 1}
    assert server.requests[0]["response_format"]["json_schema"] == named


@both_ways
async def test_a_reply_that_was_cut_short_is_incomplete(connect, stream):
    client = await connect(scripted(Completion("Once upon a", truncated=True)))
    response = await respond(client, stream=stream)
    assert (response.status, response.output_text) == ("incomplete", "Once upon a")
    assert response.incomplete_details.reason == "max_output_tokens"


async def test_a_stream_that_fails_midway_says_so_twice(connect):
    def reply(request):
        if "Verdict" in request.prompt:
            raise ModelError("no credit")
        return "A first step."

    client = await connect(FunctionModel(reply))
    *_, error, failed = events_of(
        await post(client, "beam", stream=True, reasoning={"summary": "auto"})
    )
    assert (error.type, error.code) == ("error", "upstream_error")
    assert (failed.type, failed.response.error.message) == ("response.failed", error.message)


def says(*content):
    return {"input": [{"role": "user", "content": list(content)}]}


@pytest.mark.parametrize(
    ("fields", "param", "advice"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "Send all of it"),
        ({"conversation": "conv_1"}, "conversation", "Send all of it"),
        ({"input": [{"type": "item_reference", "id": "x"}]}, "input[0]", "'store' to false"),
        ({"tools": [{"type": "web_search"}]}, "tools", "as a function"),
        ({"tools": [{"type": "function"}]}, "tools", "name"),
        ({"tool_choice": {"type": "file_search"}}, "tool_choice", "as a function"),
        ({"background": True}, "background", "not supported"),
        ({"model": "passthrough", "n": 2}, "n", "chat"),
        ({"include": ["message.output_text.logprobs"]}, "top_logprobs", "chat"),
        ({"input": []}, "input", "'input'"),
        ({"input": [{"role": "system", "content": "Hi"}]}, "input", "'input' has none"),
        ({"input": [{"type": "function_call"}]}, "input[0]", "whole"),
        (says({"type": "input_image", "image_url": "a.png"}), "input[0]", "data:"),
        (says({"type": "input_file", "file_id": "f"}), "input[0]", "only text"),
        ({"max_output_tokens": 0}, "max_output_tokens", "'max_output_tokens'"),
        ({"model": "beam", "text": {"format": {"type": "json_object"}}}, "text.format", "beam"),
    ],
)
async def test_what_cannot_be_honoured_is_refused_by_its_own_name(connect, fields, param, advice):
    model = scripted(SOLUTION)
    error = error_of(await post(await connect(model), **fields), 400)
    assert (error["param"], advice in error["message"], model.asked) == (param, True, [])
