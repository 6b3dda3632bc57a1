"""What an application relies on reaches the model, and comes back."""

import json

import pytest
from aiohttp import web
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.serve.support import (
    QUESTION,
    SOLUTION,
    ask,
    choice_of,
    content_of,
    error_of,
    events_of,
    scripted,
)
from tests.serve.test_answers import TOOLS, calls, schema_format
from tot import Budget, Completion, TokenLogprob

RESULT = {"role": "tool", "tool_call_id": "call_7", "content": "42"}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("method", ["cot", "passthrough"])
async def test_a_tool_turns_reasoning_goes_out_and_back(connect, server, method, stream):
    turn = calls("read").message | {"reasoning_content": "Hm.", "thinking_blocks": [{"a": 1}]}
    server.script = [web.json_response({"choices": [{"message": turn}]})]
    client = await connect(server.model())
    response = await ask(client, method, tools=TOOLS, stream=stream)
    if stream:
        deltas = [chunk["choices"][0]["delta"] for chunk in events_of(response)[:-1]]
        got = {name: value for delta in deltas for name, value in delta.items()}
        got["reasoning_content"] = "".join(each.get("reasoning_content", "") for each in deltas)
        del got["tool_calls"][0]["index"]
    else:
        got = choice_of(response)["message"]
    content_of(await ask(client, method, [*QUESTION, got, RESULT], tools=TOOLS))
    assert server.requests[-1]["messages"][1] == turn


@pytest.mark.parametrize("method", ["default", "cot", "passthrough"])
async def test_a_schemas_name_and_strict_reach_the_model(connect, server, method):
    server.reply = lambda prompt, n: '{"a": 1}'
    schema = {"properties": {"a": {"type": "integer"}}}
    named = {"name": "bill", "description": "In euros.", "strict": True, "schema": schema}
    wanted = {"type": "json_schema", "json_schema": named}
    content_of(await ask(await connect(server.model()), method, response_format=wanted))
    assert server.requests[0]["response_format"] == wanted


@pytest.mark.parametrize(("kept", "sent"), [("Hm.", "Hm."), ("", ""), (None, None)])
async def test_even_an_empty_reasoning_goes_back_with_its_call(connect, kept, sent):
    model = scripted("Done.")
    turn = calls("read").message | {"reasoning_content": kept}
    content_of(await ask(await connect(model), "cot", [*QUESTION, turn, RESULT], tools=TOOLS))
    assert model.asked[0].messages[1].get("reasoning_content") == sent


async def test_our_progress_is_no_reasoning(connect):
    turn = {"role": "assistant", "content": "42", "reasoning_content": "Sample 1: 42\n\n"}
    client = await connect(model := scripted("Done."))
    content_of(await ask(client, "cot", [*QUESTION, turn, *QUESTION]))
    assert model.asked[0].messages[1] == {"role": "assistant", "content": "42"}


@pytest.mark.parametrize("method", ["default", "beam", "passthrough"])
@pytest.mark.parametrize(
    "said",
    [
        {"message": "Too much.", "code": "context_length_exceeded"},
        {"message": "the request exceeds the available context size, try increasing it"},
    ],
)
async def test_an_overlong_prompt_keeps_its_code(connect, server, method, said):
    server.script = [web.json_response({"error": said}, status=400) for _ in range(20)]
    client = await connect(server.model())
    error = error_of(await ask(client, method), 400)
    assert (error["code"], error["param"]) == ("context_length_exceeded", "messages")
    assert "prompt is too long" in error["message"]  # LiteLLM goes by these words
    error = error_of(await client.post("/responses", json={"model": method, "input": "Hi"}), 400)
    assert (error["code"], error["param"]) == ("context_length_exceeded", "input")


@pytest.mark.parametrize("name", ["my-model", "a-lab/Model-8B", "My Model.gguf"])
async def test_the_served_models_own_name_is_listed(connect, name):
    client = await connect(scripted(SOLUTION, name=name))
    assert name in [each["id"] for each in (await client.get("/models")).json()["data"]]
    assert (await client.get(f"/models/{name}")).json()["id"] == name
    assert (await ask(client, name)).json()["model"] == name


async def test_the_passthrough_sends_on_any_field(connect, server):
    fields = {"guided_choice": ["a"], "chat_template_kwargs": {"think": False}, "ignore_eos": False}
    client = await connect(server.model())
    content_of(await ask(client, "passthrough", **fields))
    assert server.requests[0].items() >= fields.items()
    assert "passthrough" in error_of(await ask(client, **fields), 400)["message"]


@pytest.mark.parametrize(
    "field",
    [{"best_of": 9}, {"n_predict": 9_999}, {"models": ["dear"]}, {"api_base": "x"}, {"n": 65}],
)
async def test_the_passthrough_is_no_way_round_the_limits(connect, field):
    model = scripted(SOLUTION)
    error = error_of(await ask(await connect(model), "passthrough", **field), 400)
    assert ([error["param"]], model.asked) == (list(field), [])


async def test_the_passthrough_gives_several_choices_and_logprobs(connect):
    token = TokenLogprob("a", -0.5, {"a": -0.5, "b": float("-inf")})
    model = scripted(Completion("a", logprobs=(token,)), Completion("b", logprobs=()))
    client = await connect(model)
    asked = {"n": 2, "logprobs": True, "top_logprobs": 2}
    first, second = ChatCompletion(**(await ask(client, "passthrough", **asked)).json()).choices
    assert (first.message.content, second.message.content, second.index) == ("a", "b", 1)
    assert [each.logprob for each in first.logprobs.content[0].top_logprobs] == [-0.5, -9999]
    assert model.asked[0].logprobs == 2
    chunks = events_of(await ask(client, "passthrough", stream=True, **asked))[:-1]
    choices = [ChatCompletionChunk(**chunk).choices[0] for chunk in chunks]
    assert [(c.index, c.delta.content) for c in choices if c.delta.content] == [(0, "a"), (1, "b")]


@pytest.mark.parametrize("method", ["default", "beam"])
async def test_fields_that_change_no_reply_are_dropped(connect, method):
    model = scripted(SOLUTION)
    fields = {"store": True, "service_tier": "priority", "prompt_cache_retention": "24h"}
    content_of(await ask(await connect(model), method, **fields))
    assert model.asked[0].extra is None


@pytest.mark.parametrize("temperature", [0, 0.7])
async def test_one_note_does_not_hide_another(connect, temperature):
    client = await connect(scripted(SOLUTION), budget=Budget(calls=5))
    notes = (await ask(client, "default calls=500", temperature=temperature)).json()["tot"]["notes"]
    assert any("cannot be raised" in note for note in notes)
    assert any("temperature 0" in note for note in notes) == (temperature == 0)


@pytest.mark.parametrize(
    ("field", "fit", "unfit"),
    [
        ({"multipleOf": 0.01}, 19.99, 19.999),
        ({"pattern": r"^(\w+\s?)*$"}, "A title", "A title of a good many words, with a comma" * 2),
    ],
)
async def test_a_schema_that_trips_other_validators_is_served(connect, field, fit, unfit):
    model = scripted(*[json.dumps({"a": value}) for value in (unfit, unfit, fit)])
    wanted = schema_format({"properties": {"a": field}})
    response = await ask(await connect(model), "self_consistency k=3", response_format=wanted)
    assert json.loads(content_of(response)) == {"a": fit}
