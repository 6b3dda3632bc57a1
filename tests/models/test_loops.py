"""One model under asyncio and trio, across threads, runs and processes."""

import asyncio
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from benchmarks import faults
from tests.models.helpers import ask, error, numbered, sampling_task, texts
from tot import solve_sync
from tot.base.threads import Slots, in_thread


def test_trio_retries_times_out_and_caches(server):
    server.script = [error(503), faults.reset, faults.drip]
    for _ in range(2):
        result = anyio.run(ask, server.model(timeout=0.5), *numbered(3), backend="trio")
        assert texts(result) == ["ok"] * 3
    assert result.billed.calls == 0


def test_one_model_serves_several_threads_under_one_limit(server):
    server.delay = lambda prompt: 0.01
    model = server.model(concurrency=3)

    def search(number):
        prompts = [f"{number} {prompt}" for prompt in numbered(6)]
        return anyio.run(ask, model, *prompts, backend=("asyncio", "trio")[number % 2])

    with ThreadPoolExecutor(4) as threads:
        assert [len(texts(result)) for result in threads.map(search, range(4))] == [6] * 4
    assert server.most_in_flight <= 3


def test_one_model_serves_one_run_after_another_and_pickles(server):
    model = server.model(requests_per_minute=60_000)
    for prompt in numbered(2):
        assert solve_sync(sampling_task([prompt]), model=model).answer == "ok"
    copy = pickle.loads(pickle.dumps(model))
    assert solve_sync(sampling_task(numbered(3)), model=copy).billed.calls == 1


async def test_an_open_model_pickles_as_a_closed_one(server):
    async with server.model() as model:
        await ask(model)
        assert texts(await ask(pickle.loads(pickle.dumps(model)), "more")) == ["ok"]


@pytest.mark.parametrize("granted", [False, True])
async def test_a_cancelled_waiter_loses_no_slot(granted):
    slots = Slots(1)
    async with slots:
        waiter = asyncio.create_task(slots.__aenter__())
        await asyncio.sleep(0)
        waiter.cancel()
        if not granted:
            await asyncio.wait([waiter])
    await asyncio.wait([waiter])
    assert slots._free == 1


async def test_threads_are_reused_but_never_one_that_is_stuck():
    threads = {await in_thread(threading.current_thread) for _ in range(20)}
    assert len(threads) == 1 and all(thread.daemon for thread in threads)
    release = threading.Event()
    with anyio.move_on_after(0.01):
        await in_thread(release.wait)
    assert await in_thread(threading.current_thread) not in threads
    release.set()


WATCH_IMPORTS = """
import sys, threading, anyio, tot
from tot import find_model, solve

class Watch:
    def find_spec(self, name, path, target=None):
        if threading.current_thread() is threading.main_thread():
            print("imported on the loop:", name)

async def generator(state, ctx):
    return [tot.Thought(text, text) for text in await ctx.sample("Hello.")]

async def main():
    task = tot.Task(root="", depth=1, generator=generator)
    sys.meta_path.insert(0, Watch())
    model = await find_model(*sys.argv[2:], base_url=sys.argv[1], price=tot.Price(1, 1))
    model.offline = bool(sys.argv[2:])
    await solve(task, model=model)
    sys.meta_path.pop(0)

anyio.run(main)
print("aiohttp" in sys.modules)
"""


def test_the_http_library_is_imported_off_the_loop_and_never_offline(server):
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", WATCH_IMPORTS, server.url]
    runs = [
        subprocess.run(command + name, capture_output=True, text=True)
        for name in ([], ["scripted"])
    ]
    assert [run.stdout + run.stderr for run in runs] == ["True\n", "False\n"]
