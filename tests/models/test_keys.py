import logging
import os
import pickle
import traceback

import anyio
import pytest
from aiohttp import web

from tests.models.helpers import ask, error, texts
from tests.models.profiles import KEY
from tests.server import Server
from tot import InputError, ModelError, OpenAIModel, find_model
from tot.models.openai.endpoint import Endpoint


def echo(status):
    async def respond(request):
        seen = f"{KEY} {request.path_qs} {dict(request.headers)}"
        choices = [{"message": {"content": seen, "reasoning": seen}}]
        body = {"choices": choices} if status == 200 else {"error": {"message": seen}}
        return web.json_response(body, status=status)

    return respond


@pytest.mark.parametrize("place", ["argument", "environment", "query", "password", "header"])
@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_the_key_is_in_no_log_error_repr_cache_or_saved_run(
    server, tmp_path, caplog, monkeypatch, place, backend
):
    anyio.run(look_for_the_key, server, tmp_path, caplog, monkeypatch, place, backend=backend)
    assert backend == "asyncio" or "/chat/completions" in caplog.text  # only httpx2 logs requests


async def look_for_the_key(server, tmp_path, caplog, monkeypatch, place):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.ERROR, logger="aiohttp.access")  # the test server's own log
    caplog.handler.setLevel(logging.DEBUG)
    if place == "environment":
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
    options = {"base_url": server.url} | {
        "argument": {"api_key": KEY},
        "query": {"base_url": f"{server.url}?key={KEY}"},
        "password": {"base_url": server.url.replace("//", f"//me:{KEY}@")},
        "header": {"headers": {"X-Api-Key": KEY}},
    }.get(place, {})
    model = await find_model(cache_dir=tmp_path, retries=0, **options)
    server.script = [echo(200), echo(401), echo(400), echo(500)]
    written = [(await ask(model)).to_json(), repr(model), repr(vars(model)), model.base_url]
    while server.script:
        with pytest.raises(ModelError, match="hidden") as caught:
            await ask(model, "fail")
        assert caught.value.__context__ is None
        written += [*traceback.format_exception(caught.value), caught.value.result.to_json()]
    written += [caplog.text, *(path.read_text("latin-1") for path in tmp_path.glob("cache.db*"))]
    assert not [text for text in written if KEY in text]


def test_a_key_in_the_path_is_not_shown():
    assert str(Endpoint(f"http://localhost:1/{KEY}/v1")) == "http://localhost:1/[hidden]/v1"


@pytest.mark.parametrize(
    ("environment", "given", "sent"),
    [
        (None, None, None),
        ("from-env\n", None, "Bearer from-env"),
        ("from-env", "given", "Bearer given"),
        ("from-env", "", None),
    ],
)
async def test_which_key_is_sent(server, monkeypatch, environment, given, sent):
    if environment:
        monkeypatch.setenv("OPENAI_API_KEY", environment)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    await ask(server.model(api_key=given))
    assert server.arrivals[0][1].headers.get("Authorization") == sent


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("belongs_elsewhere", [True, False])
def test_a_server_that_needs_no_key_gets_none(server, monkeypatch, backend, belongs_elsewhere):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway-Token: {KEY}")
    if belongs_elsewhere:
        monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    anyio.run(ask, server.model(api_key=None), backend=backend)
    [(_, request)] = server.arrivals
    assert KEY not in str(request.headers) and "Authorization" not in request.headers


async def test_a_server_that_asks_gets_the_key_unless_it_is_anothers(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.script = [error(401)]
    result = await ask(server.model(api_key=None, concurrency=1), "one", "two")
    sent = [request.headers.get("Authorization") for _, request in server.arrivals]
    assert (sent, result.billed.calls) == ([None, f"Bearer {KEY}", f"Bearer {KEY}"], 2)

    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    server.script = [error(401)]
    with pytest.raises(ModelError, match="goes only to OPENAI_BASE_URL"):
        await ask(server.model(api_key=None))
    assert len(server.requests) == 4


@pytest.mark.parametrize("place", ["default", "argument", "header", "custom header", "url"])
async def test_a_pickle_names_the_variable_and_not_its_key(server, monkeypatch, place):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    variable, value, options = {
        "default": ("OPENAI_API_KEY", KEY, {}),
        "argument": ("MY_KEY", KEY, {"api_key": KEY}),
        "header": ("MY_KEY", KEY, {"headers": {"X-Api-Key": KEY}}),
        "custom header": ("OPENAI_CUSTOM_HEADERS", f"X-Api-Key: {KEY}", {}),
        "url": ("OPENAI_BASE_URL", f"{server.url}?key={KEY}", {}),
    }[place]
    monkeypatch.setenv(variable, value)
    pickled = pickle.dumps(OpenAIModel("any", **options))
    assert KEY.encode() not in pickled
    await ask(pickle.loads(pickled))
    [(_, request)] = server.arrivals
    assert KEY in f"{request.path_qs} {request.headers}"


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize(
    ("variable", "value"),
    [("ALL_PROXY", "socks4://127.0.0.1:9"), ("SSL_CERT_FILE", "missing.pem")],
)
def test_an_unusable_proxy_or_certificate_file_is_named(monkeypatch, backend, variable, value):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv(variable, value)
    with pytest.raises(InputError, match=variable):
        anyio.run(ask, OpenAIModel("any", base_url="https://127.0.0.1:9/v1"), backend=backend)


async def test_the_sdks_headers_are_taken_from_the_environment(server, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: red\nX-Job: 1:2")
    await ask(server.model(headers={"x-team": "blue"}))
    names = ("OpenAI-Organization", "OpenAI-Project", "X-Team", "X-Job")
    sent = [server.arrivals[0][1].headers.getall(name) for name in names]
    assert sent == [["org"], ["project"], ["blue"], ["1:2"]]


@pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"])
async def test_the_environments_proxy_is_used(server, monkeypatch, no_proxy):
    with Server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", no_proxy or "localhost")
        assert texts(await ask(server.model())) == ["ok"]
    assert (len(proxy.requests), len(server.requests)) == ((0, 1) if no_proxy else (1, 0))


async def test_a_new_key_finds_the_old_replies(server):
    await ask(OpenAIModel("any", base_url=f"{server.url}/?key=old", api_key="old"))
    model = OpenAIModel("any", base_url=f"{server.url}?key=new", api_key="new", offline=True)
    assert texts(await ask(model)) == ["ok"]


async def test_a_placeholder_key_leaves_replies_alone(server):
    server.reply = lambda prompt, choice: "none of them, ****really****"
    assert texts(await ask(server.model(api_key="none"))) == ["none of them, ****really****"]


async def test_a_missing_key_is_named(server):
    server.script = [echo(401)]
    with pytest.raises(ModelError, match=r"needs an API key.*Set OPENAI_API_KEY"):
        await ask(server.model(api_key=None))
