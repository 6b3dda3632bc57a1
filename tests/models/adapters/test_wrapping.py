"""`as_model`, and what goes into a cache key."""

import subprocess
import sys

import pytest

from tests.models.adapters.provider import LIBRARIES, Says, complete, langchain_model
from tot import FunctionModel, InputError, ModelError, Price, Request, Task, Thought, solve
from tot.models.samples import sample_keys
from tot.models.shared import as_model

slow = pytest.mark.slow
UNUSED_URL = "http://127.0.0.1:9"  # never called


def key_of(model):
    return sample_keys(as_model(model).identity(), Request("Hi"))[0]


def test_a_model_of_ours_stays_as_it_is():
    model = FunctionModel(lambda request: "")
    assert as_model(model) is model
    with pytest.raises(InputError, match="give offline when you make it"):
        as_model(model, offline=True)


def test_anything_else_is_refused_without_importing_a_library():
    code = """
import sys
from tot.models.shared import as_model
try:
    as_model({"api_key": "secret"})
except TypeError as error:
    print(error, {"pydantic_ai", "langchain_core"} & set(sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "LangChain chat model, not dict" in output
    assert output.endswith("set()\n")


@slow
def test_one_object_has_one_wrapper_unless_it_is_given_settings(make):
    model = make()
    wrapper = as_model(model)
    assert as_model(model) is wrapper
    assert as_model(make()) is not wrapper
    assert as_model(model, concurrency=2).concurrency == 2
    assert as_model(model) is wrapper
    with pytest.raises((InputError, TypeError), match="cachedir"):
        as_model(model, cachedir="replies")


@slow
async def test_a_wrapper_takes_a_folder_a_price_and_offline(make, tmp_path):
    options = {"cache_dir": tmp_path / "replies", "price": Price(10_000, 0)}
    _, result = await complete(as_model(make(), **options))
    assert result.usage.cost == pytest.approx(1)
    offline = as_model(make(), offline=True, **options)
    assert (await complete(offline))[1].usage == result.usage
    with pytest.raises(ModelError, match=r"offline.*replies"):
        await complete(offline, "Something new")


@slow
async def test_an_evaluator_and_a_single_call_take_such_a_model_too(make, provider):
    other = make(name="for-one-call")

    async def generator(state, ctx):
        return [Thought(end, state + end) for end in [*await ctx.sample("Hi", model=other), "no"]]

    async def evaluator(states, ctx):
        await ctx.sample("Is it good?")
        return [1.0] * len(states)

    task = Task(root="", depth=2, generator=generator, evaluator=evaluator)
    await solve(task, model=make(), evaluator_model=make(name="judge"), widen=False)
    assert {body["model"] for body in provider.requests} == {"for-one-call", "judge"}


@slow
def test_cache_keys_stay_as_they_are(library, api):
    keys = {
        ("pydantic-ai", "openai"): "530ca139b6dd77d7676cd8ecbe5f64b9",
        ("pydantic-ai", "anthropic"): "8447d769e191df0de55c89fc359e2c68",
        ("langchain", "openai"): "35cc3e13eafaaaa81db389c06e8e2a0c",
        ("langchain", "anthropic"): "40d577217c0929569180ccd568145507",
    }
    model = LIBRARIES[library](api, UNUSED_URL, top_p=0.5)
    assert key_of(model)[:32] == keys[library, api]


@slow
def test_a_key_follows_what_decides_a_reply_and_nothing_else(library, api):
    def key(url=UNUSED_URL, **settings):
        return key_of(LIBRARIES[library](api, url, **settings))

    assert (
        len({key(), key(f"{UNUSED_URL}/b"), key(name="other"), key(temperature=0), key(top_p=0.5)})
        == 5
    )
    headers = "extra_headers" if library == "pydantic-ai" else "default_headers"
    assert key() == key(key="other", timeout=5, max_retries=9, **{headers: {"x-trace": "1"}})
    assert key(**{headers: {"x-tenant": "a"}}) != key(**{headers: {"x-tenant": "b"}})
    assert key() == key(UNUSED_URL.replace("//", "//user:password@"), max_tokens=7)
    if api == "openai":
        assert key(extra_body={"top_k": 1}) != key(extra_body={"top_k": 2})
        assert key(extra_body={"api_key": "one"}) == key(extra_body={"api_key": "two"})


@slow
def test_a_change_to_the_object_changes_its_keys():
    model = langchain_model("openai", UNUSED_URL)
    wrapper, before = as_model(model), key_of(model)
    model.temperature = 0.3
    assert key_of(wrapper) != before


@slow
async def test_test_models_work_and_are_not_cached_unasked(tmp_path):
    from langchain_core.language_models import GenericFakeChatModel
    from pydantic_ai.models.test import TestModel

    for text in ("one", "two"):
        for model in (
            TestModel(custom_output_text=text),
            GenericFakeChatModel(messages=iter([text])),
        ):
            (reply,), _ = await complete(model)
            assert reply.text == text
    assert as_model(TestModel(), cache_dir=tmp_path).cache_dir == tmp_path


@slow
async def test_a_langchain_model_without_tools_or_a_token_limit_says_so():
    from langchain_core.language_models import FakeListChatModel

    model = FakeListChatModel(responses=["ok"])
    assert any("no setting for max_tokens" in note for note in (await complete(model))[1].notes)
    _, result = await complete(model, tools=[{"name": "look"}])
    assert any("written in the prompt" in note for note in result.notes)


@slow
async def test_each_azure_deployment_has_its_own_address_and_replies(provider):
    from langchain_openai import AzureChatOpenAI

    settings = {"azure_endpoint": provider.url, "api_key": "made-up", "api_version": "2024-10-21"}
    for name in ("one", "two", "one"):
        await complete(AzureChatOpenAI(azure_deployment=name, **settings))
    assert provider.paths == [
        f"/openai/deployments/{name}/chat/completions?api-version=2024-10-21"
        for name in ("one", "two")
    ]


@slow
async def test_langchains_own_cache_does_not_repeat_a_sample(provider):
    from langchain_core.caches import InMemoryCache

    model = langchain_model("openai", provider.url, cache=InMemoryCache())
    provider.script = [Says("one"), Says("two")]
    replies, _ = await complete(as_model(model, concurrency=1), n=2)
    assert {each.text for each in replies} == {"one", "two"}
    assert (model.max_tokens, type(model.cache)) == (None, InMemoryCache)


@slow
async def test_bound_arguments_are_sent_and_a_chain_is_refused(provider):
    model = langchain_model("openai", provider.url)
    bound = model.bind(presence_penalty=0.5, temperature=0)
    await complete(bound, temperature=0.7)
    assert [provider.requests[0][k] for k in ("presence_penalty", "temperature")] == [0.5, 0.7]
    assert key_of(bound) != key_of(model)
    for other in (model | str, model.with_retry()):
        with pytest.raises(TypeError, match="Pass the model itself"):
            as_model(other)
