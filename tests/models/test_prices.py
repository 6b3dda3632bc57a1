import pickle
from datetime import UTC, datetime

import genai_prices
import pytest

from tests.models.helpers import ask, completion, numbered
from tot import Budget, Request, Usage
from tot.models import prices
from tot.models.prices import published_tariff

LOOPBACK = "http://127.0.0.1/v1"
COUNTS = {"prompt_tokens": 2_000, "completion_tokens": 10}
WRITTEN = COUNTS | {"prompt_tokens_details": {"cache_write_tokens": 2_000}}
WITH_WRITES = "gpt-6-luna"


def listed(name, prompt=2_000, output=10, read=0, written=0, **context):
    tokens = {"cache_read_tokens": read, "cache_write_tokens": written}
    usage = genai_prices.Usage(input_tokens=prompt, output_tokens=output, **tokens)
    return pytest.approx(float(genai_prices.calc_price(usage, name, **context).total_price))


@pytest.mark.parametrize("name", ["gpt-4.1-mini", "claude-sonnet-4-5", WITH_WRITES])
def test_published_prices_match_genai_prices_for_short_long_and_cached_prompts(name):
    tariff = pickle.loads(pickle.dumps(published_tariff(name, LOOPBACK)))
    for prompt, read, written in [(1_000, 600, 300), (200_000, 0, 0), (300_001, 150_000, 9)]:
        counts = {"cached_tokens": read, "cache_write_tokens": written}
        usage = Usage(calls=1, prompt_tokens=prompt, completion_tokens=10, **counts)
        assert tariff(usage) == listed(name, prompt, read=read, written=written)


@pytest.mark.parametrize("url", [LOOPBACK, "https://generativelanguage.googleapis.com/v1beta"])
def test_a_name_as_gemini_lists_it_has_the_same_price(url):
    tariff = published_tariff("models/gemini-2.5-flash", url)
    assert tariff(Usage(calls=1, **COUNTS)) == listed("gemini-2.5-flash")


async def test_cache_writes_and_the_tier_are_billed_and_kept_for_a_rerun(server):
    server.script = [completion("a", "b", usage=WRITTEN, top={"service_tier": "priority"})]
    first = await ask(server.model(WITH_WRITES), n=2)
    due = listed(WITH_WRITES, written=2_000, price_context={"service_tier": "priority"})
    assert (first.billed.cost, first.billed.cache_write_tokens) == (due, 2_000)
    assert (await ask(server.model(WITH_WRITES, offline=True), n=2)).usage == first.usage


@pytest.mark.parametrize(
    ("asked", "served", "factor"),
    [
        ("priority", "priority", 2),
        ("priority", None, 2),
        ("priority", "default", 1),
        ("flex", "flex", 0.5),
    ],
)
@pytest.mark.parametrize("name", [WITH_WRITES, "gpt-5.4-mini"])
async def test_the_tier_that_served_a_call_sets_its_price(server, name, asked, served, factor):
    server.script = [completion("ok", usage=COUNTS, top={"service_tier": served})]
    result = await ask(server.model(name), extra={"service_tier": asked})
    assert result.billed.cost / factor == listed(name)


def test_a_sum_names_a_tier_only_if_all_its_calls_had_it():
    flex, standard = Usage(calls=1, service_tier="flex"), Usage(calls=1)
    assert (Usage() + flex + flex + Usage()).service_tier == "flex"
    assert (flex + standard).service_tier is (standard + flex).service_tier is None


@pytest.mark.parametrize(
    ("of_model", "of_call", "factor"),
    [(None, None, 1), ("priority", None, 2), (None, "priority", 2), ("priority", "flex", 1)],
)
async def test_the_worst_case_covers_cache_writes_and_the_tier(server, of_model, of_call, factor):
    async with server.model(WITH_WRITES, extra={"service_tier": of_model}) as model:
        await (client := model.open_clients.current).open()
        worst = client.worst_case(Request("Hi", extra=of_call and {"service_tier": of_call}))
    prompt = worst.prompt_tokens
    assert worst.cost / factor == listed(WITH_WRITES, prompt, 1024, written=prompt)


async def test_a_price_that_follows_the_hour_is_that_of_the_call_even_in_a_rerun(
    server, monkeypatch
):
    name, costs = "deepseek-r1", {}
    changes = published_tariff(name, LOOPBACK).changes
    for seed, moment in enumerate(changes):
        monkeypatch.setattr(prices, "_this_minute", lambda moment=moment: moment)
        server.script = [completion("ok", usage=COUNTS)]
        costs[seed] = (await ask(server.model(name), str(seed))).billed.cost
        assert costs[seed] == listed(name, genai_request_timestamp=moment)
    assert len(set(costs.values())) > 1
    monkeypatch.setattr(prices, "_this_minute", lambda: datetime.now(UTC))
    for seed, cost in costs.items():
        assert (await ask(server.model(name, offline=True), str(seed))).usage.cost == cost
    assert published_tariff(name, LOOPBACK)(Usage(calls=1, **COUNTS)) == max(costs.values())


@pytest.mark.parametrize(
    ("fields", "cost"),
    [
        (
            {"cost": 0.001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}},
            0.021,
        ),
        ({"cost": 0.02, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.02}}, 0.02),
        ({"cost": 0, "is_byok": True}, 0.00408),
    ],
)
async def test_own_key_billing_counts_what_the_provider_charged(server, fields, cost):
    server.script = [completion("ok", usage=COUNTS | fields)]
    assert (await ask(server.model("gpt-4.1"))).billed.cost == pytest.approx(cost)


@pytest.mark.parametrize(
    "fields",
    [
        {"cost": 0.01},
        {"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.01}},
    ],
)
async def test_a_limit_holds_at_a_server_that_charges_more_than_is_listed(server, fields):
    server.script = [completion("ok", usage=COUNTS | fields) for _ in range(20)]
    model, budget = server.model("gpt-4.1-mini"), Budget(dollars=0.05)
    result = await ask(model, *numbered(20), max_tokens=10, budget=budget)
    assert result.billed.cost == pytest.approx(0.01 * len(server.requests))
    assert 0.02 <= result.billed.cost <= 0.05 + 1e-9


async def test_a_limit_that_the_first_reply_passes_is_said_to_be(server):
    server.script = [completion("ok", usage=COUNTS | {"cost": 0.2})]
    result = await ask(server.model("gpt-4.1-mini"), *numbered(5), budget=Budget(dollars=0.05))
    assert len(server.requests) == 1 and any("was passed by $0.15" in n for n in result.notes)
