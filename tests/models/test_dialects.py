"""Conversations, prefill, logprobs, tools, top_p, extra and grammars, on every profile."""

import json

import pytest
from aiohttp import web

from tests.models import profiles
from tests.models.helpers import ask, completion, converse, error, numbered, replies, texts
from tests.models.profiles import KEY, PROFILES
from tot import Completion, ModelError, OpenAIModel, Request, ToolCall
from tot.models.openai.endpoint import Endpoint

CHAT = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "Go on"},
]
GRAMMAR = 'root ::= "ok"'


def get_weather(city: str) -> str:
    """Tell the weather."""
    return "rain"


@pytest.fixture(params=PROFILES)
def profile(request, server):
    server.profile = request.param()
    server.reply = lambda prompt, choice: " one two"
    return server.profile


def model_of(server, profile=None, **options):
    """OpenRouter is known by its address, which a loopback server does not have."""
    server.profile = profile or server.profile
    if isinstance(server.profile, profiles.OpenRouter):
        options.setdefault("quirks", {"dialect": "openrouter"})
    return server.model(api_key=KEY, **options)


def notes_with(words, result):
    return sum(words in note for note in result.notes)


async def test_a_conversation_is_sent_whole_with_top_p_and_extra(server, profile):
    settings = {"system": "Be brief.", "temperature": 0.5, "top_p": 0.9, "extra": {"min_p": 0.05}}
    result = await ask(model_of(server, extra={"user": "me"}), CHAT, **settings)
    body = server.requests[-1]
    assert body["messages"] == [{"role": "system", "content": "Be brief."}, *CHAT]
    assert all((each["min_p"], each["user"]) == (0.05, "me") for each in server.requests)
    sent = (body.get("top_p"), notes_with("top_p", result))
    assert sent == ((0.9, 0) if profile.takes_top_p else (None, 1))


async def test_a_prefill_is_continued_and_not_repeated(server, profile):
    result = await ask(model_of(server), *numbered(3), n=2, prefill="Step 1:\nSo", stop=["\n"])
    assert [text.strip() for text in texts(result)] == ["one two"] * 6
    last_roles = {body["messages"][-1]["role"] for body in server.requests}
    assert last_roles == {"assistant" if profile.takes_prefill else "user"}
    assert notes_with("in a user turn to go on", result) == (not profile.takes_prefill)
    assert server.listings <= 1


@pytest.mark.parametrize("wanted", [0, 3, 25])
async def test_logprobs_are_those_of_the_text_or_none_with_a_note(server, profile, wanted):
    for offline in (False, True):
        result = await ask(model_of(server, offline=offline), logprobs=wanted)
        [reply] = replies(result)
        assert notes_with("no logprobs", result) == (not profile.gives_logprobs)
        if not profile.gives_logprobs:
            assert reply.logprobs is None
            continue
        assert [(t.token, t.logprob) for t in reply.logprobs] == [(" one", -0.5), (" two", -0.5)]
        most = wanted if isinstance(profile, profiles.LlamaCpp) else min(wanted, 20)
        assert [len(token.top) for token in reply.logprobs] == [most, most]
        assert offline or notes_with("at most 20", result) == (most < wanted)


async def test_a_tools_result_goes_back_and_a_rerun_sends_nothing(server, profile):
    async def talk(ctx):
        history = [{"role": "user", "content": "Weather in Oslo?"}]
        [first] = await ctx.complete(history, tools=[get_weather], stop=["END"])
        [call] = first.tool_calls
        assert (call.name, call.arguments) == ("get_weather", {"city": "Oslo"})
        assert first.message["tool_calls"][0]["id"] == call.id != ""
        history += [first.message, {"role": "tool", "tool_call_id": call.id, "content": "rain"}]
        [second] = await ctx.complete(history, tools=[get_weather])
        [third] = await ctx.complete("Sum up.", prefill="So", logprobs=1, grammar=GRAMMAR)
        return first, second, third

    said, result = await converse(model_of(server), talk)
    assert (said[1].text.strip(), result.empty, result.failed) == ("one two", 0, 0)
    sent = len(server.requests)
    assert (await converse(model_of(server), talk))[0] == said
    assert len(server.requests) == sent


async def test_a_grammar_goes_only_where_it_is_taken(server, profile):
    model, takes_it = model_of(server), isinstance(profile, profiles.LlamaCpp)
    result = await ask(model, grammar=GRAMMAR)
    assert server.requests[-1].get("grammar") == (GRAMMAR if takes_it else None)
    assert notes_with("grammar", result) == (not takes_it)
    for beside in ({"tools": [get_weather]}, {"json_schema": {"title": "JSON"}}):
        result = await ask(model, grammar=GRAMMAR, **beside)
        assert "grammar" not in server.requests[-1] and notes_with("grammar", result) == 1


@pytest.mark.parametrize("kind", [profiles.VLLM, profiles.SGLang, profiles.LlamaCpp])
async def test_a_server_that_lists_no_owner_is_known_once_it_has_replied(server, kind):
    model = model_of(server, kind())
    server.profile.owner = "a proxy"
    first = await ask(model, "first", prefill="So")
    assert notes_with("name its dialect in quirks", first) == 1
    second = await ask(model, "second", prefill="So")
    assert (texts(second), second.notes) == (["ok"], [])
    assert server.requests[-1]["messages"][-1] == {"role": "assistant", "content": "So"}


@pytest.mark.parametrize("quirks", [{"dialect": "vllm"}, {"prefill": "continue_final_message"}])
async def test_the_way_to_prefill_can_be_named(server, quirks):
    model = model_of(server, profiles.VLLM(), quirks=quirks)
    server.profile.owner = "a proxy"
    result = await ask(model, prefill="So")
    assert (texts(result), result.notes) == (["ok"], [])


async def test_a_dialect_is_not_remembered_for_the_next_server_at_that_port(server):
    await ask(model_of(server, profiles.VLLM()), "first", prefill="So")
    assert texts(await ask(model_of(server, profiles.Ollama()), "second", prefill="So")) == ["ok"]


@pytest.mark.parametrize(
    ("url", "dialect"),
    [
        ("https://api.openai.com/v1", "openai"),
        ("https://mine.openai.azure.com", "openai"),
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("https://api.deepseek.com/beta", "deepseek"),
        ("http://localhost:8000/v1", None),
    ],
)
def test_hosted_services_are_known_by_their_address(url, dialect):
    assert Endpoint(url).service == dialect


async def test_a_rejected_prefill_becomes_a_user_turn(server):
    server.script = [error(400, "prefix is only available when using beta api")]
    result = await ask(model_of(server, profiles.DeepSeek()), prefill="So")
    assert (texts(result), notes_with("takes no prefill", result)) == (["ok"], 1)


@pytest.mark.parametrize(
    ("dialect", "prefill", "written", "text"),
    [
        ("vllm", "1", "11", "11"),
        ("llama.cpp", "1", "111", "11"),
        ("llama.cpp", " So: ", "So:\nyes", "\nyes"),
        ("llama.cpp", "So:", " yes", " yes"),
        ("openai", "So:", "So: yes", " yes"),
    ],
)
async def test_only_a_repeated_prefill_is_taken_off(server, dialect, prefill, written, text):
    server.script = [completion(written)]
    assert texts(await ask(server.model(quirks={"dialect": dialect}), prefill=prefill)) == [text]


async def test_openrouter_without_a_provider_for_logprobs_still_answers(server):
    server.script = [error(404, "No endpoints found that can handle the requested parameters.")]
    result = await ask(model_of(server, profiles.OpenRouter()), logprobs=2)
    assert (texts(result), notes_with("no logprobs", result)) == (["ok"], 1)


async def test_the_users_reasoning_effort_stays_and_teaches_nothing_about_other_calls(server):
    model, extra = model_of(server, profiles.OpenAIReasoning()), {"reasoning_effort": "high"}
    result = await ask(model, logprobs=1, temperature=0, extra=extra)
    assert replies(result)[0].logprobs is None and notes_with("temperature", result) == 1
    result = await ask(model, tools=[get_weather], extra=extra)
    assert notes_with("written in the prompt", result) == 1 and model._quirks.tools == "native"
    assert {body["reasoning_effort"] for body in server.requests} == {"high"}
    result = await ask(model, logprobs=1)
    assert replies(result)[0].logprobs and notes_with("without reasoning", result) == 1
    await ask(model, "plain")
    assert "reasoning_effort" not in server.requests[-1]


async def test_a_calls_extra_adds_to_the_models_and_an_override_is_noted(server):
    extra = {"top_p": 0.5, "kwargs": {"a": 1}, "format": {"type": "x", "x": 1}}
    of_call = {"kwargs": {"b": 2}, "format": {"type": "y"}}
    result = await ask(server.model(extra=extra), top_p=0.9, extra=of_call)
    sent = {field: server.requests[0][field] for field in extra}
    assert sent == {"top_p": 0.5, "kwargs": {"a": 1, "b": 2}, "format": {"type": "y"}}
    assert notes_with("top_p in extra", result) == 1


@pytest.mark.parametrize("dialect", ["ollama", "llama.cpp"])
async def test_a_tool_choice_that_will_be_ignored_is_noted(server, dialect):
    extra = {"tool_choice": {"type": "function", "function": {"name": "get_weather"}}}
    result = await ask(server.model(quirks={"dialect": dialect}), tools=[get_weather], extra=extra)
    assert notes_with("ignores", result) == 1 and "tool_choice" in server.requests[0]


@pytest.mark.parametrize("lacking", ["supports_tools", "supports_tool_calls"])
async def test_tools_go_in_the_prompt_where_a_chat_template_would_drop_them(server, lacking):
    async def talk(ctx):
        history = [{"role": "user", "content": "Weather in Oslo?"}]
        [first] = await ctx.complete(history, tools=[get_weather], grammar=GRAMMAR)
        result = {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "rain"}
        await ctx.complete([*history, first.message, result], tools=[get_weather])
        return first.tool_calls[0]

    written = '<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>'
    server.props = {"chat_template_caps": {lacking: False}}
    server.reply = lambda prompt, choice: "Wet." if "rain" in prompt else written
    call, result = await converse(model_of(server, profiles.LlamaCpp()), talk)
    assert (call.name, call.arguments, texts(result)) == (
        "get_weather",
        {"city": "Oslo"},
        ["", "Wet."],
    )
    system, _, earlier, _ = server.requests[-1]["messages"]
    assert "Tell the weather." in system["content"] and earlier["content"] == written
    assert not any(body.keys() & {"tools", "grammar"} for body in server.requests)
    assert notes_with("written in the prompt", result) == notes_with("grammar", result) == 1


NEEDS_NO_EFFORT = "Function tools with reasoning_effort are not supported. Set it to 'none'."
NO_SUCH_EFFORT = "Unsupported value: 'reasoning_effort' does not support 'none' with this model."


@pytest.mark.parametrize(
    ("refusals", "extra"),
    [
        ([NEEDS_NO_EFFORT, NO_SUCH_EFFORT], {"parallel_tool_calls": False}),
        ([NEEDS_NO_EFFORT], {"reasoning_effort": "low"}),
        (["registry/library/gemma does not support tools"], {}),
        (["No endpoints found that support tool use."], {}),
    ],
)
async def test_a_model_that_takes_no_tools_gets_them_as_text(server, refusals, extra):
    server.script = [error(400, refusal) for refusal in refusals]
    server.reply = lambda *_: '<tool_call>{"name": "get_weather", "arguments": {}}</tool_call>'
    for prompt in numbered(2):
        [reply] = replies(await ask(server.model(extra=extra), prompt, tools=[get_weather]))
        assert reply.tool_calls[0].name == "get_weather"
    assert len(server.requests) == len(refusals) + 2
    assert not server.requests[-1].keys() & {"tools", "parallel_tool_calls"}
    assert server.requests[-1].get("reasoning_effort") == extra.get("reasoning_effort")


CALLED = Completion("", tool_calls=(ToolCall("a", "f", {}), ToolCall("b", "f", {}))).message
RESUMED = [CHAT[0], CALLED, *({"role": "tool", "tool_call_id": id, "content": "1"} for id in "ab")]


@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize(
    ("dialect", "refusal", "added"),
    [
        ("deepseek", "The `reasoning_content` must be passed back.", '"reasoning_content": ""'),
        ("gemini", "Function call is missing a thought_signature.", "skip_thought_signature"),
    ],
)
async def test_a_call_that_the_model_did_not_write_gets_what_it_needs(
    server, dialect, refusal, added, is_known
):
    server.script = [] if is_known else [error(400, refusal)]
    result = await ask(server.model(quirks={"dialect": dialect} if is_known else {}), RESUMED)
    assert texts(result) == ["ok"] and json.dumps(server.requests[-1]).count(added) == 1
    assert list(result.calls[0].request.conversation) == RESUMED


async def test_empty_reasoning_stays_with_a_call(server):
    server.script = [completion("", tool_calls=CALLED["tool_calls"], reasoning_content="")]
    [reply] = replies(await ask(server.model(), tools=[get_weather]))
    assert reply.message["reasoning_content"] == ""


async def test_a_user_turn_may_be_refused_straight_after_a_tools_result(server):
    server.script = [error(400, "Unexpected role 'user' after role 'tool'")]
    await ask(server.model(), [*RESUMED, CHAT[2]])
    roles = [turn["role"] for turn in server.requests[-1]["messages"]]
    assert roles[-3:] == ["tool", "assistant", "user"]


async def test_a_schemas_options_are_sent_and_are_part_of_the_key(server):
    options = {"name": "Invoice", "strict": True}
    for given in (None, options, options):
        await ask(server.model(), json_schema={"type": "object"}, schema_options=given)
    plain, strict = (body["response_format"]["json_schema"] for body in server.requests)
    assert (plain["name"], strict) == ("reply", plain | options)


async def test_rejected_tools_are_never_left_out(server):
    server.script = [error(400, '"auto" tool choice requires --enable-auto-tool-choice')]
    with pytest.raises(ModelError, match="enable-auto-tool-choice"):
        await ask(server.model(), tools=[get_weather], system="Be brief.")
    assert len(server.requests) == 1


async def test_rejected_system_messages_join_the_turns_after_them(server):
    server.script = [error(400, "System role not supported")]
    chat = [*CHAT[:2], {"role": "developer", "content": "In French."}, CHAT[2]]
    await ask(server.model(), chat, system="Be brief.")
    contents = [turn["content"] for turn in server.requests[-1]["messages"]]
    assert contents == ["Be brief.\n\nHi", "Hello", "In French.\n\nGo on"]


async def test_tool_calls_are_kept_though_broken_or_asked_for_in_extra(server):
    calls = [
        {"id": "a", "function": {"name": "move", "arguments": {"to": KEY}}},
        {"id": "b", "function": {"name": "move", "arguments": '{"to": '}},
    ]
    server.script = [completion(None, tool_calls=calls)]
    result = await ask(server.model(api_key=KEY, extra={"tools": [{"name": "move"}]}))
    [reply] = replies(result)
    assert [call.arguments for call in reply.tool_calls] == [{"to": "[hidden]"}]
    assert (reply.broken_tool_calls, result.unparsed, result.empty) == (('move({"to": )',), 1, 0)


@pytest.mark.parametrize(
    ("text", "tokens", "read"),
    [
        ("a", [("a", None)], [("a", -9999)]),
        ("a", [("a", -3.4e38)], [("a", -9999)]),
        ("", [("<eos>", -1)], [("<eos>", -1)]),
        ("é", [("\\xc3", -1), ("\\xa9", -2)], [("\\xc3", -1), ("\\xa9", -2)]),
        ("ab", [("a", -1), ("b", "likely")], None),
        ("a", [], None),
    ],
)
async def test_odd_logprobs(server, text, tokens, read):
    content = [{"token": token, "logprob": logprob} for token, logprob in tokens]
    choice = {"message": {"content": text}, "logprobs": {"content": content}}
    server.script = [web.json_response({"choices": [choice]})]
    [reply] = replies(await ask(server.model(), logprobs=1))
    assert (reply.logprobs and [(each.token, each.logprob) for each in reply.logprobs]) == read


async def test_a_server_with_no_list_of_models_is_asked_to_go_on(server):
    url = server.url.replace("/v1", "/openai/deployments/any")
    async with OpenAIModel("any", base_url=url) as model:
        for prompt in "ab":
            reply = await model.complete(Request(prompt, prefill="So"))
            assert reply.completions[0].text == "ok" and "not known" in reply.notes[0]
