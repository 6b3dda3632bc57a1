"""A model that a task names obeys the settings of the run."""

import json

import httpx
import pytest

from tests.server import Server
from tot import Budget, FunctionModel, ModelError, Task, Thought, solve
from tot.bench import read_trials
from tot.cli import main
from tot.models.gateway import Gateway
from tot.serve import App


def task(question):
    async def escalate(state, ctx):
        [reply] = await ctx.sample(question, model="dear")
        return [Thought(reply, reply)]

    return Task(root="", depth=1, generator=escalate)


def nested(question):
    async def delegate(state, ctx):
        result = await solve(task(question), model="other")
        return [Thought(result.answer, result.answer)]

    return Task(root="", depth=1, generator=delegate)


def named_task(folder):
    """Return the arguments of a sweep of one trial, whose task names the model "dear"."""
    (file := folder / "q.jsonl").write_text(json.dumps({"question": "2+2?", "answer": "ok"}))
    where = ["--file", str(file), "--out", str(folder / "out")]
    return [f"{__file__}:task", *where, "--model", "cheap", "-m", "default", "-q"]


@pytest.fixture
def elsewhere(monkeypatch):
    with Server() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        yield
        assert not other.requests


@pytest.mark.parametrize("name", ["task", "nested"])
def test_solve_gives_it_the_address_the_cache_and_offline(name, server, elsewhere, tmp_path):
    command = ["solve", f"{__file__}:{name}", "2+2?", "--model", "cheap", "-q"]
    command += ["--base-url", server.url, "--cache-dir", str(tmp_path / "replies")]
    assert main([*command, "--offline"]) != 0
    assert not server.requests
    assert main(command) == main([*command, "--offline"]) == 0
    assert [body["model"] for body in server.requests] == ["dear"]
    assert not (tmp_path / "default-cache").exists()


def test_bench_gives_it_its_price_and_caps_it(server, elsewhere, tmp_path, capsys):
    command = ["bench", *named_task(tmp_path), "--base-url", server.url]
    command += ["--price", "cheap=0,0", "--price", "dear=2,8"]
    assert main([*command, "--max-cost", "0.001"]) == 1
    assert not server.requests
    assert main(command) == 0
    assert [trial.usage.cost for trial in read_trials(tmp_path / "out")] == [pytest.approx(1e-5)]
    assert "--price names" not in capsys.readouterr().err


async def test_a_server_finds_it_by_its_gateway_and_caps_it(server, elsewhere):
    async def find(name):
        return server.model(name)

    app = App("cheap", tasks={"t": task}, cap=Budget(calls=1), gateway=Gateway(find))
    body = {"model": "t", "messages": [{"role": "user", "content": "2+2?"}]}
    async with app, httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        replies = [
            await client.post("http://localhost/v1/chat/completions", json=body) for _ in "ab"
        ]
    assert [reply.status_code for reply in replies] == [200, 429]
    assert [body["model"] for body in server.requests] == ["dear"]


async def test_an_offline_search_sends_nothing_through_a_name(elsewhere):
    offline = FunctionModel(lambda request: "unused", offline=True)
    with pytest.raises(ModelError, match="offline"):
        await solve(task("2+2?"), model=offline)

    async def judge(states, ctx):
        return [len(await ctx.sample("Good?"))]

    judged = Task(root="", depth=2, generator=lambda s, ctx: [Thought("a", s)], evaluator=judge)
    with pytest.raises(ModelError, match="offline"):
        await solve(judged, model=offline, evaluator_model="judge", strategy="dfs")
