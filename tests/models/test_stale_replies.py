"""The cache never gives one model the replies of another, and keeps those that are its own."""

import pickle
from dataclasses import dataclass

import pytest

from tests.models.helpers import ask, error, texts
from tests.server import Server
from tot import Completion, Model, OpenAIModel, Reply
from tot.models import client
from tot.models.cache import describe_cache


@pytest.mark.parametrize(
    "listed",
    [
        lambda n: {"id": "scripted", "owned_by": "vllm", "root": f"/checkpoint-{n}"},
        lambda n: {"id": "scripted", "owned_by": "llamacpp", "meta": {"size": n}},
        lambda n: {"id": f"file-{n}.gguf", "owned_by": "llamacpp"},
        lambda n: {"id": "scripted:latest", "owned_by": "library", "created": n},
    ],
)
async def test_each_version_behind_a_name_has_its_own_replies(server, listed):
    model, runs = server.model(), []
    for version in (1, 2, 1, 2):
        server.models, server.reply = [listed(version)], lambda *_, n=version: f"from {n}"
        result = await ask(model)
        runs.append((*texts(result), result.billed.calls))
    assert runs == [("from 1", 1), ("from 2", 1), ("from 1", 0), ("from 2", 0)]
    assert texts(await ask(server.model(offline=True))) == ["from 2"]
    server.refuse_connections()
    assert texts(await ask(model)) == ["from 2"]


async def test_a_swap_is_noticed_while_the_model_is_open(server, monkeypatch):
    monkeypatch.setattr(client, "_SECONDS_BETWEEN_VERSION_CHECKS", 0)
    async with server.model() as model:
        for version in "ab":
            server.models = [{"id": "scripted", "root": version}]
            assert (await ask(model)).billed.calls == 1


async def test_a_restart_or_a_richer_listing_keeps_the_replies(server):
    await ask(server.model())
    assert describe_cache().entries == 1
    for started in (1, 2):
        server.models = [{"id": "scripted", "owned_by": "vllm", "root": "/a", "created": started}]
        assert (await ask(server.model())).billed.calls == 0


async def test_ollama_pulling_the_same_weights_again_keeps_the_replies():
    with Server() as server:
        calls = []
        for pulled, digest in enumerate("aab"):
            server.models = [{"id": "scripted", "owned_by": "library", "created": pulled}]
            server.props = {"models": [{"name": "scripted", "digest": digest}]}
            calls.append((await ask(server.model())).billed.calls)
    assert calls == [1, 0, 1]


@pytest.mark.parametrize("from_environment", [False, True])
@pytest.mark.parametrize(
    ("header", "routes"),
    [
        *((name, True) for name in ("X-Tenant", "x-portkey-provider", "x-portkey-virtual-key")),
        *((name, False) for name in ("X-Api-Key", "Helicone-Auth", "X-Request-Id", "X-Title")),
    ],
)
async def test_only_a_header_that_may_route_parts_the_replies(
    server, monkeypatch, from_environment, header, routes
):
    await ask(server.model())
    for value in ("acme", "globex", "acme"):
        if from_environment:
            monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"{header}: {value}")
        await ask(server.model(headers=None if from_environment else {header: value}))
    assert len(server.requests) == (3 if routes else 1)


class Mine(Model):
    def __init__(self, setting=None, api_key="", **options):
        super().__init__("mine", **options)
        self._setting, self.api_key, self.calls = setting, api_key, 0

    async def complete(self, request):
        self.calls += 1
        return Reply([Completion("ok")])


@dataclass
class Config:
    host: str


class Plain:
    def __init__(self, host):
        self.host = host


@pytest.mark.parametrize(
    "make",
    [
        *(str, len, Config, Plain, set),
        lambda text: {"nested": [text]},
        lambda text: lambda: text,
        lambda text: Mine(len(text), cache=False),
    ],
)
async def test_a_subclasss_settings_part_the_replies(make):
    models = [Mine(make(text)) for text in ("staging", "production", "staging")]
    assert [(await ask(model)).billed.calls for model in models] == [1, 1, 0]


async def test_a_changed_setting_counts_but_not_a_counter_or_a_key():
    await ask(model := Mine("staging", "old key"))
    assert (await ask(model)).billed.calls == 0
    assert (await ask(pickle.loads(pickle.dumps(model)))).billed.calls == 0
    assert (await ask(Mine("staging", "new key", concurrency=2))).billed.calls == 0
    model._setting = "production"
    assert (await ask(model)).billed.calls == 1


async def test_a_subclass_of_ours_adds_only_its_own_settings(server):
    class Styled(OpenAIModel):
        def __init__(self, name, style=None, **options):
            super().__init__(name, **options)

    await ask(server.model())
    models = [Styled("scripted", each, base_url=server.url, retries=1) for each in (None, "terse")]
    assert [(await ask(model)).billed.calls for model in models] == [0, 1]


async def test_a_refused_schema_is_the_only_one_to_go_without(server):
    bad, good = {"pattern": r"\d"}, {"type": "object"}
    server.script = [error(400, "Failed to parse grammar: not supported.")]
    await ask(model := server.model(), "one", json_schema=bad)
    await ask(model, "two", json_schema=bad)
    await ask(model, "three", json_schema=good)
    await ask(server.model(), "four", json_schema=good)
    sent = [body["response_format"]["type"].removeprefix("json_") for body in server.requests]
    assert sent == ["schema", "object", "object", "schema", "schema"]


@pytest.mark.parametrize(
    ("setting", "bad", "good"), [("temperature", 0, 0.5), ("stop", ["a" * 99], ["."])]
)
async def test_nor_does_one_refused_value_turn_a_setting_off(server, setting, bad, good):
    server.script = [error(400, f"Invalid value for {setting}.")]
    await ask(model := server.model(), **{setting: bad})
    await ask(model, **{setting: good})
    assert [body.get(setting) for body in server.requests] == [bad, None, good]
