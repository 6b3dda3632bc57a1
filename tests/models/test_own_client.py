"""OpenAIModel on the user's own SDK client."""

import openai
import pytest

from tests.models import profiles
from tests.models.helpers import ask, error, texts
from tests.models.profiles import KEY
from tot import InputError, ModelError, OpenAIModel, find_model


@pytest.fixture
async def client(server):
    options = {"api_key": KEY, "default_headers": {"X-Team": "blue"}, "max_retries": 9}
    async with openai.AsyncOpenAI(base_url=server.url, **options) as opened:
        yield opened


async def test_it_keeps_counts_prices_and_the_cache_and_stays_open(server, client, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-this-one")
    result = await ask(OpenAIModel("gpt-4.1", client=client, headers={"X-Job": "7"}), n=3)
    assert (result.billed.calls, result.billed.estimated) == (1, False)
    assert result.billed.cost == pytest.approx((2 * 2 + 3 * 8) / 1e6)
    headers = server.arrivals[0][1].headers
    assert [headers[name] for name in ("Authorization", "X-Team", "X-Job")] == [
        f"Bearer {KEY}",
        "blue",
        "7",
    ]
    assert not client.is_closed() and client.max_retries == 9
    same = server.model("gpt-4.1", offline=True, headers={"X-Team": "blue", "X-Job": "7"})
    assert (await ask(same, n=3)).usage == result.usage


async def test_only_our_retries_are_made(server, client):
    server.script = [error(503) for _ in range(9)]
    with pytest.raises(ModelError, match="after 2 attempts"):
        await ask(OpenAIModel("any", client=client, retries=1))
    assert len(server.requests) == 2


@pytest.mark.parametrize("profile", [profiles.OpenAIReasoning, profiles.VLLM])
async def test_it_adapts_to_the_server(server, client, profile):
    server.profile = profile()
    result = await ask(await find_model("scripted", client=client), n=2, prefill="So")
    assert texts(result) == ["ok", "ok"]
    assert (server.requests[-1]["messages"][-1]["role"] == "assistant") == profile.takes_prefill


async def test_its_key_stays_out_of_errors(server, client):
    server.script = [error(401, f"Incorrect API key provided: {KEY}.")]
    with pytest.raises(ModelError, match="Check the client's key") as caught:
        await ask(OpenAIModel("any", client=client))
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "deployment", "header"),
    [
        ({"api_key": KEY}, "mine", ("api-key", KEY)),
        ({"api_key": KEY, "azure_deployment": "other"}, "other", ("api-key", KEY)),
        ({"azure_ad_token_provider": lambda: "token"}, "mine", ("Authorization", "Bearer token")),
    ],
)
async def test_an_azure_client(server, options, deployment, header):
    address = {"azure_endpoint": server.url.removesuffix("/v1"), "api_version": "2024-10-21"}
    async with openai.AsyncAzureOpenAI(**address, **options) as client:
        assert texts(await ask(OpenAIModel("mine", client=client))) == ["ok"]
    [(_, request)] = server.arrivals
    path = f"/openai/deployments/{deployment}/chat/completions?api-version=2024-10-21"
    assert (request.path_qs, request.headers[header[0]]) == (path, header[1])
    assert "max_completion_tokens" in server.requests[0]


async def test_a_wrong_use_is_named(server, client):
    with (
        openai.OpenAI(base_url=server.url, api_key=KEY) as blocking,
        pytest.raises(InputError, match=r"AsyncOpenAI.*not OpenAI"),
    ):
        OpenAIModel("any", client=blocking)
    with pytest.raises(InputError, match="own base_url"):
        OpenAIModel("any", client=client, base_url=server.url)
    with pytest.raises(InputError, match="needs the name"):
        await find_model(client=client)
