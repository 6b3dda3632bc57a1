"""One suite for every profile and for a real llama-server: only a URL, key and name are given."""

from dataclasses import dataclass

import pytest

from tests.models import profiles
from tests.models.helpers import ask, texts
from tests.models.local.llama_server import serving
from tests.models.profiles import KEY, MODEL, PROFILES
from tests.players import perfect_game24, tree_of
from tot import Budget, ModelError, OpenAIModel, Price, find_model, solve
from tot_tasks import Game24

SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}


@pytest.fixture(scope="module")
def llama_server():
    options = ("--api-key", KEY, "-np", "2", "--alias", MODEL)
    with serving("HuggingFaceTB/SmolLM2-135M-Instruct", *options) as url:
        yield url


@dataclass
class Site:
    url: str
    profile: profiles.OpenAI

    def model(self, name=MODEL, **options):
        return OpenAIModel(name, base_url=self.url, **{"api_key": KEY, **options})


@pytest.fixture(params=[*PROFILES, pytest.param("llama-server", marks=pytest.mark.slow)])
def site(request, server):
    if request.param == "llama-server":
        return Site(request.getfixturevalue("llama_server"), profiles.LlamaCpp())
    server.profile = request.param()
    server.reply = lambda prompt, choice: '{"ok": true}' if "JSON" in prompt else "1, 2, 3\n4"
    return Site(server.url, server.profile)


@pytest.fixture(params=PROFILES)
def scripted(request, server):
    server.profile = request.param()
    return Site(server.url, server.profile)


@pytest.mark.parametrize(("n", "temperature"), [(2, 1.3), (5, 0), (10, 0.7)])
async def test_every_sample_comes_and_an_offline_rerun_is_the_same_run(site, n, temperature):
    async def run(**options):
        model = site.model(**options)
        settings = {"temperature": temperature, "max_tokens": 4, "system": "Be brief."}
        return await ask(model, "Name a colour.", "Name a fruit.", n=n, **settings)

    first, again = await run(), await run(offline=True)
    assert (first.usage.completions, first.failed) == (2 * n, 0)
    assert first.usage == first.billed
    assert first.usage.prompt_tokens and first.usage.completion_tokens >= 2 * n
    if n <= site.profile.most_samples and temperature:
        assert first.usage.calls == 2
    assert (tree_of(again), again.usage, again.billed.calls) == (tree_of(first), first.usage, 0)


@pytest.mark.parametrize("stop", [["\n"], ["#", "%", "&", "@", " "]])
async def test_stop_strings_apply_whatever_the_server_does(site, stop):
    prompt = "Count from 1 to 9, one number a line."
    [text] = texts(await ask(site.model(), prompt, stop=stop, temperature=0, max_tokens=12))
    assert text and not any(marker in text for marker in stop)


async def test_a_json_schema_gives_json(site):
    result = await ask(site.model(), "Reply in JSON.", json_schema=SCHEMA, max_tokens=16)
    assert texts(result)[0].startswith("{")


async def test_rejections_cost_no_budget(site):
    settings = {"stop": ["\n"], "temperature": 1.3, "max_tokens": 4, "json_schema": SCHEMA}
    result = await ask(site.model(), budget=Budget(calls=1), **settings)
    assert (result.usage.calls, result.usage.completions) == (1, 1)


async def test_each_refusal_is_of_the_right_kind(site):
    wrong_key = "sk-wrong-9876543210zyxwvu"
    refusals = [
        (site.profile.checks_key, {"api_key": wrong_key}, "Hello.", "fatal", "Check api_key"),
        (site.profile.checks_model, {"name": "other"}, "Hello.", "fatal", "--model"),
        (site.profile.checks_length, {}, "word " * 2_000, "request", "prompt too long"),
    ]
    for _, options, prompt, kind, words in (each for each in refusals if each[0]):
        with pytest.raises(ModelError, match=words) as caught:
            await ask(site.model(**options), prompt)
        assert caught.value.kind == kind
        assert "attempts" not in str(caught.value) and wrong_key[-4:] not in str(caught.value)


async def test_the_only_model_is_found(site):
    assert (await find_model(base_url=site.url, api_key=KEY)).name == MODEL


async def test_a_whole_search_works_and_a_later_run_meets_no_rejection(scripted, server):
    server.reply = perfect_game24
    for seed in (0, 1):
        server.requests.clear()
        task = Game24("4 9 10 13", verdicts=3)
        result = await solve(task, strategy="bfs", b=1, model=scripted.model(), seed=seed)
        assert result.verified and not result.failed
    assert len(server.requests) <= result.billed.calls
    assert all(body.get("n", 1) <= scripted.profile.most_samples for body in server.requests)


async def test_reasoning_and_cached_tokens_are_counted_and_priced(scripted):
    profile = scripted.profile
    result = await ask(scripted.model(price=Price(10, 20, cached_input=1)), n=2)
    assert texts(result) == ["ok", "ok"]
    usage, calls = result.usage, result.usage.calls
    written = 2 * (profiles.ANSWER_TOKENS + profiles.REASONING_TOKENS * profile.reasons)
    cached = calls * profiles.CACHED_TOKENS * profile.reports_cached
    assert (usage.completion_tokens, usage.cached_tokens) == (written, cached)
    assert bool(usage.reasoning_tokens) == profile.reasons
    fresh = calls * profiles.PROMPT_TOKENS - cached
    assert usage.cost == pytest.approx((10 * fresh + cached + 20 * written) / 1e6)
    if profiles.REASONING in str(profile.message("")):
        assert result.calls[0].completions[0].reasoning == profiles.REASONING
