"""Real clients over a real socket, and the command."""

import asyncio
import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx
import openai
import pytest
from pydantic import BaseModel

from tests.serve.support import QUESTION, SOLUTION, content_of, error_of, scripted, tot_serve
from tests.serve.test_answers import calls
from tot import FunctionModel, ModelError
from tot.cli import main
from tot.models.cache import describe_cache
from tot.serve import App


@pytest.fixture
async def url(serve):
    return await serve(App(scripted("Answer: 13", *[SOLUTION] * 7), api_key="sesame"))


async def test_the_sdk_whole_streamed_and_with_its_helper(url):
    async with openai.AsyncOpenAI(base_url=url, api_key="sesame") as sdk:
        asked = {"model": "default", "messages": QUESTION}
        assert "default" in [model.id async for model in sdk.models.list()]
        assert (await sdk.models.retrieve("cot")).id == "cot"
        whole = await sdk.chat.completions.create(**asked)
        assert whole.choices[0].message.content == SOLUTION
        openai.types.chat.ChatCompletion.model_validate(whole.to_dict())

        chunks = [chunk async for chunk in await sdk.chat.completions.create(**asked, stream=True)]
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == SOLUTION

        usage = {"include_usage": True}
        async with sdk.chat.completions.stream(**asked, stream_options=usage) as stream:
            final = await stream.get_final_completion()
        assert (final.choices[0].message.content, final.usage) == (SOLUTION, whole.usage)

        with pytest.raises(openai.BadRequestError, match="logprobs"):
            await sdk.chat.completions.create(**asked, logprobs=True)


async def test_the_sdk_parses_json_and_streamed_tool_calls(serve):
    class Product(BaseModel):
        value: int

    model = FunctionModel(lambda r: calls("Product", value=42) if r.tools else '{"value": 42}')
    async with openai.AsyncOpenAI(base_url=await serve(App(model)), api_key="-") as sdk:
        asked = {"model": "default", "messages": QUESTION}
        reply = await sdk.chat.completions.parse(**asked, response_format=Product)
        assert reply.choices[0].message.parsed == Product(value=42)
        tools = [openai.pydantic_function_tool(Product)]
        async with sdk.chat.completions.stream(**asked, tools=tools) as stream:
            (call,) = (await stream.get_final_completion()).choices[0].message.tool_calls
        assert (call.id, call.function.parsed_arguments) == ("call_7", Product(value=42))


async def test_the_sdk_raises_for_a_stream_that_fails_midway(serve):
    def reply(request):
        if "Verdict" in request.prompt:
            raise ModelError("no credit")
        return "A first step."

    async with openai.AsyncOpenAI(
        base_url=await serve(App(FunctionModel(reply))), api_key="-"
    ) as sdk:
        stream = await sdk.chat.completions.create(model="beam", messages=QUESTION, stream=True)
        with pytest.raises(openai.APIError, match="failed"):
            [chunk async for chunk in stream]


async def test_curl(url):
    curl = await asyncio.create_subprocess_exec(
        *("curl", "-qsSf", "--noproxy", "*", f"{url}/chat/completions"),
        *("-H", "Authorization: Bearer sesame", "-H", "Content-Type: application/json"),
        *("-d", json.dumps({"model": "self_consistency k=8", "messages": QUESTION})),
        stdout=asyncio.subprocess.PIPE,
    )
    output, _ = await curl.communicate()
    assert json.loads(output)["choices"][0]["message"]["content"] == SOLUTION


@pytest.mark.slow
async def test_langchain(url):
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(model="self_consistency k=8", base_url=url, api_key="sesame")
    assert (await chat.ainvoke("What is 6 * 7?")).content == SOLUTION
    assert "".join([chunk.content async for chunk in chat.astream("6 * 7?")]) == SOLUTION


@pytest.mark.slow
async def test_litellm(url, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or the import downloads prices
    monkeypatch.setenv("LITELLM_MODE", "PRODUCTION")  # or it reads a .env file

    def use():
        import litellm

        asked = {"messages": QUESTION, "api_base": url, "api_key": "sesame"}
        whole = litellm.completion("openai/default", **asked)
        assert whole.choices[0].message.content == SOLUTION
        chunks = list(litellm.completion("openai/default", **asked, stream=True))
        deltas = [chunk.choices[0].delta for chunk in chunks]
        assert "".join(delta.content or "" for delta in deltas) == SOLUTION
        assert any("Sample 2: 42" in getattr(delta, "reasoning_content", "") for delta in deltas)

    await asyncio.to_thread(use)


def post(url, **body):
    return httpx.post(f"{url}/chat/completions", json=body, timeout=240, trust_env=False)


def test_sigterm_answers_every_client_and_keeps_every_reply(server, tmp_path):
    stuck = Event()

    def delay(prompt):
        if is_revision := "An attempt" in prompt:
            stuck.set()
        return 1_000 * is_revision

    server.reply, server.delay = lambda *_: SOLUTION, delay
    flags = ("--base-url", server.url, "--cache-dir", str(tmp_path), "--price", "1,1")
    with (
        tot_serve(*flags, "--model", "m", "--grace-seconds", "0", "--task", "game24") as (
            process,
            url,
        ),
        ThreadPoolExecutor() as pool,
    ):
        error_of(post(url, model="game24", messages=[{"role": "user", "content": "?"}]), 400)
        asking = pool.submit(post, url, model="refine k=1", messages=QUESTION)
        assert stuck.wait(60)
        process.send_signal(signal.SIGTERM)
        assert content_of(asking.result()) == SOLUTION
        assert process.wait(60) == 0
        assert process.stderr.read().startswith("Stopped after 2 calls")
    assert describe_cache(tmp_path).entries == 1


def test_another_address_needs_a_key(capsys, monkeypatch):
    monkeypatch.delenv("TOT_API_KEY", raising=False)
    monkeypatch.setattr("tot.serve.server.listen", None)  # nothing may be opened
    assert main(["serve", "--host", "0.0.0.0", "--model", "m"]) == 2
    assert "--api-key" in capsys.readouterr().err


def test_it_will_not_be_its_own_upstream(capsys, monkeypatch):
    monkeypatch.setattr("tot.serve.server.listen", None)
    assert main(["serve", "--model", "m", "--base-url", "http://localhost:8024/v1"]) == 2
    assert "this server's own" in capsys.readouterr().err


def test_without_the_extra_it_says_what_to_install(capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "tot.serve.server")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert main(["serve"]) == 2
    assert "pip install '.[serve]'" in capsys.readouterr().err


@pytest.mark.slow
def test_a_real_model(monkeypatch):
    monkeypatch.setenv("TOT_THREADS", "1")
    with tot_serve("--model", "local:HuggingFaceTB/SmolLM2-135M-Instruct") as (_, url):
        messages = [
            {"role": "system", "content": "You are a geography teacher."},
            {"role": "user", "content": "What is the capital of France?"},
        ]
        asked = {"messages": messages, "seed": 1, "max_tokens": 24}
        response = post(url, model="self_consistency k=3", **asked)
        assert "Paris" in content_of(response)
        assert response.json()["tot"]["calls"] == 2  # the greedy sample, and a batch of the others
        schema = {"type": "object", "properties": {"n": {"enum": [7]}}, "required": ["n"]}
        schema["additionalProperties"] = False
        wanted = {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}
        response = post(url, model="default", response_format=wanted, **asked)
        assert json.loads(content_of(response)) == {"n": 7}
