import time
from email.utils import formatdate
from types import SimpleNamespace

import anyio
import pytest
from aiohttp import web as http
from aiohttp.test_utils import RawTestServer

from chameleon_adapter import Chameleon, Hit, SearXNG, Tavily, Wikipedia
from chameleon_adapter.modules import web as web_module
from tests.chameleon.support import SOLUTION, Web, asked, scripted
from tot import InputError, ModelError, solve

SEARCH = f"query_generator, web_search, {SOLUTION}"
OTTER = {"title": "Otter", "snippet": 'An <span class="searchmatch">otter</span> &amp; a pup'}
SERVICES = {
    "wikipedia": lambda url: Wikipedia(url),
    "searxng": lambda url: SearXNG(url),
    "tavily": lambda url: Tavily(url, api_key="test-key"),
}


async def test_wikipedia_is_the_default_and_feeds_the_solution(web, monkeypatch):
    monkeypatch.setenv("TOT_CONTACT", "me@example.org")
    web.replies = [(200, {"query": {"search": [OTTER]}})]
    model = scripted(search_query='Keywords: "otter & young"', solution="Answer: pup")
    result = await solve(Chameleon("What is a young otter?", plans=[SEARCH]), model=model)
    [(method, path, fields, headers)] = web.requests
    assert (method, path, fields["srsearch"]) == ("GET", "/w/api.php", "otter & young")
    assert (fields["action"], fields["list"], fields["format"]) == ("query", "search", "json")
    assert "me@example.org" in headers["user-agent"]
    assert "Search results:\n- Otter: An otter & a pup" in asked(result, "solution")[0]


async def test_searxng(web):
    results = [{"title": "Otter", "content": "A mammal"}]
    web.replies = [(200, {"results": results, "answers": ["pup", {"answer": "kit"}]})]
    hits = await SearXNG(web.url).search("otter")
    assert hits == [Hit("", "pup"), Hit("", "kit"), Hit("Otter", "A mammal")]
    assert web.requests[0][:3] == ("GET", "/search", {"q": "otter", "format": "json"})


async def test_tavily_is_asked_again_when_it_is_busy(web):
    web.replies = [(429, {}), (200, {"results": [{"url": "u", "content": "A mammal"}]})]
    assert await Tavily(web.url, api_key="test-key").search("otter") == [Hit("", "A mammal")]
    method, path, fields, headers = web.requests[1]
    assert (method, path, fields) == ("POST", "/search", {"query": "otter", "max_results": 3})
    assert headers["authorization"] == "Bearer test-key"


@pytest.mark.parametrize("name", SERVICES)
async def test_an_empty_reply_is_no_failure(web, name):
    web.replies = [(200, {"query": {"search": []}, "results": []})]
    assert await SERVICES[name](web.url).search("otter") == []


@pytest.mark.parametrize(
    ("name", "reply", "cause", "requests"),
    [
        ("wikipedia", (403, ""), "403.*TOT_CONTACT", 1),
        ("wikipedia", (429, ""), "429.*TOT_CONTACT", 3),
        ("wikipedia", (200, {"error": {"info": "too busy"}}), "too busy", 1),
        ("wikipedia", (200, "<html>"), "JSON", 1),
        ("wikipedia", (200, [1]), "without a list", 1),
        ("searxng", (403, "Forbidden"), "settings.yml", 1),
        ("searxng", (200, {"results": [], "unresponsive_engines": [["a", "slow"]]}), "slow", 1),
        ("tavily", (432, {}), "432.*TAVILY_API_KEY", 1),
        ("tavily", (429, {}), "429", 3),
    ],
)
async def test_a_refusal_names_its_cause(web, name, reply, cause, requests):
    web.replies = [reply]
    with pytest.raises(ModelError, match=cause) as caught:
        await SERVICES[name](web.url).search("otter")
    assert (caught.value.kind, len(web.requests)) == ("request", requests)


@pytest.fixture
async def wiki(monkeypatch):
    """Answers 429 with each of `waits` in turn, and then results."""

    async def answer(request):
        wiki.arrivals.append(time.monotonic())
        if wiki.waits:
            return http.Response(status=429, headers={"Retry-After": wiki.waits.pop(0)})
        wiki.in_flight += 1
        wiki.peak = max(wiki.peak, wiki.in_flight)
        await wiki.may_answer.wait()
        wiki.in_flight -= 1
        return http.json_response({"query": {"search": [OTTER]}})

    monkeypatch.setattr(web_module, "_retries", {})
    async with RawTestServer(answer) as server:
        wiki = SimpleNamespace(arrivals=[], waits=[], in_flight=0, peak=0, may_answer=anyio.Event())
        wiki.search = lambda: Wikipedia(str(server.make_url("/w/api.php"))).search("otter")
        yield wiki


async def test_wikipedia_gets_three_requests_at_once_over_all_searches(wiki):
    async with anyio.create_task_group() as group:
        for _ in range(6):
            group.start_soon(wiki.search)
        while wiki.in_flight < 3:
            await anyio.sleep(0.01)
        await anyio.sleep(0.3)
        wiki.may_answer.set()
    assert (wiki.peak, len(wiki.arrivals)) == (3, 6)


async def test_retry_after_holds_back_later_searches_too(wiki):
    wiki.waits = ["0.1", "0", "0.3"]
    wiki.may_answer.set()
    with pytest.raises(ModelError, match="429"):
        await wiki.search()
    assert await wiki.search()
    first, second, third, fourth = wiki.arrivals
    assert second - first >= 0.1 and fourth - third >= 0.3


@pytest.mark.parametrize("wait", ["3600", formatdate(time.time() + 86_400, usegmt=True)], ids="sd")
async def test_a_long_wait_is_reported_and_nothing_is_sent_meanwhile(wiki, wait):
    wiki.waits = [wait]
    for _ in range(2):
        with pytest.raises(ModelError, match=r"asks for a wait of.*TOT_CONTACT"):
            await wiki.search()
    assert len(wiki.arrivals) == 1


async def test_a_service_that_hangs_up():
    with Web() as rude:
        rude.finish_request = lambda request, address: None
        with pytest.raises(ModelError, match="could not be reached"):
            await Wikipedia(rude.url).search("otter")


async def test_a_refusal_costs_one_plan_and_is_not_cached(web, tmp_path):
    web.replies = [(403, ""), (200, {"query": {"search": [OTTER]}})]
    model = scripted(tmp_path, plan=SEARCH, search_query="otter", solution="Answer: pup")
    refused, served = [await solve(Chameleon("Young otter?"), model=model) for _ in range(2)]
    assert (refused.answer, len(refused.path), len(served.path)) == ("pup", 2, 4)
    assert any("403" in note for note in refused.notes)


def test_bad_settings_are_refused_up_front():
    with pytest.raises(InputError, match="TAVILY_API_KEY"):
        Tavily()
    with pytest.raises(InputError, match="address"):
        SearXNG("no-scheme")
