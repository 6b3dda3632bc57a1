"""Failures: their kind, their retries, and settings that a provider refuses."""

import traceback

import anyio
import pytest

from tests.models.adapters.provider import (
    KEY,
    Fails,
    Says,
    complete,
    langchain_model,
    pydantic_ai_model,
)
from tot import ModelError, Price, Request, Usage
from tot.models.shared import as_model

pytestmark = pytest.mark.slow


async def failure_of(model, **settings):
    with pytest.raises(ModelError) as caught:
        await as_model(model).complete(Request("Hi", **settings))
    return caught.value


@pytest.mark.parametrize(
    ("reply", "kind", "words", "attempts"),
    [
        (Fails(401, f"Incorrect API key: {KEY}"), "fatal", "refused the API key", 1),
        (Fails(404, "No such model."), "fatal", "not found", 1),
        (Fails(400, "Your credit balance is too low."), "fatal", "no credit", 1),
        (Fails(400, "prompt is too long"), "request", "too long", 1),
        (Fails(400, "max_tokens must be greater."), "request", "as_model(model, max_tokens=", 1),
        (Says("", refused=True), "request", "withheld", 1),
        (Fails(429, "Slow down."), "unavailable", "rate limit", 3),
        (Fails(500), "unavailable", "HTTP 500", 3),
    ],
    ids=lambda value: str(getattr(value, "status", "")),
)
async def test_a_failure_has_its_kind_and_is_retried_by_one_side_only(
    make, provider, reply, kind, words, attempts
):
    provider.reply = lambda body: reply
    error = await failure_of(make())
    assert (error.kind, len(provider.requests)) == (kind, attempts)
    assert words in str(error)
    assert KEY not in "".join(traceback.format_exception(error))


async def test_a_dropped_connection_gets_the_users_number_of_retries(make, provider):
    provider.reply = lambda body: None
    error = await failure_of(make(max_retries=0))
    assert (error.kind, len(provider.requests)) == ("unavailable", 1)


@pytest.mark.parametrize(
    "bad", [Fails(200, "Overloaded.", "503"), b"\n", b"<html>", {"choices": None}], ids=str
)
@pytest.mark.parametrize("api", ["openai"])
async def test_a_bad_200_is_retried_here(make, provider, bad):
    provider.script = [bad]
    (reply,), result = await complete(make())
    assert (reply.text, result.usage.calls, len(provider.requests)) == ("ok", 2, 2)


async def test_a_client_without_retries_gets_them():
    from pydantic_ai.exceptions import ModelHTTPError
    from pydantic_ai.models.function import FunctionModel

    attempts = []

    def overloaded(messages, info):
        attempts.append(messages)
        raise ModelHTTPError(503, "made-up")

    error = await failure_of(FunctionModel(overloaded))
    assert (error.kind, len(attempts)) == ("unavailable", 3)


async def test_any_other_exception_ends_the_search_and_is_named():
    from pydantic_ai.models.function import FunctionModel

    error = await failure_of(FunctionModel(lambda messages, info: 1 / 0))
    assert (error.kind, type(error.__cause__)) == ("fatal", ZeroDivisionError)


async def test_a_refused_setting_is_left_out_from_then_on(make, provider):
    refusal = Fails(400, "Unsupported parameter: 'temperature'.")
    provider.reply = lambda body: refusal if "temperature" in body else Says()
    for prompt in ("One", "Two"):
        _, result = await complete(make(), prompt, temperature=0.7)
        assert any("rejects a temperature" in note for note in result.notes)
    assert ["temperature" in body for body in provider.requests] == [True, False, False]


async def test_a_refused_value_is_lowered_to_its_bound(make, provider):
    provider.script = [Fails(400, "temperature: range is 0..1")]
    await complete(make(), temperature=1.5)
    await complete(make(), temperature=0.5)
    assert [body.get("temperature") for body in provider.requests] == [1.5, 1, 0.5]


@pytest.mark.parametrize("api", ["anthropic"])
async def test_a_refused_prefill_becomes_a_user_turn(make, provider):
    provider.script = [Fails(400, "This model does not support prefill."), Says("Step 1: add")]
    (reply,), _ = await complete(make(), prefill="Step 1:")
    assert [body["messages"][-1]["role"] for body in provider.requests] == ["assistant", "user"]
    assert reply.text == " add"


@pytest.mark.parametrize("api", ["openai"])
async def test_a_refused_schema_moves_to_the_system_message(make, provider):
    provider.script = [Fails(400, "response_format is not supported")]
    await complete(make(), json_schema={"type": "object", "properties": {"age": {}}})
    assert "response_format" not in provider.requests[1]
    assert '"age"' in provider.requests[1]["messages"][0]["content"]


async def test_a_fallback_is_billed_as_the_model_that_answered(provider):
    from pydantic_ai.models.fallback import FallbackModel

    apis = ("anthropic", "openai")
    model = FallbackModel(*(pydantic_ai_model(api, provider.url, max_retries=0) for api in apis))
    provider.script = [Fails(529, "Overloaded.")]
    _, result = await complete(model)
    assert result.usage.cost == pytest.approx(Price(0.15, 0.6, 0.075)(result.usage))
    assert as_model(model).tariff()(Usage(completion_tokens=10**6)) == pytest.approx(5)

    provider.script = [Fails(529, "Overloaded."), Fails(401)]
    assert (await failure_of(model)).kind == "unavailable"
    assert len(provider.requests) == 4


def test_langchain_says_that_it_needs_asyncio(provider):
    error = anyio.run(failure_of, langchain_model("openai", provider.url), backend="trio")
    assert "needs asyncio" in str(error)
