"""Processes that share one cap and their pages, and a cap that outlasts them."""

import asyncio
import os
import shutil
import sqlite3
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from threading import Event

import httpx
import psutil
import pytest

from tests.serve.support import QUESTION, SOLUTION, ask, content_of, error_of, scripted, tot_serve
from tests.serve.test_clients import post
from tests.serve.test_guards import Held
from tests.serve.test_operations import metrics_of
from tot import Budget, InputError
from tot.serve import App
from tot.serve.runs import SharedRuns


async def test_servers_on_one_file_cannot_pass_the_cap_together(connect, tmp_path):
    model, options = Held(), {"cap": Budget(dollars=0.35), "cap_file": tmp_path / "cap"}
    clients = [await connect(model, **options) for _ in range(2)]
    asking = asyncio.gather(*(ask(each, "cot", max_tokens=100) for each in clients * 4))
    for _ in range(3):
        await model.started.get()
    model.go.set()
    assert sorted(each.status_code for each in await asking) == [200] * 3 + [429] * 5
    restarted = await connect(model, **options)
    assert restarted.app.spent.cost == pytest.approx(0.3)
    assert (
        error_of(await ask(restarted, "cot", max_tokens=100), 429)["code"] == "insufficient_quota"
    )


async def test_a_cap_file_of_version_1_is_counted_on_from(connect, tmp_path):
    """2e17006 wrote it: two calls were answered for $0.126, and one was cut off by a kill."""
    file = shutil.copy(Path(__file__).parents[1] / "fixtures" / "v1" / "serve" / "cap", tmp_path)
    client = await connect(model := Held(), cap=Budget(dollars=0.75), cap_file=file)
    spent = client.app.spent
    assert (spent.calls, spent.tokens, spent.cost) == (3, 506, pytest.approx(0.612))
    model.go.set()
    assert content_of(await ask(client, "cot", max_tokens=100))
    error_of(await ask(client, "cot", max_tokens=100), 429)


async def test_another_servers_call_in_flight_is_waited_for(connect, tmp_path, server):
    """Its worst case fills the cap, and it then uses little."""
    go, options = Event(), {"cap": Budget(tokens=3_000), "cap_file": tmp_path / "cap"}
    server.reply = lambda *_: go.wait(60) and SOLUTION
    first, second = (
        await connect(server.model(), **options),
        await connect(scripted("4"), **options),
    )
    holding = asyncio.create_task(ask(first, "cot"))
    while not server.requests:
        await asyncio.sleep(0.01)
    waiting = asyncio.create_task(ask(second, "cot"))
    done, _ = await asyncio.wait([waiting], timeout=0.2)
    go.set()
    assert not done
    assert (content_of(await holding), content_of(await waiting)) == (SOLUTION, "4")


async def test_an_account_that_fails_stops_calls_and_loses_no_reply(connect, tmp_path):
    model = Held()
    client = await connect(model, cap_file=tmp_path / "cap")
    asking = asyncio.create_task(ask(client, "cot"))
    await model.started.get()
    with closing(sqlite3.connect(tmp_path / "cap")) as database:
        database.execute("DROP TABLE spending")
    model.go.set()
    assert content_of(await asking) == SOLUTION
    error_of(await ask(client, "cot"), 500)
    assert model.calls == 1


async def test_a_file_that_cannot_hold_the_count_is_refused_and_left(connect, tmp_path):
    (notes := tmp_path / "notes").write_text("Not a database. " * 99)
    with closing(sqlite3.connect(other := tmp_path / "other")) as database:
        database.execute("CREATE TABLE people (name)")
    for file in (notes, other, tmp_path):
        before = file.is_file() and file.read_bytes()
        with pytest.raises(InputError, match="cannot keep the cap"):
            App(Held(), cap_file=file)
        assert (file.is_file() and file.read_bytes()) == before
    content_of(await ask(await connect(scripted(SOLUTION), cap_file=tmp_path / "cap")))
    with pytest.raises(InputError, match="no price"):
        App(Held(), cap=Budget(dollars=1), cap_file=tmp_path / "cap")


async def test_shared_pages_are_private_and_expire(connect, tmp_path, monkeypatch):
    folder = tmp_path / "pages"
    writer, reader = [await connect(scripted(SOLUTION), pages_dir=folder) for _ in range(2)]
    runs = [(await ask(writer, "cot")).json()["tot"] for _ in range(3)]
    assert "Six sevens make 42." in (await reader.get(runs[0]["url"])).text
    modes = {stat.S_IMODE(each.stat().st_mode) for each in (folder, *folder.iterdir())}
    assert modes == {0o700, 0o600}
    for run, age in zip(runs, (3_601, 9, 1), strict=True):
        os.utime(folder / f"{run['id']}.run", (time.time() - age,) * 2)
    error_of(await reader.get(runs[0]["url"]), 404)
    error_of(await reader.get("/runs/%00"), 404)
    SharedRuns(3_600, folder).sweep()
    assert len(list(folder.iterdir())) == 2
    monkeypatch.setattr("tot.serve.runs.MAX_RUNS", 1)
    SharedRuns(3_600, folder).sweep()
    assert [each.stem for each in folder.iterdir()] == [runs[2]["id"]]


def workers_of(process):
    return [
        each
        for each in psutil.Process(process.pid).children()
        if "spawn_main" in str(each.cmdline())
    ]


@pytest.mark.slow
def test_two_workers_through_a_kill_and_a_restart(server, tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    server.reply, server.delay = lambda *_: SOLUTION, lambda prompt: 1_000 * ("Hang" in prompt)
    flags = ("--model", "m", "--base-url", server.url, "--workers", "2")
    flags += ("--cap-tokens", "5000", "--cap-file", str(tmp_path / "cap"))
    large = {"model": "cot", "max_tokens": 3_000}
    with tot_serve(*flags) as (process, url), ThreadPoolExecutor() as pool:
        first, second = workers_of(process)
        first.suspend()
        page = post(url, model="cot", messages=QUESTION).json()["tot"]["url"]
        hanging = pool.submit(post, url, **large, messages=[{"role": "user", "content": "Hang"}])
        while len(server.requests) < 2:
            time.sleep(0.01)
        first.resume()
        second.kill()
        assert isinstance(hanging.exception(), httpx.TransportError)
        assert "Six sevens" in httpx.get(page, trust_env=False, timeout=60).text
        error_of(post(url, **large, messages=QUESTION), 429)  # the killed call still counts
        counts = metrics_of(httpx.get(url.replace("/v1", "/metrics"), trust_env=False, timeout=60))
        assert counts["tot_requests_total", "cot", "/v1/chat/completions", "200"] == 1
        assert 3_000 < counts["tot_cap_spent", "tokens"] < 5_000
        first.kill()
        assert content_of(post(url, model="cot", messages=QUESTION, max_tokens=9))  # a new worker
        process.terminate()
        assert process.wait(60) == 0
        assert "Stopped after 3 calls" in process.stderr.read()
    assert not list(temporary.iterdir())

    with tot_serve(*flags) as (process, url):
        error_of(post(url, **large, messages=QUESTION), 429)
        orphans = workers_of(process)
        process.kill()
        process.stderr.read()  # which ends when the last of them has
    for each in orphans:
        with suppress(psutil.NoSuchProcess):
            assert not each.net_connections()
    assert not list(temporary.iterdir())
