"""What a call carries there and back, through each real library and each API."""

import base64
import json
import threading

import anyio
import pytest
from aiohttp import web

from tests.models.adapters.provider import Says, complete, langchain_model, pydantic_ai_model, run
from tot import Budget, Image, Price
from tot.core.calls import TokenLogprob, ToolCall
from tot.models.shared import as_model

pytestmark = pytest.mark.slow

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
only_openai = pytest.mark.parametrize("api", ["openai"])
only_anthropic = pytest.mark.parametrize("api", ["anthropic"])


def weather(city: str) -> str:
    """Tell the weather in a city."""
    return "rain"


def turns(body):
    def text(content):
        return content if isinstance(content, str) else "".join(p["text"] for p in content)

    system = [("system", text(body["system"]))] if body.get("system") else []
    return system + [(turn["role"], text(turn["content"])) for turn in body["messages"]]


async def test_tokens_and_the_published_price_are_kept_and_a_rerun_is_free(make, api, provider):
    replies, first = await run(make(), lambda ctx: ctx.sample("Hi", 3), budget=Budget(dollars=1))
    assert replies == ["ok"] * 3
    usage = first.usage
    assert (usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens) == (300, 120, 30)
    price = Price(0.15, 0.6, 0.075) if api == "openai" else Price(1, 5, 0.1)
    assert (usage.cost, usage.estimated) == (pytest.approx(price(usage)), False)

    _, second = await complete(make(key="sk-another-key-0123456789"), n=3)
    assert (second.billed.calls, second.usage, len(provider.requests)) == (0, usage, 3)


@only_anthropic
async def test_cache_writes_cost_more(make, provider):
    provider.script = [Says(cache_writes=60)]
    _, result = await complete(make())
    assert result.usage.cost == pytest.approx((60 * 1.25 + 40 * 0.1 + 10 * 5) / 1e6)


async def test_samples_are_sent_at_once(make, provider):
    all_arrived = threading.Barrier(4, timeout=60)
    provider.reply = lambda body: Says(str(all_arrived.wait()))
    replies, _ = await complete(make(), n=4)
    assert sorted(each.text for each in replies) == ["0", "1", "2", "3"]


@only_openai
async def test_a_fixed_seed_varies_with_the_sample(make, provider):
    await complete(make(seed=7), n=3)
    assert sorted(body["seed"] for body in provider.requests) == [7, 8, 9]


@only_openai
async def test_a_fixed_seed_varies_with_the_searchs_seed(make, provider):
    for seed in (0, 1):
        await run(make(seed=7), lambda ctx: ctx.sample("Hi", 3), seed=seed)
    assert len({body["seed"] for body in provider.requests}) == 6


async def test_the_calls_settings_come_before_the_models_own(make, api, provider):
    model = make(temperature=0.1, max_tokens=5000)
    await complete(model, temperature=0.7, max_tokens=20, stop=["END"], extra={"min_p": 0.05})
    await complete(make(top_p=0.1), top_p=0.5)
    first, second = provider.requests
    limit, stop = {
        "openai": ("max_completion_tokens", "stop"),
        "anthropic": ("max_tokens", "stop_sequences"),
    }[api]
    assert [first[k] for k in ("temperature", limit, stop, "min_p")] == [0.7, 20, ["END"], 0.05]
    assert [second.get(k) for k in ("top_p", limit, stop, "min_p")] == [0.5, 1024, None, None]


@only_anthropic
async def test_a_blank_stop_string_is_applied_here(make, provider):
    provider.script = [Says("one\ntwo")]
    (reply,), _ = await complete(make(), stop=["\n"])
    assert reply.text == "one"
    assert "stop_sequences" not in provider.requests[0]


async def test_a_conversation_arrives_turn_by_turn(make, provider):
    chat = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello"), ("user", "Go on")]
    await complete(make(), [{"role": role, "content": text} for role, text in chat])
    assert turns(provider.requests[0]) == chat


async def test_a_picture_arrives(make, provider):
    await complete(make(), "What is this?", images=[Image(b"pixels", "image/png")])
    sent = json.dumps(provider.requests[0]["messages"])
    assert base64.b64encode(b"pixels").decode() in sent
    assert "image/png" in sent
    assert "What is this?" in sent


async def test_a_tool_is_called_and_its_result_goes_back(make, api, provider):
    async def converse(ctx):
        chat = [{"role": "user", "content": "Weather?"}]
        (first,) = await ctx.complete(chat, tools=[weather])
        result = {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "rain"}
        return first, *await ctx.complete([*chat, first.message, result], tools=[weather])

    call = ("weather", '{"city": "Oslo"}')
    provider.script = [Says("Wait.", thinking="Hmm.", calls=[call]), Says("It rains.")]
    (first, second), _ = await run(make(), converse)
    assert first.tool_calls == (ToolCall("id0", "weather", {"city": "Oslo"}),)
    assert second.text == "It rains."
    assert "Tell the weather in a city." in json.dumps(provider.requests[0]["tools"])
    _, called, answered = provider.requests[1]["messages"]
    if api == "openai":
        assert json.loads(called["tool_calls"][0]["function"]["arguments"]) == {"city": "Oslo"}
        assert answered == {"role": "tool", "tool_call_id": "id0", "content": "rain"}
    else:
        assert [part["type"] for part in called["content"]] == ["thinking", "text", "tool_use"]
        assert called["content"][0]["signature"] == "signed"
        assert answered["content"][0]["tool_use_id"] == "id0"

    assert (await run(make(), converse))[0] == (first, second)
    assert len(provider.requests) == 2


@only_openai
async def test_broken_arguments_are_counted(make, provider):
    provider.script = [Says("", calls=[("weather", "city: Oslo")])]
    (reply,), result = await complete(make(), tools=[weather])
    assert (reply.tool_calls, reply.broken_tool_calls) == ((), ("weather(city: Oslo)",))
    assert result.calls[0].unparsed == (0,)


async def test_a_schema_is_sent_and_a_truncated_reply_is_kept(make, api, provider):
    provider.script = [Says('{"n":', truncated=True)]
    (reply,), _ = await complete(make(), json_schema=SCHEMA)
    assert (reply.text, reply.truncated) == ('{"n":', True)
    (body,) = provider.requests
    form = (
        body["response_format"]["json_schema"]
        if api == "openai"
        else body["output_config"]["format"]
    )
    assert form["schema"]["properties"]["n"]["type"] == "integer"


@only_anthropic
async def test_a_prefill_is_continued(make, provider):
    provider.script = [Says(" add")]
    (reply,), result = await complete(make(), prefill="Step 1: ")
    assert turns(provider.requests[0])[-1] == ("assistant", "Step 1:")
    assert reply.text == "add"
    assert not any("prefill" in note for note in result.notes)


@only_openai
async def test_without_prefill_the_model_is_asked_to_go_on(make, provider):
    provider.script = [Says("Step 1: add")]
    (reply,), result = await complete(make(), prefill="Step 1:")
    assert [role for role, _ in turns(provider.requests[0])] == ["user", "assistant", "user"]
    assert reply.text == " add"
    assert any("prefill" in note for note in result.notes)


async def test_logprobs_come_back_or_a_note_says_why_not(make, api):
    (reply,), result = await complete(make(), logprobs=2)
    if api == "openai":
        assert reply.logprobs == (TokenLogprob("ok", -0.25, {"ok": -0.25, "no": -1.5}),)
    else:
        assert reply.logprobs is None
        assert any("logprobs" in note for note in result.notes)


@only_anthropic
async def test_reasoning_is_set_apart(make, provider):
    provider.script = [Says("4", thinking="2 + 2")]
    (reply,), _ = await complete(make())
    assert (reply.text, reply.reasoning) == ("4", "2 + 2")


@only_openai
async def test_reasoning_tokens_are_counted(make, provider):
    provider.script = [Says("4", thinking="2 + 2")]
    _, result = await complete(make())
    assert result.usage.reasoning_tokens == 4


@pytest.mark.parametrize("api", ["responses"])
async def test_openais_responses_api_works_too(make, library, provider):
    provider.script = [Says("one. two"), Says("{", truncated=True), Says(calls=[("weather", "{}")])]
    model = make()
    (stopped,), result = await complete(model, stop=["."], max_tokens=20)
    (cut,), _ = await complete(model, json_schema=SCHEMA)
    (called,), _ = await complete(model, tools=[weather])
    (scored,), noted = await complete(model, logprobs=1)
    assert (stopped.text, result.usage.tokens, result.usage.cached_tokens) == ("one", 110, 40)
    assert (cut.text, cut.truncated) == ("{", True)
    assert called.tool_calls == (ToolCall("id0", "weather", {}),)
    if library == "pydantic-ai":
        assert scored.logprobs == (TokenLogprob("ok", -0.25, {"ok": -0.25}),)
    else:
        assert any("logprobs" in note for note in noted.notes)
    assert provider.requests[0]["max_output_tokens"] == 20
    assert provider.requests[1]["text"]["format"]["type"] == "json_schema"


@pytest.mark.parametrize("reasoning", ["My plan.", ""])
async def test_deepseeks_reasoning_goes_back_through_pydantic_ai(server, reasoning):
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.deepseek import DeepSeekProvider

    async def converse(ctx):
        chat = [{"role": "user", "content": "Weather?"}]
        (first,) = await ctx.complete(chat, tools=[weather])
        result = {"role": "tool", "tool_call_id": "a", "content": "rain"}
        await ctx.complete([*chat, first.message, result], tools=[weather])

    def says(**message):
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
        about = {"id": "c", "object": "chat.completion", "created": 1, "model": "m"}
        return web.json_response({**about, "choices": [choice]})

    call = {"id": "a", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    server.script = [says(tool_calls=[call], reasoning_content=reasoning), says(content="Wet.")]
    async with AsyncOpenAI(base_url=server.url, api_key="x") as client:
        provider = DeepSeekProvider(openai_client=client)
        await run(OpenAIChatModel("deepseek-v4-flash", provider=provider), converse)
    assert server.requests[1]["messages"][1]["reasoning_content"] == reasoning


async def test_googles_form_of_logprobs_is_read():
    from pydantic_ai.messages import ModelResponse, TextPart
    from pydantic_ai.models.function import FunctionModel

    from tot import Request

    yes, no = {"token": "yes", "log_probability": -0.5}, {"token": "no", "log_probability": -1.0}
    given = {
        "logprobs": {"chosen_candidates": [yes], "top_candidates": [{"candidates": [yes, no]}]}
    }
    model = FunctionModel(lambda *_: ModelResponse([TextPart("yes")], provider_details=given))
    reply = await as_model(model).complete(Request("Hi", logprobs=2))
    assert reply.completions[0].logprobs == (TokenLogprob("yes", -0.5, {"yes": -0.5, "no": -1.0}),)


def test_a_model_serves_one_event_loop_after_another(make, provider):
    model = make(max_retries=0)
    for prompt in ("One", "Two"):
        (reply,), _ = anyio.run(complete, model, prompt)
        assert reply.text == "ok"
    assert len(provider.requests) == 2


async def test_an_agent_can_search_with_its_own_model_and_go_on(provider):
    from pydantic_ai import Agent

    model = pydantic_ai_model("openai", provider.url, max_retries=0)

    async def search() -> str:
        return (await complete(model))[0][0].text

    provider.script = [Says("", calls=[("search", "{}")]), Says("found"), Says("done")]
    assert (await Agent(model, tools=[search]).run("Go")).output == "done"
    assert provider.requests[-1]["messages"][-1]["content"] == "found"


async def test_a_gateways_own_figure_is_the_cost(provider):
    reply = Says().openai({"model": "m"})
    provider.script = [reply | {"usage": reply["usage"] | {"cost": 0.5}}]
    _, result = await complete(langchain_model("openai", provider.url))
    assert result.usage.cost == 0.5


def test_pydantic_ai_runs_on_trio(provider):
    (reply,), _ = anyio.run(complete, pydantic_ai_model("openai", provider.url), backend="trio")
    assert reply.text == "ok"
