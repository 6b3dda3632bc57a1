import pytest

from tests.models import profiles
from tests.models.helpers import ask, completion, converse, error, numbered, texts
from tests.models.profiles import KEY
from tot import Confidence, Image, InputError, ModelError, OpenAIModel, RewardModel

EVERYTHING = {"n": 3, "stop": ["\n"], "temperature": 0.7}


async def test_many_first_calls_rejected_at_once_all_adapt_and_say_so(server):
    server.profile = profiles.OpenAIReasoning()
    result = await ask(server.model(api_key=KEY), *numbered(12), **EVERYTHING)
    assert (result.usage.calls, result.usage.completions, result.failed) == (36, 36, 0)
    for words in ("n=1", "stop strings", "temperature", "max_completion_tokens"):
        assert sum(words in note for note in result.notes) == 1


async def test_a_model_adapts_once_even_without_a_cache(server):
    server.profile = profiles.OpenAIReasoning()
    model = server.model(api_key=KEY, cache=False, concurrency=1)
    await ask(model, *numbered(2), **EVERYTHING)
    await ask(model, "another", **EVERYTHING)
    assert len(server.requests) == 4 + 9


async def test_a_cap_on_samples_is_used_in_full(server):
    server.profile = profiles.Gemini()
    await ask(server.model(api_key=KEY), n=20)
    assert sorted(body["n"] for body in server.requests) == [4, 8, 8, 20]


async def test_a_limit_at_temperature_0_leaves_other_calls_their_n(server):
    server.profile = profiles.VLLM()
    model = server.model(api_key=KEY)
    assert (await ask(model, n=3, temperature=0)).usage.calls == 3
    assert (await ask(model, n=3, temperature=1)).usage.calls == 1


async def test_one_short_reply_sets_no_cap(server):
    model = server.model()
    await ask(model, "first", n=5)
    server.script = [completion("a", "b")]
    first = await ask(model, "second", n=5)
    assert model.max_samples is None and len(texts(first)) == 5
    assert (await ask(server.model(offline=True), "second", n=5)).usage == first.usage


async def test_a_complaint_that_adapting_does_not_mend_teaches_nothing(server):
    server.script = [error(400, "The temperature outside is wrong.") for _ in range(2)]
    model = server.model()
    with pytest.raises(ModelError, match="outside is wrong"):
        await ask(model, temperature=0.5)
    await ask(model, temperature=0.5)
    assert server.requests[-1]["temperature"] == 0.5


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (500, "Only one completion choice is allowed"),
        (400, "Request contains an invalid argument."),
        (422, [{"loc": ["body", "n"], "msg": "Extra inputs are not permitted"}]),
    ],
)
async def test_other_ways_of_rejecting_n(server, status, message):
    server.script = [error(status, message)]
    assert len(texts(await ask(server.model(), n=5))) == 5
    assert not any("n" in body for body in server.requests[1:])


@pytest.mark.parametrize(
    ("evaluator", "verdict"),
    [(Confidence("Is {state} right?"), "yes"), (RewardModel("Why?", form="plus_minus"), "+")],
)
@pytest.mark.parametrize(
    "refusal",
    [
        "Could not finish the message because max_tokens or model output limit was reached.",
        "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16.",
    ],
)
async def test_a_rejected_limit_of_one_token_is_raised(server, evaluator, verdict, refusal):
    server.script, server.reply = [error(400, refusal)], lambda prompt, choice: verdict
    for offline in (False, True):
        scores, _ = await converse(server.model(offline=offline), lambda c: evaluator(["a"], c))
        assert scores[0].value == 1
    assert [body["max_tokens"] for body in server.requests] == [1, 16]


async def test_a_schema_moves_into_the_prompt_step_by_step(server):
    server.script = [error(400, "response_format is not supported") for _ in range(2)]
    await ask(server.model(), json_schema={"title": "Fruit"})
    kinds = [body.get("response_format", {}).get("type") for body in server.requests]
    assert kinds == ["json_schema", "json_object", None]
    assert "Fruit" in server.requests[-1]["messages"][0]["content"]


async def test_a_rejected_system_message_joins_the_prompt(server):
    server.script = [error(400, "System role not supported")]
    await ask(server.model(), "Hello.", system="Be brief.")
    assert server.requests[-1]["messages"] == [{"role": "user", "content": "Be brief.\n\nHello."}]


async def test_a_stop_string_that_strikes_in_the_reasoning_is_no_longer_sent(server):
    server.script = [completion("<think>First,")]
    server.reply = lambda prompt, choice: "<think>First,\nthen.</think>\nyes\nand more"
    assert texts(await ask(server.model(), stop=["\n"])) == ["yes"]


async def test_quirks_set_outright_need_no_rejection_and_keep_the_cache_keys(server):
    server.profile = profiles.OpenAIReasoning()
    quirks = {"max_samples": "1", "stop": "none", "temperature": False}
    quirks["token_field"] = "max_completion_tokens"
    result = await ask(server.model(api_key=KEY, quirks=quirks), **EVERYTHING)
    assert (len(server.requests), result.notes) == (3, [])
    assert texts(await ask(server.model(offline=True), **EVERYTHING)) == texts(result)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"quirks": {"token_field": "max_tokens"}}, "'token_field' in quirks"),
        ({"extra": {"logprobs": True}}, "'logprobs' in extra"),
    ],
)
async def test_a_rejected_choice_of_the_users_stops_the_search(server, options, words):
    server.profile = profiles.OpenAIReasoning()
    with pytest.raises(ModelError, match=words) as caught:
        await ask(server.model(api_key=KEY, **options))
    assert caught.value.kind == "fatal"


async def test_extra_fields_are_sent_and_are_part_of_the_key(server):
    for effort in ("low", "high", "low"):
        await ask(server.model(extra={"reasoning_effort": effort}))
    assert [body["reasoning_effort"] for body in server.requests] == ["low", "high"]


async def test_pictures_and_broken_unicode_are_sent(server):
    await ask(server.model(), "half \ud83d", images=[Image(b"png")])
    picture, words = server.requests[0]["messages"][0]["content"]
    assert (picture["image_url"]["url"], words["text"]) == (
        "data:image/png;base64,cG5n",
        "half \ud83d",
    )


async def test_an_azure_deployment_url(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-this-one")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    path = "/openai/deployments/mine/chat/completions?api-version=2024-10-21"
    await ask(OpenAIModel("mine", base_url=server.url.removesuffix("/v1") + path))
    [(_, request)] = server.arrivals
    assert (request.path_qs, request.headers["api-key"]) == (path, KEY)
    assert "max_completion_tokens" in server.requests[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"base_url": "localhost:8000"}, "not a URL"),
        ({"base_url": "http://localhost:port"}, "not a URL"),
        ({"api_key": "sk-…"}, "copy the key again"),
        ({"headers": {"X-Team": "a\nb"}}, "X-Team"),
        ({"timeout": 0}, "timeout"),
        ({"retries": -1}, "retries"),
        ({"temperature": -1}, "temperature"),
        ({"requests_per_minute": float("nan")}, "requests_per_minute"),
        ({"extra": {"stream": True}}, "stream"),
        ({"extra": {"seed": object()}}, "JSON"),
        ({"quirks": {"samples": 1}}, "max_samples"),
        ({"quirks": {"max_samples": 0}}, "max_samples must be greater"),
        ({"quirks": {"json": "yaml"}}, "'schema'"),
    ],
)
def test_bad_settings_are_named(options, words):
    with pytest.raises(InputError, match=words):
        OpenAIModel("any", **options)
