"""Frameworks that post to `/v1/responses`, at their defaults. They are given only the address."""

import asyncio
from typing import Literal

import httpx
import openai
import pytest
from pydantic import BaseModel

from tests.models.local.llama_server import serving
from tests.serve.support import SOLUTION, scripted
from tests.serve.test_answers import calls
from tests.serve.test_operations import metrics_of
from tot import FunctionModel, ModelError, OpenAIModel
from tot.serve import App


class Product(BaseModel):
    value: int


@pytest.fixture
async def point_at(serve, monkeypatch, tmp_path):
    """`await point_at(model)` serves it, and sets the variables that every framework reads."""
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")  # or it uploads each run
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or DSPy downloads prices
    monkeypatch.setenv("LITELLM_MODE", "PRODUCTION")  # or it reads a .env file
    monkeypatch.setenv("DSPY_CACHEDIR", str(tmp_path / "dspy"))
    monkeypatch.setenv("OPENAI_API_KEY", "sesame")

    async def start(model):
        monkeypatch.setenv("OPENAI_BASE_URL", url := await serve(App(model, api_key="sesame")))
        return url

    return start


async def routes_used(url):
    async with httpx.AsyncClient(
        headers={"authorization": "Bearer sesame"}, trust_env=False
    ) as http:
        counts = metrics_of(await http.get(url.replace("/v1", "/metrics")))
    return {key[2:] for key in counts if key[0] == "tot_requests_total"}


async def test_the_sdk_whole_streamed_and_parsed(point_at):
    def reply(request):
        if request.tools:
            return calls("Product", value=42)
        return '{"value": 42}' if request.json_schema else SOLUTION

    await point_at(FunctionModel(reply))
    async with openai.AsyncOpenAI() as sdk:
        asked = {"model": "default", "input": "What is 6 * 7?"}
        assert (await sdk.responses.create(**asked)).output_text == SOLUTION
        async with sdk.responses.stream(**asked, reasoning={"summary": "auto"}) as stream:
            texts = [e.snapshot async for e in stream if e.type == "response.output_text.delta"]
            assert texts == [(await stream.get_final_response()).output_text] == [SOLUTION]
        parsed = await sdk.responses.parse(**asked, text_format=Product)
        assert parsed.output_parsed == Product(value=42)
        tools = [openai.pydantic_function_tool(Product)]
        async with sdk.responses.stream(**asked, tools=tools) as stream:
            (call,) = (await stream.get_final_response()).output
        assert call.parsed_arguments == Product(value=42)
        with pytest.raises(openai.BadRequestError, match="keeps no conversation"):
            await sdk.responses.create(**asked, previous_response_id=parsed.id)


async def test_the_sdk_raises_for_a_stream_that_fails_midway(point_at):
    def reply(request):
        if "Verdict" in request.prompt:
            raise ModelError("no credit")
        return "A first step."

    await point_at(FunctionModel(reply))
    async with openai.AsyncOpenAI() as sdk:
        asked = {"model": "beam", "input": "Hi", "reasoning": {"summary": "auto"}}
        stream = await sdk.responses.create(**asked, stream=True)
        with pytest.raises(openai.APIError, match="failed"):
            [event async for event in stream]


@pytest.mark.slow
async def test_the_agents_sdk_with_a_tool(point_at):
    from agents import Agent, Runner, function_tool
    from agents.models import get_default_model

    multiplied = []

    @function_tool
    def multiply(a: int, b: int) -> int:
        """Multiply two numbers."""
        multiplied.append((a, b))
        return a * b

    def reply(request):
        if (last := request.messages[-1])["role"] == "tool":
            return f"It is {last['content']}."
        return calls("multiply", a=6, b=7 if request.index else 8)

    url = await point_at(FunctionModel(reply, name=get_default_model()))
    agent = Agent(name="Clerk", instructions="Use the tool.", tools=[multiply])
    assert (await Runner.run(agent, "What is 6 * 7?")).final_output == "It is 42."
    streamed = Runner.run_streamed(agent, "What is 6 * 7?")
    async for _ in streamed.stream_events():
        pass
    assert (streamed.final_output, multiplied) == ("It is 42.", [(6, 7)] * 2)
    assert await routes_used(url) == {("/v1/responses", "200")}


@pytest.mark.slow
async def test_pydantic_ai_with_a_typed_result(point_at):
    from pydantic_ai import Agent

    url = await point_at(scripted(*[calls("final_result", value=n) for n in (13, 42, 42, 42)]))
    agent = Agent("openai:default", output_type=Product)
    assert (await agent.run("What is 6 * 7?")).output == Product(value=42)
    async with agent.run_stream("What is 6 * 7?") as run:
        assert await run.get_output() == Product(value=42)
    assert await routes_used(url) == {("/v1/responses", "200")}


@pytest.mark.slow
async def test_dspy(point_at):
    url = await point_at(scripted(*[f"<answer>\n{n}\n</answer>" for n in (13, *[42] * 7)]))

    def predict():
        import dspy

        with dspy.context(lm=dspy.LM("openai/default")):
            return dspy.Predict("question -> answer: int")(question="What is 6 * 7?")

    assert (await asyncio.to_thread(predict)).answer == 42
    assert await routes_used(url) == {("/v1/responses", "200")}


@pytest.fixture
def llama_server():
    with serving("HuggingFaceTB/SmolLM2-135M-Instruct", "-np", "2") as url:
        yield url


@pytest.mark.slow
async def test_the_agents_sdk_on_a_real_model(llama_server, point_at):
    from agents import Agent, Runner

    class Capital(BaseModel):
        city: Literal["Paris", "Rome"]

    await point_at(OpenAIModel("SmolLM2-135M-Instruct", base_url=llama_server, max_tokens=24))
    agent = Agent(name="Teacher", model="self_consistency k=3", output_type=Capital)
    result = await Runner.run(agent, "What is the capital of France?")
    assert isinstance(result.final_output, Capital)
    assert result.context_wrapper.usage.output_tokens >= 3 * 5
