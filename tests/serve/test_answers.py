"""What a request gets."""

import json

import pytest

from tests.serve.support import (
    QUESTION,
    SOLUTION,
    ask,
    choice_of,
    content_of,
    error_of,
    events_of,
    prefers,
    scripted,
)
from tot import Completion, FunctionModel, Task, Thought, ToolCall
from tot.models.cache import clear_cache, describe_cache
from tot_tasks.game24 import Game24Domain

WRONG = "It is 7 + 6.\nAnswer: 13"
HISTORY = [
    {"role": "system", "content": "You are terse."},
    {"role": "user", "content": "My name is Ada."},
    {"role": "assistant", "content": "Hello, Ada."},
]
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
    for name in ("read", "delete")
]
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def calls(name, **arguments):
    return Completion("", tool_calls=(ToolCall("call_7", name, arguments),))


def called(response):
    choice = choice_of(response)
    assert (choice["finish_reason"], choice["message"]["content"]) == ("tool_calls", None)
    (call,) = choice["message"]["tool_calls"]
    return call["function"]["name"], json.loads(call["function"]["arguments"])


def schema_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "n", "strict": True, "schema": schema}}


@pytest.mark.parametrize(
    "method",
    ["default", "function", "self_consistency k=3", "self_consistency k=9 until=0.9", "best_of_k"],
)
async def test_the_reply_is_the_winning_solution_in_full(connect, method):
    model = scripted(WRONG, SOLUTION, SOLUTION, judge=prefers("42"))
    assert content_of(await ask(await connect(model), method)) == SOLUTION
    assert bool(model.judged) == (method == "best_of_k")


@pytest.mark.parametrize(
    "method", ["default", "io", "cot", "refine k=1", "beam b=2", "passthrough"]
)
async def test_the_history_and_the_settings_reach_the_model(connect, method):
    model = scripted(SOLUTION)
    echoed = {**HISTORY[2], "reasoning_content": "Sample 1: ...", "tool_calls": None}
    settings = {"temperature": 0.25, "top_p": 0.5, "max_completion_tokens": 80, "user": "u"}
    messages = [*HISTORY[:2], echoed, *QUESTION]
    response = await ask(await connect(model), method, messages, presence_penalty=1, **settings)
    assert content_of(response) == SOLUTION
    assert all(request.messages[:3] == HISTORY for request in model.asked)
    first = model.asked[0]
    assert "What is 6 * 7?" in first.prompt
    assert (first.temperature, first.top_p, first.extra) == (0.25, 0.5, {"presence_penalty": 1})
    assert first.max_tokens == (20 if method == "beam b=2" else 80)


async def test_the_passthrough_adds_nothing(connect):
    model = scripted("A title", "Another")
    assert content_of(await ask(await connect(model), "passthrough")) == "A title"
    assert [(each.messages, each.temperature) for each in model.asked] == [(QUESTION, None)]


@pytest.mark.parametrize("small", [False, True])
async def test_pictures_reach_the_model(connect, small):
    model = scripted(SOLUTION)
    model.small = small
    parts = [{"type": "text", "text": "How many?"}, PICTURE]
    content_of(await ask(await connect(model), messages=[{"role": "user", "content": parts}]))
    assert model.asked[0].messages[0]["content"][:2] == parts


async def test_a_tree_gives_all_its_steps(connect):
    def reply(request):
        if "Verdict" in request.prompt:
            return "Verdict: sure"
        return "Six sevens." if "(none)" in request.prompt else "So 42.\nAnswer: 42"

    response = await ask(await connect(FunctionModel(reply)), "beam b=4")
    assert content_of(response) == "Six sevens.\n\nSo 42.\nAnswer: 42"


@pytest.mark.parametrize(
    ("method", "reply"), [("default", "Good day to you."), ("self_consistency k=3", "Hello!")]
)
async def test_where_no_two_agree_the_model_judges_but_not_in_the_baseline(connect, method, reply):
    model = scripted("Hello!", "Good day to you.", "Hi there.", judge=prefers("Good day"))
    assert content_of(await ask(await connect(model), method)) == reply
    assert (len(model.asked), bool(model.judged)) == (3, method == "default")


@pytest.mark.parametrize("method", ["default", "cot"])
async def test_a_small_model_is_no_judge(connect, method):
    model = scripted("Hello!", "Good day to you.", "Hi there.", judge=prefers("Good day"))
    model.small = True
    response = await ask(await connect(model), method)
    assert (content_of(response), model.judged) == ("Hello!", [])
    assert "replaced" not in response.text


@pytest.mark.parametrize("method", ["default", "cot", "passthrough"])
async def test_a_reply_that_was_cut_short_says_so(connect, method):
    model = scripted(Completion("Once upon a", truncated=True))
    choice = choice_of(await ask(await connect(model), method, max_tokens=3))
    assert (choice["message"]["content"], choice["finish_reason"]) == ("Once upon a", "length")


CUT = Completion('{"n": ', truncated=True)
RECORD = {"type": "object", "properties": {"n": {"type": "integer"}}}


@pytest.mark.parametrize("method", ["default", "self_consistency k=3", "best_of_k k=3"])
@pytest.mark.parametrize(
    ("replies", "answer"),
    [
        ([CUT, '{"n": 7}', '{"n": 7}'], ('{"n": 7}', "stop")),
        ([CUT, CUT, CUT], ('{"n":', "length")),
        ([calls("read"), '{"n": 7}', '{"n": 7}'], ('{"n": 7}', "stop")),
        (['{"n": 7}', calls("read"), calls("read")], (None, "tool_calls")),
    ],
)
async def test_records_beside_cut_replies_and_tool_calls(connect, method, replies, answer):
    form = {"type": "json_schema", "json_schema": {"name": "n", "schema": RECORD}}
    client = await connect(scripted(*replies * 3, judge=prefers(answer[0] or "read")))
    choice = choice_of(await ask(client, method, response_format=form, tools=TOOLS))
    content = choice["message"]["content"]
    assert (content and content.strip(), choice["finish_reason"]) == answer


async def test_samples_vote_on_the_exact_tool_call(connect):
    upper = calls("read", path="A.txt", lines=1)
    lower = [calls("read", path="a.txt", lines=1), calls("read", lines=1, path="a.txt")]
    model = scripted(upper, *lower, calls("unknown"), calls("unknown"), calls("unknown"))
    response = await ask(await connect(model), "self_consistency k=6", tools=TOOLS)
    assert called(response) == ("read", {"path": "a.txt", "lines": 1})
    assert (model.asked[0].messages, list(model.asked[0].tools)) == (QUESTION, TOOLS)


async def test_replies_in_words_outvote_a_call_together(connect):
    delete = calls("delete")
    model = scripted(delete, delete, "Which?", "Which file?", "Sure?", judge=prefers("file"))
    response = await ask(await connect(model), "default k=5", tools=TOOLS)
    assert content_of(response) == "Which file?"


@pytest.mark.parametrize(
    ("tool_choice", "name"),
    [("required", "read"), ({"type": "function", "function": {"name": "delete"}}, "delete")],
)
async def test_tool_choice_holds_where_the_model_ignores_it(connect, tool_choice, name):
    model = scripted("No.", "No.", "No.", calls("read"), calls("read"), calls("delete"))
    client = await connect(model)
    response = await ask(client, "self_consistency k=6", tools=TOOLS, tool_choice=tool_choice)
    assert called(response) == (name, {})
    assert model.asked[0].extra == {"tool_choice": tool_choice}


async def test_a_tools_result_goes_back_to_the_model(connect):
    model = scripted("The file is empty.")
    result = {"role": "tool", "tool_call_id": "call_7", "content": "(nothing)"}
    turn = calls("read").message
    messages = [*QUESTION, turn | {"content": None}, result]
    response = await ask(await connect(model), messages=messages, tools=TOOLS)
    assert content_of(response) == "The file is empty."
    assert model.asked[0].messages == [*QUESTION, turn, result]


async def test_only_json_that_fits_the_schema_has_a_vote(connect):
    schema = {"properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}
    unfit = ['{"n": "x"}'] * 3
    model = scripted(*unfit, '{"n": 1}', '```json\n{"n": 2, "m": 0}\n```', '{"m":0,"n":2}', "No")
    client = await connect(model)
    response = await ask(client, "self_consistency k=7", response_format=schema_format(schema))
    assert json.loads(content_of(response)) == {"n": 2, "m": 0}
    assert (model.asked[0].json_schema, model.asked[0].messages) == (schema, QUESTION)


@pytest.mark.parametrize("method", ["default k=3", "self_consistency k=3"])
@pytest.mark.parametrize("tools", [None, TOOLS])
async def test_json_is_voted_on_field_by_field(connect, method, tools):
    model = scripted('{"a": 1, "b": 1, "c": 9}', '{"a": 1, "b": 9, "c": 1}', '{"a":9,"b":1,"c":1}')
    form = schema_format({"type": "object", "required": ["a", "b", "c"]})
    response = await ask(await connect(model), method, response_format=form, tools=tools)
    assert json.loads(content_of(response)) == {"a": 1, "b": 1, "c": 1}
    assert response.json()["tot"]["share"] == 2 / 3
    assert response.json()["tot"]["shares"] == dict.fromkeys("abc", 2 / 3)


async def test_a_tool_call_can_outvote_json(connect):
    model = scripted('{"a": 1}', calls("read"), calls("read"))
    form = schema_format({"type": "object", "required": ["a"]})
    response = await ask(await connect(model), "default k=3", response_format=form, tools=TOOLS)
    assert called(response) == ("read", {})


@pytest.mark.parametrize("reply", ['See [1]: {"a": 1}', "{'a': 1,}", '{"Reply": {"a": 1}}'])
async def test_the_client_gets_the_json_alone(connect, reply):
    form = schema_format({"type": "object", "properties": {"a": {"type": "integer"}}})
    response = await ask(await connect(scripted(reply)), response_format=form)
    assert json.loads(content_of(response)) == {"a": 1}


async def test_prose_is_never_passed_off_as_json(connect):
    model = scripted("I would rather not.", "[1]")
    response = await ask(await connect(model), response_format={"type": "json_object"})
    assert error_of(response, 422)["code"] == "no_answer"
    assert model.asked[0].extra == {"response_format": {"type": "json_object"}}


async def test_a_registered_task_is_named_with_or_without_a_method(connect):
    def shout(text):
        return Task(root="", depth=1, generator=lambda *_: [Thought(text.upper(), text)])

    model = scripted("Answer: 2 * 3 * 4")
    client = await connect(model, tasks={"shout": shout, "game24": Game24Domain()})
    assert content_of(await ask(client, "shout")) == "WHAT IS 6 * 7?"
    assert content_of(await ask(client, "shout b=1")) == "WHAT IS 6 * 7?"
    hand = [{"role": "user", "content": "2 3 4"}]
    assert content_of(await ask(client, "game24 cot", hand)) == "Answer: 2 * 3 * 4"
    error_of(await ask(client, "game24", [{"role": "user", "content": "no numbers"}]), 400)
    assert error_of(await ask(client, "shout", temperature=1), 400)["param"] == "temperature"
    listed = {each["id"] for each in (await client.get("/models")).json()["data"]}
    assert {"default", "passthrough", "beam", "shout", "game24"} <= listed


async def test_asking_again_samples_afresh_unless_there_is_a_seed(connect, tmp_path):
    model = scripted(SOLUTION, cache_dir=tmp_path)
    client = await connect(model)
    first = (await ask(client, "cot")).json()
    await ask(client, "cot")
    assert len(model.asked) == 2
    again = (await ask(client, "cot", seed=first["tot"]["seed"])).json()
    assert len(model.asked) == 2
    assert (again["choices"], again["usage"]) == (first["choices"], first["usage"])


async def test_the_cache_can_be_cleared_under_a_running_server(connect, tmp_path):
    client = await connect(scripted(SOLUTION, cache_dir=tmp_path))
    for _ in range(3):
        await ask(client, "cot")
    assert clear_cache(tmp_path).entries == 3
    assert content_of(await ask(client, "cot")) == SOLUTION
    assert describe_cache(tmp_path).entries == 1


async def test_usage_is_the_whole_search_s(connect, server):
    server.reply = lambda prompt, n: "Best choice: 1" if "Choice 1" in prompt else f"Poem no. {n}"
    usage = (await ask(await connect(server.model()))).json()["usage"]
    assert len(server.requests) == 2
    assert usage["prompt_tokens"] == sum(len(prompt.split()) for prompt in server.prompts)
    assert usage["completion_tokens"] == 2 * 3 * 3
    assert usage["total_tokens"] == usage["prompt_tokens"] + 18


async def test_a_stream_has_progress_then_the_answer_then_usage(connect):
    client = await connect(scripted(WRONG, *[SOLUTION] * 7))
    response = await ask(client, stream=True, stream_options={"include_usage": True})
    *chunks, usage, done = events_of(response)
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    assert ["role" in delta for delta in deltas] == [True] + [False] * (len(deltas) - 1)
    assert [delta["reasoning_content"].strip() for delta in deltas[1:3]] == [
        "Sample 1: 13",
        "Sample 2: 42",
    ]
    assert deltas[-2:] == [{"content": SOLUTION}, {}]
    assert chunks[-1]["choices"][0]["finish_reason"] == "stop"
    assert {chunk["id"] for chunk in chunks} == {chunks[-1]["tot"]["id"]}
    assert (usage["choices"], done) == ([], "[DONE]")
    assert usage["usage"]["total_tokens"] > 0


async def test_a_run_s_page_is_served_until_later_runs_need_its_room(connect, monkeypatch):
    monkeypatch.setattr("tot.serve.runs.MAX_RUNS", 2)
    client = await connect(scripted(SOLUTION))
    urls = [(await ask(client, "cot")).json()["tot"]["url"] for _ in range(3)]
    error_of(await client.get(urls[0]), 404)
    page = await client.get(urls[2])
    assert page.headers["content-type"].startswith("text/html")
    assert "Six sevens make 42." in page.text


@pytest.mark.parametrize("seconds", [0, 1e-6])
async def test_a_page_is_gone_after_its_time(connect, seconds):
    client = await connect(scripted(SOLUTION), keep_seconds=seconds)
    error_of(await client.get((await ask(client)).json()["tot"]["url"]), 404)
