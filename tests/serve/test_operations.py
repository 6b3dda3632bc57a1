"""What an operator sets up and watches: models and methods, health, metrics and the log."""

import asyncio
import logging

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.serve.support import SOLUTION, ask, content_of, error_of, scripted, tot_serve
from tests.serve.test_guards import Held, says
from tests.server import Server
from tot import Budget, FunctionModel, InputError, ModelError, Price
from tot.cli import main
from tot.serve import App
from tot.serve.server import Server as Uvicorn

SITE = "http://localhost"


def metrics_of(response):
    """Give each sample's value by its name and its labels' values."""
    families = text_string_to_metric_families(response.text)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


@pytest.fixture
async def team(connect):
    large = scripted("Answer: large", name="lab/large", price=Price(0, 1e6))
    methods = {"thorough": "self_consistency k=5", "title": "passthrough model=large"}
    small = scripted("Answer: small", name="small", price=Price(0, 0))
    return await connect(small, models={"large": large}, methods=methods)


@pytest.mark.parametrize(
    ("name", "answer", "samples"),
    [
        ("default", "small", 3),
        ("small cot", "small", 1),
        ("large", "large", 3),
        ("large calls=9", "large", 3),
        ("large self_consistency k=2", "large", 2),
        ("cot model=large", "large", 1),
        ("cot model=small", "small", 1),
        ("thorough", "small", 5),
        ("thorough model=large", "large", 5),
        ("title", "large", 1),
    ],
)
async def test_a_request_names_the_operators_models_and_methods(team, name, answer, samples):
    one = (await ask(team, "cot")).json()["usage"]["completion_tokens"]
    response = await ask(team, name)
    assert (content_of(response), response.json()["model"]) == (f"Answer: {answer}", name)
    assert response.json()["usage"]["completion_tokens"] == samples * one
    assert bool(response.json()["tot"]["billed_dollars"]) == (answer == "large")


@pytest.mark.parametrize("name", ["large", "lab/large"])
async def test_an_unclear_vote_escalates_to_the_operators_model(connect, name):
    large = scripted("Answer: 42", name="lab/large")
    client = await connect(scripted("Answer: 1", "Answer: 2"), models={name: large})
    assert content_of(await ask(client, f"default k=3 escalate={name}")) == "Answer: 42"
    assert len(large.asked) == 1


@pytest.mark.parametrize(
    "name",
    [
        *("cot model=gpt-4", "cot model=local", "cot:model=x", "cot 'model=x'", "cot model="),
        *("default k=3 escalate=gpt-4", "large escalate=local", "default escalate=large,x"),
        *("default evaluator_model=x", "default judge=x", "cot models=x", "thorough model=x"),
    ],
)
async def test_and_no_others(team, name):
    assert error_of(await ask(team, name), 400)["param"] == "model"
    listed = {each["id"] for each in (await team.get("/models")).json()["data"]}
    assert {"small", "large", "thorough"} <= listed


@pytest.mark.parametrize(
    "methods",
    [
        {"cot": "io"},
        {"a b": "io"},
        {"a": "guess"},
        {"a": "cot k=2"},
        {"a": "cot model=x"},
        {"a": "a"},
    ],
)
async def test_a_bad_method_is_refused_at_the_start(methods):
    with pytest.raises(InputError):
        async with App(scripted(SOLUTION), methods=methods):
            pass


def test_a_file_gives_each_model_its_own_address_key_and_price(server, tmp_path, monkeypatch):
    monkeypatch.setenv("LARGE_KEY", "key-of-the-large")
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-neither")
    with Server(lambda *_: "Answer: 2") as other:
        text = f"""
            [models.small]
            base_url = "{server.url}"
            price = [0, 0]
            [models.large]
            model = "lab/large"
            base_url = "{other.url}"
            api_key_env = "LARGE_KEY"
            price = [0, 1_000_000]
            [methods]
            thorough = "self_consistency k=4 model=large"
        """
        (file := tmp_path / "serve.toml").write_text(text, "utf-16", newline="\r\n")
        with tot_serve("--config", str(file), "--cap-cost", "1e6") as (process, url):
            asked = {"url": f"{url}/responses", "trust_env": False, "timeout": 60}
            cheap = httpx.post(**asked, json={"model": "cot", "input": "A secret?"}).json()
            dear = httpx.post(**asked, json={"model": "thorough", "input": "A secret?"}).json()
            lines = [process.stdout.readline() for _ in range(2)]
    assert (cheap["tot"]["billed_dollars"], dear["tot"]["billed_dollars"]) == (0, 8)
    assert (server.requests[0]["model"], other.requests[0]["model"]) == ("small", "lab/large")
    assert "key-of" not in str(dict(server.arrivals[0][1].headers))
    assert other.arrivals[0][1].headers["authorization"] == "Bearer key-of-the-large"
    assert f"method=thorough id={dear['id']}" in lines[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[models.a]\napi_key = 'sk-secret'", "use model, base_url, api_key_env"),
        ("[models.a]\napi_key_env = 'sk-secret'", "models.a: the variable"),
        ("[models.a]\nprice = [1]", "models.a.price"),
        ("[models.a]\nbase_url = 'nowhere'", "models.a: base_url"),
        ("[models.gpt-5.4]", "needs quotes"),
        ("[model.a]", "use models, methods"),
        ("[methods]\na = 1", "methods.a"),
        ("[models", "serve.toml"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, capsys, text, cause):
    (file := tmp_path / "serve.toml").write_text(text)
    assert main(["serve", "--config", str(file), "--quiet"]) == 2
    assert cause in (said := capsys.readouterr().err)
    assert "secret" not in said


async def test_health_needs_no_key_and_metrics_do(connect):
    client = await connect(scripted(SOLUTION), api_key="sesame")
    assert (await client.get(f"{SITE}/health")).json() == {"status": "ok"}
    error_of(await client.get(f"{SITE}/metrics"), 401)
    error_of(await client.post(f"{SITE}/health"), 405)
    client.app.stop()
    error_of(await client.get(f"{SITE}/health"), 503)


async def test_metrics_count_what_was_asked_and_paid(connect, server, tmp_path):
    server.reply = lambda *_: "Answer: 42"
    model = server.model("m", cache_dir=tmp_path, price=Price(0, 1e6))
    client = await connect(model, cap=Budget(dollars=1e5))
    for name in ("cot", "cot", "a name that must not become a label"):
        await ask(client, name, seed=1)
    counts, route = metrics_of(await client.get(f"{SITE}/metrics")), "/v1/chat/completions"
    assert counts.items() >= {
        (("tot_requests_total", "cot", route, "200"), 2),
        (("tot_requests_total", "", route, "404"), 1),
        (("tot_request_seconds_count", route), 3),
        (("tot_upstream_calls_total", "m", "answered"), 1),
        (("tot_cache_hits_total", "m"), 1),
        (("tot_tokens_total", "completion", "m"), 2),
        (("tot_dollars_total", "m"), 2),
        (("tot_cap_limit", "dollars"), 1e5),
        (("tot_cap_spent", "dollars"), 2),
        (("tot_searches_in_flight",), 0),
    }


async def test_each_request_has_one_line_with_no_prompt_or_key(connect, caplog):
    def reply(request):
        if "fail" in request.prompt:
            raise ModelError("secret")
        return SOLUTION

    client = await connect(FunctionModel(reply), api_key="secret")
    client.headers["authorization"] = "Bearer secret"
    with caplog.at_level(logging.INFO, "tot.serve.requests"):
        answer = await ask(client, "cot label=secret", **says("A secret."))
        await ask(client, "secret")
        await ask(client, "cot", stream=True, **says("Now fail."))
        await client.get("/secret?key=secret")
        await client.get("/models/secret")
    lines = [each.message for each in caplog.records if each.name == "tot.serve.requests"]
    assert [line.split()[1][7:] for line in lines] == ["200", "404", "502", "404", "404"]
    assert f"method=cot id={answer.json()['id']} stop=solved calls=1 cached=0" in lines[0]
    assert "secret" not in "".join(lines)


async def test_a_client_that_leaves_is_counted(serve):
    model = Held()
    async with httpx.AsyncClient(base_url=await serve(App(model)), trust_env=False) as client:
        leaving = asyncio.create_task(ask(client, "cot"))
        await model.started.get()
        leaving.cancel()
        counts = {("tot_searches_in_flight",): 1}
        while counts["tot_searches_in_flight",]:
            counts = metrics_of(await client.get(client.base_url.join("/metrics")))
    assert counts["tot_requests_total", "cot", "/v1/chat/completions", "499"] == 1
    assert counts["tot_upstream_calls_total", "held", "cancelled"] == 1


async def test_a_misspelt_method_is_refused_by_the_misspelt_word():
    with pytest.raises(InputError, match=r"thorough.*'defalt'"):
        async with App(scripted(SOLUTION), methods={"thorough": "defalt k=3"}):
            pass


def test_an_idle_connection_outlasts_a_load_balancers():
    assert Uvicorn(App(scripted(SOLUTION)), 0).config.timeout_keep_alive > 600


@pytest.mark.parametrize(("flags", "total"), [((), 2), (("--cap-cost", "50"), 50)])
def test_max_cost_is_the_total_too_unless_there_is_a_cap(flags, total, server):
    model = ("--model", "m", "--base-url", server.url, "--price", "1,2")
    with tot_serve(*model, "--max-cost", "2", *flags) as (_, url):
        counts = metrics_of(httpx.get(url.replace("/v1", "/metrics"), trust_env=False, timeout=60))
    assert counts["tot_cap_limit", "dollars"] == total
