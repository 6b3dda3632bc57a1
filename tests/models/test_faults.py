import asyncio
import gzip
import json
import socket
import time
from email.utils import formatdate
from itertools import pairwise

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import faults
from tests.models.helpers import ask, completion, error, numbered, sampling_task, texts
from tests.players import perfect_game24
from tot import ModelError, OpenAIModel, Request, Task, Thought, events, solve, stream
from tot.models.openai import connection
from tot.models.openai.replies import read_reply
from tot.models.samples import split_reply
from tot.models.sending import retries
from tot.models.sending.failures import Failure, classify
from tot.models.sending.quirks import Quirks, adapt
from tot_tasks import Game24


async def test_two_503s_and_a_200_are_one_call(server):
    server.script = [error(503), error(503)]
    result = await ask(server.model())
    assert (texts(result), result.billed.calls, len(server.requests)) == (["ok"], 1, 3)


@pytest.mark.parametrize("fault", faults.FAULTS, ids=lambda fault: fault.__name__)
async def test_a_passing_fault_is_retried_and_never_cached(server, fault):
    server.script = [fault]
    assert texts(await ask(server.model(timeout=0.3))) == ["ok"]
    assert texts(await ask(server.model(offline=True))) == ["ok"]


@pytest.mark.parametrize(
    "body",
    [
        "",
        "null",
        "[" * 100_000,
        '{"choices": []}',
        '{"choices": [null]}',
        '{"choices": [{"message": {"content": 7}}]}',
        '{"choices": [{"message": {"content": "ha"}, "finish_reason": "error"}]}',
        '{"choices": [{"message": {"content": "ha',
    ],
    ids=range(8),
)
async def test_a_200_that_is_no_completion_is_retried(server, body):
    server.script = [web.Response(text=body, content_type="application/json")]
    assert texts(await ask(server.model())) == ["ok"]


@pytest.mark.parametrize(
    ("status", "fields", "words"),
    [
        (401, {}, "Check api_key"),
        (403, {}, "Check api_key"),
        (404, {}, "--model"),
        (402, {}, "credit"),
        (200, {"code": 402}, "credit"),
        (429, {"type": "insufficient_quota"}, "credit"),
        (429, {"code": "credit_balance_exhausted"}, "credit"),
        (429, {"code": "billing_not_active"}, "credit"),
        (429, {"code": "project_spend_limit_exceeded"}, "credit"),
        (429, {"code": "organization_usage_limit_exceeded"}, "credit"),
        (400, {"message": "You have reached your specified API usage limits."}, "credit"),
        (429, {"message": "Your project has exceeded its monthly spending cap."}, "credit"),
        (400, {"message": "The model `old` has been deprecated."}, "name another: --model"),
        (403, {"code": "model_not_found"}, "name another: --model"),
        (308, {"headers": {"Location": "/v2/"}}, "redirects to /v2/"),
    ],
)
async def test_key_quota_and_model_errors_stop_at_once(server, status, fields, words):
    server.script = [error(status, **fields)]
    with pytest.raises(ModelError, match=words) as caught:
        await solve(Game24("4 9 10 13"), model=server.model())
    assert (caught.value.kind, len(server.requests)) == ("fatal", 1)


def full_pool():
    return error(500, "Context size has been exceeded.", type="server_error")


async def test_a_full_pool_is_met_with_fewer_requests_at_once(server):
    running, crowd_is_in = [], asyncio.Event()

    async def room_for_two(request):
        running.append(request)
        try:
            if len(running) == 32:
                crowd_is_in.set()
            await crowd_is_in.wait()
            is_first_crowd = len(server.requests) == 32
            await asyncio.sleep(0.005)
            return full_pool() if is_first_crowd or len(running) > 2 else completion("ok")
        finally:
            running.remove(request)

    server.script = [room_for_two] * 1_000
    result = await ask(server.model(retries=1), *numbered(32))
    assert (texts(result), result.failed) == (["ok"] * 32, 0)


async def test_samples_that_fill_the_pool_by_themselves_go_in_smaller_calls(server):
    async def room_for_two(request):
        n = server.requests[-1].get("n", 1)
        return full_pool() if n > 2 else completion(*["ok"] * n)

    server.script = [room_for_two] * 100
    model = server.model(concurrency=1)
    assert texts(await ask(model, n=8)) == ["ok"] * 8
    assert [body["n"] for body in server.requests] == [8, 4, 2, 2, 2, 2]
    assert model.max_samples is None


async def test_a_call_that_fills_the_pool_alone_fails_in_the_end(server):
    server.script = [full_pool() for _ in range(9)]
    with pytest.raises(ModelError, match=r"no room.*after 3 attempts.*more context"):
        await ask(server.model(retries=2))


async def test_credit_held_for_requests_in_flight_is_waited_for(server):
    reason = {"reason": "in_flight_budget_exhausted"}
    server.script = [error(402, "Add credits.", {"Retry-After": "0.05"}, metadata=reason)]
    assert texts(await ask(server.model())) == ["ok"]
    assert server.arrivals[1][0] - server.arrivals[0][0] >= 0.05


@pytest.mark.parametrize("code", ["json_validate_failed", "tool_use_failed"])
async def test_a_bad_generation_is_sampled_again_and_teaches_nothing(server, code):
    server.script = [error(400, "Failed to generate JSON.", code=code) for _ in range(4)]
    model = server.model()
    with pytest.raises(ModelError, match="after 3 attempts") as caught:
        await ask(model, json_schema={"type": "object"})
    result = await ask(model, json_schema={"type": "object"})
    assert (caught.value.kind, texts(result), result.billed.calls) == ("request", ["ok"], 2)
    assert {body["response_format"]["type"] for body in server.requests} == {"json_schema"}


@pytest.mark.parametrize("words", ["prompt is too long", "exceeds the available context size"])
async def test_an_overlong_prompt_has_one_code_on_every_server(server, words):
    server.script = [error(400, words)]
    with pytest.raises(ModelError) as caught:
        await ask(server.model())
    assert caught.value.code == "context_length_exceeded"


async def test_retries_end(server):
    server.script = [error(500, "Overloaded.") for _ in range(9)]
    with pytest.raises(ModelError, match=r"after 3 attempts \(HTTP 500: Overloaded") as caught:
        await ask(server.model(retries=2))
    assert (caught.value.kind, len(server.requests)) == ("unavailable", 3)
    assert caught.value.summary == "failed after 3 attempts (HTTP 500)"


async def test_a_wrong_address_fails_soon():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}/v1"
        with pytest.raises(ModelError, match=r"cannot be reached after 3 attempts.*base_url"):
            await ask(OpenAIModel("any", base_url=url, retries=50))


async def test_an_outage_ends_the_search_with_what_it_had(server):
    def reply(prompt, choice):
        server.script = [error(503) for _ in range(100)]
        return perfect_game24(prompt)

    server.reply = reply
    with pytest.raises(ModelError, match="503") as caught:
        await solve(Game24("4 9 10 13"), strategy="bfs", model=server.model(retries=1))
    assert len(caught.value.result.nodes) > 1 and caught.value.result.failed


@pytest.mark.parametrize(
    "refusal",
    [
        lambda: error(400, code="context_length_exceeded"),
        lambda: completion(None, finish="content_filter"),
        lambda: completion(None, refusal="I cannot help with that."),
        lambda: error(500),
    ],
)
async def test_a_failed_call_costs_one_branch(server, refusal):
    async def generator(state, ctx):
        replies = await ctx.sample(state) if state else ["left", "right"]
        return [Thought(text, state + text) for text in replies]

    server.script = [refusal()]
    task = Task(root="", depth=2, generator=generator)
    result = await solve(task, b=2, model=server.model(retries=0))
    assert (result.answer, result.failed) == ("ok", 1)


@pytest.mark.parametrize("headers", [{"retry-after-ms": "150"}, {"Retry-After": "0.15"}])
async def test_a_429_holds_every_caller_back_as_long_as_it_asks(server, headers):
    server.script = [error(429, headers=headers)]
    model = server.model(retries=0)
    with pytest.raises(ModelError, match="rate limit"):
        await ask(model, "refused")
    await ask(model, *numbered(3))
    refused, *others = (arrival for arrival, _ in server.arrivals)
    assert min(others) - refused >= 0.15


async def test_a_retry_waits_as_long_as_the_server_asks(server):
    server.script = [error(503, headers={"retry-after-ms": "100", "Retry-After": "9999"})]
    await ask(server.model())
    assert server.arrivals[1][0] - server.arrivals[0][0] >= 0.1


@pytest.mark.parametrize("wait", ["3600", formatdate(time.time() + 86_400, usegmt=True)], ids="sd")
async def test_a_wait_of_hours_is_reported_instead(server, wait):
    server.script = [error(429, headers={"Retry-After": wait})]
    with pytest.raises(ModelError, match="asks for a wait of"):
        await ask(server.model())
    assert len(server.requests) == 1


@pytest.mark.parametrize("wait", ["soon", "nan", "-5", "inf"])
def test_a_senseless_retry_after_is_ignored(wait):
    assert classify("busy", 429, {"retry-after": wait}).wait is None


async def test_requests_are_spaced_to_their_limit():
    limit = retries.RateLimit(requests_per_minute=3_000, tokens_per_minute=None)
    times = [(await limit.depart(1)).time for _ in range(4)]
    assert all(later - earlier >= 0.0199 for earlier, later in pairwise(times))


@pytest.mark.parametrize(("throttled", "least_gap", "most_gap"), [(1, 0.005, 0.005), (8, 0.1, 1)])
async def test_several_429s_set_the_pace_to_what_was_served(throttled, least_gap, most_gap):
    limit = retries.RateLimit(None, None)
    burst = [await limit.depart(1) for _ in range(10)]
    for departure in burst[:throttled]:
        limit.failed(departure, classify("", 429, {}), 0.2)
    await limit.depart(1)
    assert least_gap <= limit._gap <= most_gap


async def test_calls_that_never_got_their_turn_are_not_billed(server):
    task = sampling_task(numbered(5))
    async with stream(task, model=server.model(requests_per_minute=1)) as run:
        await anext(event async for event in run if isinstance(event, events.CallFinished))
    assert run.result.billed.calls == len(server.requests) == 1


async def test_tokens_wait_for_the_minute_to_pass(server, monkeypatch):
    monkeypatch.setattr(retries, "_MINUTE", 0.3)
    usage = {"prompt_tokens": 50, "completion_tokens": 50}
    server.script = [completion("ok", usage=usage) for _ in range(3)]
    started = time.monotonic()
    await ask(server.model(tokens_per_minute=250), *numbered(3), max_tokens=97)
    assert server.arrivals[2][0] - started >= 0.3


async def test_unused_tokens_are_handed_back_and_a_large_request_goes_alone(server):
    model = server.model(tokens_per_minute=1_000, cache=False)
    await ask(model, *numbered(2), max_tokens=900)
    assert server.most_in_flight == 1
    assert texts(await ask(server.model(tokens_per_minute=10), max_tokens=900)) == ["ok"]


@pytest.mark.parametrize(("status", "words"), [(200, "larger than"), (400, "HTTP 400")])
async def test_an_endless_reply_is_cut_off(server, monkeypatch, status, words):
    async def endless(request):
        stream = web.StreamResponse(status=status)
        await stream.prepare(request)
        while True:
            await stream.write(b"x" * 2**16)

    monkeypatch.setattr(connection, "MAX_REPLY_BYTES", 2**20)
    server.script = [endless]
    with pytest.raises(ModelError, match=words):
        await ask(server.model())


async def test_the_size_limit_counts_unpacked_bytes(server):
    body = gzip.compress(b" " * (connection.MAX_REPLY_BYTES + 1), compresslevel=1)
    server.script = [web.Response(body=body, headers={"Content-Encoding": "gzip"})]
    with pytest.raises(ModelError, match="larger than 32 MB"):
        await ask(server.model())


async def test_a_servers_words_are_short_and_harmless_on_a_terminal(server):
    server.script = [error(400, "\x1b[2J" + "blah " * 10_000)]
    with pytest.raises(ModelError) as caught:
        await ask(server.model())
    assert "\x1b" not in str(caught.value) and len(str(caught.value)) < 600


FIELDS = """choices message content reasoning reasoning_content refusal finish_reason error usage
code prompt_tokens completion_tokens total_tokens cost timings text thinking detail metadata
logprobs token logprob top_logprobs tool_calls function name arguments id extra_content is_byok"""
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(FIELDS.split()), inner, max_size=4)
    ),
    max_leaves=8,
)
MESSAGE = st.fixed_dictionaries(
    {"content": JSON}, optional={"tool_calls": st.lists(JSON, max_size=2)}
)
LOGPROBS = st.fixed_dictionaries({"content": st.lists(JSON, max_size=2)})
CHOICE = st.fixed_dictionaries({"message": MESSAGE | JSON}, optional={"logprobs": LOGPROBS | JSON})
BODY = st.fixed_dictionaries({"choices": st.lists(CHOICE | JSON, max_size=2), "usage": JSON}) | JSON


@given(BODY, st.sampled_from([200, 400, 429, 500]))
def test_any_json_gives_samples_or_a_failure(data, status):
    request = Request("Hello.", n=2, temperature=1.5, stop=["\n"], json_schema={})
    try:
        read = connection.read_json(status, {}, json.dumps(data).encode())
        samples = split_reply(request, read_reply(read, str))
    except Failure as failure:
        Quirks(**adapt(request, Quirks(), failure.complaint, 1))
    else:
        assert all(each["prompt_tokens"] > 0 and each["completion_tokens"] >= 0 for each in samples)
