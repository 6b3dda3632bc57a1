"""Conversations with a real model, embedded and behind a real llama-server.

SmolLM2-360M is the smallest that can call a tool and use its result, given one example.
"""

import math

import pytest

from tests.models.adapters.provider import run
from tests.models.local.llama_server import serving
from tests.models.local.tiny import TEMPLATE_WITH_TOOLS
from tot import Completion, LocalModel, OpenAIModel
from tot.core.calls import ToolCall

pytestmark = pytest.mark.slow

REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
GREEDY = {"temperature": 0, "system": "Be brief."}


@pytest.fixture(scope="module")
def llama_server():
    # The model's own chat template shows no tools.
    with serving(REPOSITORY, "-np", "1", "--jinja", "--chat-template", TEMPLATE_WITH_TOOLS) as url:
        yield url


@pytest.fixture(params=["embedded", "llama-server"])
def converse(request, monkeypatch):
    """Run a step, and check that a rerun gives the same and sends nothing."""
    monkeypatch.setenv("TOT_THREADS", "1")  # other tests may be using the other cores
    url = request.getfixturevalue("llama_server") if request.param == "llama-server" else None

    def model():
        return OpenAIModel("smol", base_url=url, api_key="") if url else LocalModel(REPOSITORY)

    async def converse(step):
        given, first = await run(model(), step)
        assert first.billed.calls == first.usage.calls > 0
        assert not first.usage.estimated
        assert all("in the prompt" in note for call in first.calls for note in call.notes)
        again, second = await run(model(), step)
        assert (again, second.usage, second.billed.calls) == (given, first.usage, 0)
        return given

    return converse


def user(text):
    return {"role": "user", "content": text}


async def test_the_third_turn_of_a_chat_remembers_the_first(converse):
    async def chat(ctx):
        turns = []
        for text in ("My dog's name is Pixel.", "Say hello.", "What is my dog's name?"):
            turns.append(user(text))
            (reply,) = await ctx.complete(turns, max_tokens=10, **GREEDY)
            turns.append(reply.message)
        return reply.text

    assert "Pixel" in await converse(chat)


async def test_a_prefill_is_continued_and_not_repeated(converse):
    settings = {"prefill": "1, 2, 3,", "max_tokens": 5, "logprobs": 0, **GREEDY}
    (reply,) = await converse(lambda ctx: ctx.complete("Count to ten.", **settings))
    assert reply.text == " 4, 5"
    assert "".join(each.token for each in reply.logprobs) == reply.text


async def test_logprobs_are_a_distribution_whose_likeliest_token_was_taken(converse):
    settings = {"logprobs": 3, "max_tokens": 3, **GREEDY}
    (reply,) = await converse(lambda ctx: ctx.complete("The capital of France?", **settings))
    assert "".join(each.token for each in reply.logprobs) == reply.text != ""
    for each in reply.logprobs:
        assert len(each.top) == 3
        assert each.top[each.token] == each.logprob == max(each.top.values())
        assert 0 < sum(map(math.exp, each.top.values())) < 1.001


async def test_a_tool_is_called_and_its_result_is_used(converse):
    def get_temperature(city: str) -> str:
        """Get the temperature in a city."""
        return f"{len(city) + 13} degrees"

    def with_result(reply):
        (call,) = reply.tool_calls
        result = get_temperature(**call.arguments)
        return [reply.message, {"role": "tool", "tool_call_id": call.id, "content": result}]

    async def use_tool(ctx):
        example = Completion("", tool_calls=(ToolCall("a", "get_temperature", {"city": "Cairo"}),))
        turns = [user("How warm is Cairo?"), *with_result(example)]
        turns += [Completion("It is 18 degrees.").message, user("How warm is Oslo?")]
        settings = {"tools": [get_temperature], "temperature": 0, "max_tokens": 40}
        (reply,) = await ctx.complete(turns, **settings)
        (answer,) = await ctx.complete([*turns, *with_result(reply)], **settings)
        return reply.tool_calls[0], answer

    call, answer = await converse(use_tool)
    assert (call.name, call.arguments) == ("get_temperature", {"city": "Oslo"})
    assert "17" in answer.text
