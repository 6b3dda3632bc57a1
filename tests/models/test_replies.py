import pytest

from tests.models.helpers import ask, completion, texts
from tot import ModelError, Price, Propose, Task, Usage, solve
from tot.models import price_lookup, prices

COUNTS = {"prompt_tokens": 1_000, "completion_tokens": 500}
LOOPBACK = "http://127.0.0.1/v1"


async def test_a_null_content_is_one_empty_reply(server):
    server.script = [completion("a", None, "c")]
    result = await ask(server.model(), n=3)
    assert (texts(result), result.empty) == (["a", "", "c"], 1)


@pytest.mark.parametrize(
    "content",
    [
        "<think>hmm</think>\n\nyes",
        "hmm\n</think>\nyes",
        [{"type": "thinking", "thinking": [{"text": "hmm"}]}, {"type": "text", "text": "yes"}],
    ],
)
async def test_reasoning_is_kept_apart(server, content):
    server.script = [completion(content)]
    [reply] = (await ask(server.model())).calls[0].completions
    assert (reply.text, reply.reasoning) == ("yes", "hmm")


async def test_a_line_cut_off_is_no_thought(server):
    server.script = [completion("first\nsecond\nthi", finish="length")]
    task = Task(root=(), depth=1, generator=Propose("List ideas. {state}"))
    result = await solve(task, model=server.model())
    assert [node.thought.text for node in result.nodes[1:]] == ["first", "second"]
    assert result.truncated == 1


async def test_reasoning_that_leaves_no_answer_names_the_setting(server):
    server.script = [completion(None, finish="length", reasoning="hmm") for _ in range(9)]
    task = Task(root=(), depth=1, generator=Propose("List ideas. {state}"))
    with pytest.raises(ModelError, match="max_tokens"):
        await solve(task, model=server.model())


@pytest.mark.parametrize(
    "usage", [None, {}, dict.fromkeys(COUNTS, 0), dict.fromkeys(COUNTS), {"prompt_tokens": 9}]
)
async def test_missing_usage_is_estimated_never_zero(server, usage):
    server.script = [completion("a few words", usage=usage)]
    used = (await ask(server.model())).usage
    assert used.estimated and used.prompt_tokens and used.completion_tokens


@pytest.mark.parametrize(
    ("price", "reported", "cost"),
    [(Price(1, 2), None, 0.002), (None, None, None), (None, 0.5, 0.5), (Price(1, 2), 0.5, 0.002)],
)
async def test_the_users_price_comes_before_the_servers(server, price, reported, cost):
    server.script = [completion("ok", usage=COUNTS | {"cost": reported})]
    usage = (await ask(server.model(price=price))).usage
    assert usage.cost == pytest.approx(cost)
    assert ("cost unknown" in str(usage)) == (cost is None)


@pytest.mark.parametrize("name", ["gpt-4.1-mini", "claude-sonnet-4-5"])
def test_published_prices_match_genai_prices_with_cached_tokens_and_tiers(name, monkeypatch):
    import genai_prices

    monkeypatch.setattr(prices, "_look_up", prices._look_up.__wrapped__)
    monkeypatch.setattr(prices.sys, "executable", "")  # as in a frozen application
    tariff = prices.published_tariff(name, LOOPBACK)
    for prompt, cached in [(1_000, 0), (1_000, 600), (200_000, 0), (200_001, 150_000)]:
        tokens = genai_prices.Usage(input_tokens=prompt, cache_read_tokens=cached, output_tokens=70)
        usage = Usage(calls=1, prompt_tokens=prompt, cached_tokens=cached, completion_tokens=70)
        expected = genai_prices.calc_price(tokens, name).total_price
        assert tariff(usage) == pytest.approx(float(expected))


def test_prices_are_looked_up_in_another_process(monkeypatch):
    expected = price_lookup.look_up("gpt-4o", LOOPBACK)
    monkeypatch.delattr(price_lookup, "look_up")
    assert prices._look_up("gpt-4o", LOOPBACK) == expected != []
