"""Real llama.cpp, with SmolLM2-135M-Instruct."""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading

import anyio
import httpx
import pytest

from tests.players import tree_of
from tot import Budget, ModelError, Request, solve
from tot.models.local import LocalModel
from tot_tasks import Game24

pytestmark = pytest.mark.slow

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENDLESS = {"grammar": 'root ::= "la " root', "max_tokens": 8000}


@pytest.fixture
async def model(monkeypatch):
    monkeypatch.setenv("TOT_THREADS", "1")  # other tests may be using the other cores
    async with LocalModel(REPOSITORY) as opened:
        yield opened


async def text_of(model, prompt, **settings):
    return (await model.complete(Request(prompt, **settings))).completions[0].text


async def test_it_solves_a_hand_and_a_second_run_sends_nothing(model, monkeypatch):
    options = {"strategy": "bfs", "b": 3, "budget": Budget(calls=400, dollars=0.01)}
    first = await solve(Game24("2 3 4"), model=model, **options)
    assert first.verified
    assert first.billed.calls == first.usage.calls > 0
    assert (first.usage.cost, first.usage.estimated) == (0, False)

    monkeypatch.setitem(sys.modules, "xllamacpp", None)  # so that any request would fail
    second = await solve(Game24("2 3 4"), model=LocalModel(REPOSITORY), **options)
    assert second.billed.calls == 0
    assert (second.answer, tree_of(second)) == (first.answer, tree_of(first))


async def test_the_converted_model_talks_sense_and_stops_when_told(model):
    question = "What is the capital of France?"
    text = await text_of(model, question, temperature=0, max_tokens=12)
    assert "Paris" in text
    cut = await text_of(model, question, temperature=0, max_tokens=12, stop=["Paris"])
    assert cut == text.partition("Paris")[0]


async def test_it_follows_a_json_schema(model):
    schema = {"type": "object", "properties": {"n": {"enum": [7]}}, "required": ["n"]}
    text = await text_of(model, "Hello", json_schema=schema | {"additionalProperties": False})
    assert json.loads(text) == {"n": 7}


async def test_the_seed_and_the_index_name_a_sample(model):
    settings = {"grammar": "root ::= [0-9]{12}", "temperature": 5}
    samples = [(0, 0), (0, 0), (0, 0), (0, 1), (1, 0)]
    _, *texts = [await text_of(model, "A number", seed=s, index=i, **settings) for s, i in samples]
    assert texts[0] == texts[1]
    assert len(set(texts)) == 3


@pytest.mark.parametrize("setting", [{"top_p": 0.001}, {"extra": {"top_k": 1}}])
async def test_top_p_and_extra_reach_the_sampler(model, setting):
    settings = {"max_tokens": 6, "temperature": 5}
    free = {await text_of(model, "A story", index=i, **settings) for i in range(2)}
    narrowed = {await text_of(model, "A story", index=i, **settings, **setting) for i in range(2)}
    assert (len(free), len(narrowed)) == (2, 1)


async def test_a_continuation_may_begin_like_its_prefill(model):
    assert await text_of(model, "Sing", prefill="la", grammar='root ::= "lala"') == "lala"


async def test_tokens_are_counted_and_a_shared_prefix_is_read_once(model):
    prefix = "1234567890" * 10  # this tokenizer gives each digit a token
    first = await model.complete(
        Request(prefix + "1", grammar="root ::= [0-9]+ root", max_tokens=5)
    )
    second = await model.complete(Request(prefix + "234", max_tokens=1))
    assert (first.usage.completion_tokens, first.completions[0].truncated) == (5, True)
    assert second.usage.prompt_tokens == first.usage.prompt_tokens + 2
    assert second.usage.cached_tokens > 100


async def test_a_calls_samples_are_one_batch_and_all_count(model):
    request = Request("Count", n=4, grammar="root ::= [0-9] root", temperature=5, max_tokens=9)
    reply = await model.complete(request)
    assert len({each.text for each in reply.completions}) == 4
    assert reply.usage.completion_tokens == 36


async def test_a_batch_has_no_more_samples_than_the_context_has_room_for(model):
    reply = await model.complete(Request("Hi", n=8, grammar='root ::= "hi"', max_tokens=3000))
    assert len(reply.completions) == 2


async def test_a_prompt_too_long_costs_one_branch(model):
    with pytest.raises(ModelError, match=r"too long.*8192") as caught:
        await text_of(model, "1" * 9000)
    assert caught.value.kind == "request"


async def test_any_text_can_be_a_prompt(model):
    assert await text_of(model, "{{ é 中 \udcff \0 }}", grammar='root ::= "é"') == "é"


async def test_a_model_in_use_can_be_sent_to_a_worker(model):
    await text_of(model, "Hello", max_tokens=1)
    assert pickle.loads(pickle.dumps(model)).identity() == model.identity()


async def test_a_cancelled_call_frees_the_model(model):
    await text_of(model, "Hello", max_tokens=1)
    with anyio.move_on_after(0.5) as scope:
        await text_of(model, "Sing", **ENDLESS)
    assert scope.cancelled_caught
    with anyio.fail_after(60):
        assert await text_of(model, "Hello", grammar='root ::= "free"') == "free"


async def test_one_copy_is_loaded_and_its_port_needs_the_key(model):
    loaded = model._load(threading.Event())
    assert loaded is LocalModel(await model.download())._load(threading.Event())
    assert httpx.URL(loaded.url).host == "127.0.0.1"
    async with httpx.AsyncClient(base_url=loaded.url, trust_env=False) as keyless:
        response = await keyless.post("/v1/chat/completions", json={"messages": []})
    assert response.status_code == 401


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
async def test_ctrl_c_in_the_middle_of_a_reply_ends_the_process_quietly(model):
    code = f"""
import sys, anyio
from tot import Request
from tot.models.local import LocalModel

async def main():
    async with LocalModel(sys.argv[1]) as model, anyio.create_task_group() as group:
        await model.complete(Request("Hello", max_tokens=1))
        group.start_soon(model.complete, Request("Sing", **{ENDLESS!r}))
        await anyio.sleep(0.5)
        print("singing", flush=True)

try:
    anyio.run(main)
except KeyboardInterrupt:
    sys.exit(130)
"""
    command = [sys.executable, "-c", code, await model.download()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60) == (b"", b"")
        finally:
            process.kill()
    assert process.returncode == 130
