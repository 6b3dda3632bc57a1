"""Refusals, limits and secrets."""

import asyncio
import base64

import anyio
import httpx
import pytest
from aiohttp import web
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.serve.support import QUESTION, SOLUTION, ask, content_of, error_of, events_of, scripted
from tests.serve.test_answers import TOOLS, schema_format
from tot import (
    Budget,
    Completion,
    FunctionModel,
    InputError,
    Model,
    ModelError,
    Price,
    Reply,
    Usage,
)
from tot.serve import App


def says(content):
    return {"messages": [{"role": "user", "content": content}]}


class Held(Model):
    """Each call uses its whole token limit, and waits until `go` is set."""

    def __init__(self):
        super().__init__("held", cache=False, price=Price(0, 1_000))  # 0.1 cent a token
        self.go = asyncio.Event()
        self.started = asyncio.Queue()
        self.cancelled = asyncio.Event()
        self.calls = 0

    async def complete(self, request):
        self.calls += 1
        self.started.put_nowait(request)
        try:
            await self.go.wait()
        except asyncio.CancelledError:
            self.cancelled.set()
            raise
        usage = Usage(prompt_tokens=1, completion_tokens=request.n * request.max_tokens)
        return Reply([Completion(SOLUTION)] * request.n, usage=usage)


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"n": 2}, "n"),
        ({"logprobs": True}, "logprobs"),
        ({"functions": [{"name": "f"}]}, "functions"),
        ({"base_url": "elsewhere"}, "base_url"),
        ({"temperature": "hot"}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"messages": []}, "messages"),
        ({"messages": QUESTION * 1001}, "messages"),
        ({"messages": [{"role": "system", "content": "Hi"}]}, "messages"),
        (says(5), "messages"),
        (says([{"type": "input_audio"}]), "messages[0].content[0]"),
        (says([{"type": "image_url", "image_url": {"url": "a.png"}}]), "messages[0].content[0]"),
        ({"tools": [{"type": "custom"}]}, "tools"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"response_format": {"type": "json_schema"}}, "response_format"),
        ({"response_format": schema_format({"type": 5})}, "response_format"),
        ({"response_format": schema_format({"$ref": "other.json"})}, "response_format"),
        ({"model": "beam", "tools": TOOLS}, "tools"),
        ({"model": "beam", "response_format": {"type": "json_object"}}, "response_format"),
        ({"model": "self_consistency k=65"}, "model"),
        ({"model": "self_consistency k=2,3"}, "model"),
        ({"model": "beam b=1_000"}, "model"),
        ({"model": "beam evaluator_model=other"}, "model"),
        ({"model": "default calls=-1"}, "model"),
        ({"model": "cot 'k"}, "model"),
    ],
)
async def test_what_cannot_be_honoured_is_refused_by_name(connect, fields, param):
    model = scripted(SOLUTION)
    assert error_of(await ask(await connect(model), **fields), 400)["param"] == param
    assert not model.asked


async def test_fields_that_ask_for_nothing_are_taken(connect):
    fields = {"n": 1, "logprobs": False, "audio": None, "tools": [], "stop": [], "store": False}
    assert content_of(await ask(await connect(scripted(SOLUTION)), "beam", **fields))


@pytest.mark.parametrize("name", ["gpt-4", "", "task.py:make", "game24", "local:weights.gguf"])
async def test_a_request_names_no_file_task_or_model_of_its_own(connect, name):
    response = await ask(await connect(scripted(SOLUTION)), name)
    assert error_of(response, 404)["code"] == "model_not_found"


async def test_bad_bodies(connect):
    client = await connect(scripted(SOLUTION), max_body_bytes=5_000)

    async def endless():
        while True:
            yield b" " * 1_000

    async def post(content, kind="application/json"):
        return await client.post(
            "/chat/completions", content=content, headers={"content-type": kind}
        )

    for body in (b"", b"[]", b"{", b"\xff", b"[" * 4_000):
        error_of(await post(body), 400)
    error_of(await post(b" " * 5_001), 413)
    error_of(await post(endless()), 413)
    error_of(await post(b"{}", "text/plain"), 415)
    error_of(await client.post("/embeddings"), 404)


async def test_without_a_key_only_local_programs_are_served(connect):
    model = scripted(SOLUTION)
    client = await connect(model)
    for headers in (
        {"host": "pages.example"},
        {"host": "localhost.pages.example:8024"},
        {"origin": "https://pages.example"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
    ):
        error_of(await ask(client, headers=headers), 403)
        error_of(await client.get("/models", headers=headers), 403)
    remote = httpx.ASGITransport(client.app, client=("192.0.2.1", 5))
    async with httpx.AsyncClient(transport=remote, base_url="http://localhost/v1") as other:
        error_of(await ask(other), 403)
    assert not model.asked
    for host in ("127.0.0.1:8024", "[::1]:8024", "[::1]", "LOCALHOST"):
        assert content_of(await ask(client, headers={"host": host}))


async def test_the_key_guards_everything_and_a_password_only_opens_pages(connect):
    client = await connect(scripted(SOLUTION), api_key="sesame")
    bearer = {"authorization": "Bearer sesame", "host": "search.example"}
    basic = {"authorization": f"Basic {base64.b64encode(b'me:sesame').decode()}"}
    page = f"/runs/{(await ask(client, headers=bearer)).json()['id']}"
    for headers in ({}, {"authorization": "Bearer sesam"}, {"authorization": "Basic ="}):
        error_of(await ask(client, headers=headers), 401)
        error_of(await client.get("/models", headers=headers), 401)
        error_of(await client.get(page, headers=headers), 401)
    error_of(await ask(client, headers=basic), 401)
    assert (await client.get(page, headers=basic)).status_code == 200
    assert (await client.get(page, headers=bearer)).status_code == 200


@pytest.mark.parametrize(("status", "ours"), [(400, 400), (401, 502), (500, 502)])
@pytest.mark.parametrize("stream", [False, True])
async def test_what_the_upstream_says_in_an_error_goes_nowhere(
    connect, server, caplog, monkeypatch, status, ours, stream
):
    monkeypatch.setattr("tot.serve.replies.PING_SECONDS", 1_000)
    secret = "a key in a form that no filter knows"
    server.script = [web.json_response({"error": secret}, status=status) for _ in range(9)]
    client = await connect(server.model(retries=0))
    response = await ask(client, stream=stream)
    body = response.json()
    assert (response.status_code, response.headers["x-should-retry"]) == (ours, "false")
    assert f"HTTP {status}" in body["error"]["message"]
    page = await client.get(body["tot"]["url"])
    assert f"HTTP {status}" in page.text
    assert secret not in response.text + page.text + caplog.text


async def test_a_fault_in_a_user_s_model_is_logged_without_its_words(connect, caplog):
    secret = "sk-of-the-upstream"

    def broken(request):
        raise RuntimeError(secret)

    response = await ask(await connect(FunctionModel(broken)))
    error_of(response, 500)
    assert "RuntimeError" in caplog.text
    assert secret not in response.text + caplog.text


async def test_a_search_that_fails_late_answers_with_what_was_paid_for(connect):
    def reply(request):
        if request.index > 2:
            raise ModelError("no credit")
        return SOLUTION if request.index else "Answer: 13"

    response = await ask(await connect(FunctionModel(reply)))
    assert content_of(response) == SOLUTION
    assert response.json()["tot"]["stop_reason"] == "interrupted"


@pytest.mark.parametrize(
    ("asked", "made"), [("", 3), ("calls=2", 2), ("calls=9", 3), ("calls=none", 3)]
)
async def test_a_client_can_lower_its_budget_and_not_raise_it(connect, asked, made):
    model = scripted(*(f"Answer: {n}" for n in range(9)))
    model.max_samples = 1
    client = await connect(model, budget=Budget(calls=3))
    response = await ask(client, f"self_consistency k=9 {asked}")
    assert content_of(response)
    assert len(model.asked) + len(model.judged) == made
    assert ("cannot be raised" in response.text) == (asked in ("calls=9", "calls=none"))


async def test_one_limit_of_the_operators_lifts_no_other(connect):
    client = await connect(scripted(SOLUTION), budget=Budget(tokens=99_999))
    assert "limit on calls is 200" in (await ask(client, "cot calls=201")).text


async def test_requests_at_once_cannot_pass_the_cap(connect):
    model = Held()
    client = await connect(model, cap=Budget(dollars=0.35))
    asking = asyncio.gather(*(ask(client, "cot", max_tokens=100) for _ in range(10)))
    for _ in range(3):
        await model.started.get()
    model.go.set()
    responses = await asking
    assert sorted(each.status_code for each in responses) == [200] * 3 + [429] * 7
    assert (model.calls, client.app.spent.cost) == (3, pytest.approx(0.3))
    refused = next(each for each in responses if each.status_code == 429)
    assert error_of(refused, 429)["code"] == "insufficient_quota"
    assert content_of(await ask(client, "cot", max_tokens=40))  # what is left can still be used


async def test_a_cap_in_dollars_needs_a_price():
    with pytest.raises(InputError, match="needs a price"):
        async with App(scripted(SOLUTION), cap=Budget(dollars=1)):
            pass


@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_that_leaves_stops_its_search_and_is_counted(serve, stream):
    model = Held()
    app = App(model, max_searches=1)
    async with httpx.AsyncClient(base_url=await serve(app), trust_env=False) as client:
        leaving = asyncio.create_task(ask(client, "refine k=5", max_tokens=100, stream=stream))
        await model.started.get()
        busy = await ask(client)
        assert error_of(busy, 429)["code"] == "too_many_searches"
        assert "x-should-retry" not in busy.headers
        leaving.cancel()
        await model.cancelled.wait()
        assert (model.calls, app.spent.cost) == (1, pytest.approx(0.1))
        model.go.set()
        assert content_of(await ask(client, "cot"))


async def test_a_waiting_stream_gets_pings(serve, monkeypatch):
    monkeypatch.setattr("tot.serve.replies.PING_SECONDS", 0.01)
    model, body = Held(), {"model": "cot", "messages": QUESTION, "stream": True}
    async with (
        httpx.AsyncClient(base_url=await serve(App(model)), trust_env=False) as client,
        client.stream("POST", "/chat/completions", json=body) as response,
    ):
        lines = []
        async for line in response.aiter_lines():
            lines.append(line)
            if lines.count(": ping") == 2:
                model.go.set()
    assert lines[-2:] == ["data: [DONE]", ""]


async def test_stopping_answers_with_the_best_so_far(connect):
    waiting = asyncio.Queue()

    async def reply(request):
        if request.index > 2 or "slow" in request.prompt:
            waiting.put_nowait(request.prompt)
            await asyncio.Future()
        return SOLUTION if request.index else "Answer: 13"

    client = await connect(FunctionModel(reply))
    asking = asyncio.gather(ask(client), ask(client, **says("slow")))
    prompts = set()
    while len(prompts) < 2:
        prompts.add(await waiting.get())
    client.app.stop()
    half_done, empty_handed = await asking
    assert content_of(half_done) == SOLUTION
    assert "seed=" in error_of(empty_handed, 503)["message"]
    error_of(await ask(client), 503)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_it_can_be_mounted(backend):
    async def main():
        site = Starlette(routes=[Mount("/search", App(scripted(SOLUTION), check_access=False))])
        base = "http://site.example/search/v1"
        async with httpx.AsyncClient(transport=httpx.ASGITransport(site), base_url=base) as client:
            response = await ask(client)
            assert content_of(response) == SOLUTION
            assert (await client.get(response.json()["tot"]["url"])).status_code == 200
            assert events_of(await ask(client, stream=True))[-1] == "[DONE]"

    anyio.run(main, backend=backend)
