"""Conversations, prefill, logprobs and tools, from `ctx.complete` to the model and back."""

import pytest

from tot import (
    Budget,
    Completion,
    FunctionModel,
    InputError,
    Model,
    Price,
    Reply,
    Sample,
    Task,
    TokenLogprob,
    ToolCall,
    Usage,
    Value,
    solve,
)
from tot.core.calls import with_tool_calls

CHAT = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "Go on"},
]


def weather(city: str, days: int = 1) -> str:
    """Tell the weather."""


class OnePrompt(Model):
    def __init__(self, text="ok", cost=None, **options):
        super().__init__("mine", cache=False, **options)
        self.text, self.cost, self.requests = text, cost, []

    async def complete(self, request):
        self.requests.append(request)
        usage = Usage(prompt_tokens=10, completion_tokens=5)
        return Reply([Completion(self.text)] * request.n, usage=usage, cost=self.cost)


async def ask(model, prompt, budget=None, **settings):
    replies = []

    async def generator(state, ctx):
        replies.extend(await ctx.complete(prompt, **settings))
        return []

    return await solve(
        Task(root=0, depth=1, generator=generator), model=model, budget=budget
    ), replies


async def test_every_field_reaches_the_model_and_comes_back_from_the_cache(tmp_path):
    said = Completion(
        "so",
        logprobs=(TokenLogprob("so", -0.5, {"so": -0.5, "no": -1.0}),),
        tool_calls=(ToolCall("1", "weather", {"city": "Oslo"}),),
    )
    settings = {
        "prefill": "And",
        "logprobs": 2,
        "tools": [weather],
        "top_p": 0.9,
        "extra": {"a": 1},
    }
    for offline in (False, True):
        model = FunctionModel(lambda request: said, cache_dir=tmp_path, offline=offline)
        result, replies = await ask(model, CHAT, **settings)
        assert replies == [said]
    request = result.calls[0].request
    assert (request.messages, request.prompt, request.prefill) == (CHAT, "Go on", "And")
    tool = request.tools[0]["function"]
    assert (tool["name"], tool["description"]) == ("weather", "Tell the weather.")
    assert tool["parameters"]["required"] == ["city"]


async def test_a_list_with_one_user_turn_is_the_same_request_as_its_text():
    turns = [{"role": "system", "content": "Be brief."}, CHAT[0]]
    as_list, as_text = OnePrompt(), OnePrompt()
    await ask(as_list, turns)
    await ask(as_text, "Hi", system="Be brief.")
    assert as_list.requests == as_text.requests


async def test_a_last_turn_from_the_assistant_is_a_prefill():
    result, _ = await ask(FunctionModel(str), CHAT[:2])
    assert (result.calls[0].request.prompt, result.calls[0].request.prefill) == ("Hi", "Hello")


async def test_samples_are_numbered_for_each_conversation():
    async def generator(state, ctx):
        for prompt in (CHAT, "Go on", CHAT):
            await ctx.complete(prompt)
        return []

    result = await solve(Task(root=0, depth=1, generator=generator), model=FunctionModel(str))
    assert [call.request.index for call in result.calls] == [0, 0, 1]


@pytest.mark.parametrize(
    ("prompt", "named"),
    [([], "from the user"), ([{"role": "robot"}], "message 1"), ([{"role": "user"}], "content")],
)
async def test_a_malformed_conversation_is_refused(prompt, named):
    with pytest.raises(InputError, match=named):
        await ask(FunctionModel(str), prompt)


async def test_a_model_that_would_ignore_a_history_is_refused():
    model = OnePrompt()
    with pytest.raises(InputError, match="add 'history' to its `supports`"):
        await ask(model, CHAT)
    assert not model.requests


async def test_a_model_without_tools_gets_them_as_text():
    model = OnePrompt('<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>')
    result, [reply] = await ask(model, "Hi", tools=[weather])
    [sent], [call] = model.requests, reply.tool_calls
    assert not sent.tools and '"weather"' in sent.system
    assert (call.name, call.arguments) == ("weather", {"city": "Oslo"})
    assert any("written in the prompt" in note for note in result.notes)


async def test_what_else_a_model_lacks_is_worked_around_with_a_note():
    model = OnePrompt("Step 1: add")
    result, [reply] = await ask(model, "Sum?", prefill="Step 1:", logprobs=3, top_p=0.5)
    assert "Your reply so far:\nStep 1:" in model.requests[0].prompt
    assert (reply.text, reply.logprobs) == (" add", None)
    assert [
        word in note
        for word, note in zip(["prefill", "logprobs", "top_p"], result.notes, strict=True)
    ] == [True] * 3


async def test_broken_tool_arguments_are_counted_and_never_offered_as_a_call():
    said = with_tool_calls(Completion(""), [("1", "weather", '{"city": '), ("2", "now", "")])
    result, [reply] = await ask(FunctionModel(lambda request: said), "Hi", tools=[weather])
    assert reply.tool_calls == (ToolCall("2", "now", {}),)
    assert (reply.broken_tool_calls, result.unparsed, result.empty) == (
        ('weather({"city": )',),
        1,
        0,
    )


@pytest.mark.parametrize(
    ("prompt", "settings"),
    [
        ([{"role": "user", "content": "x" * 2000}, *CHAT[1:]], {}),
        ("Hi", {"tools": [{"name": "f", "description": "x" * 2000}]}),
        ("Hi", {"prefill": "x" * 2000}),
    ],
)
async def test_all_that_the_model_reads_counts_against_the_budget(prompt, settings):
    result, _ = await ask(FunctionModel(str), prompt, Budget(tokens=1500), max_tokens=9, **settings)
    assert (result.calls, result.stop_reason) == ([], "budget")


@pytest.mark.parametrize(
    ("budget", "limits"),
    [(Budget(tokens=366), [300]), (Budget(dollars=0.000466), [200]), (Budget(tokens=100), [])],
)
async def test_a_reply_is_shortened_to_fit_the_budget_if_that_leaves_a_usable_call(budget, limits):
    model = OnePrompt(price=Price(1, 2))
    result, _ = await ask(model, "Hi", budget)
    assert [request.max_tokens for request in model.requests] == limits
    assert ("was lowered" if limits else "no longer covers") in result.notes[0]


async def test_offline_a_shortened_call_that_was_never_made_ends_the_search(tmp_path):
    model = FunctionModel(str, cache_dir=tmp_path, offline=True)
    assert (await ask(model, "Hi", Budget(tokens=366)))[0].stop_reason == "budget"


class Listed(OnePrompt):
    def tariff(self):
        return Price(1, 2)


@pytest.mark.parametrize(("cost", "passed"), [(0.01, False), (0.06, True)])
async def test_a_dollar_limit_holds_once_the_first_reply_has_shown_the_real_price(cost, passed):
    model = Listed("sure", cost)
    model.max_samples = 1
    generator = Sample("Go", k=20, max_tokens=5)
    task = Task(root="", depth=1, generator=generator, evaluator=Value("Good?"))
    result = await solve(task, model=model, budget=Budget(dollars=0.05))
    assert result.billed.cost <= max(0.05, cost)
    assert any("limit of $0.05 was passed by $0.01" in note for note in result.notes) == passed
