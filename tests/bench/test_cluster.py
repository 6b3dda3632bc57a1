"""Real worker processes, on loopback, each with a cache folder of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import anyio
import distributed
import pytest

from tests.bench.sums import PRICE, Doubling, model, outcomes, problems, reply
from tests.bench.test_equal_cost import dice, sixes
from tests.models.test_named import named_task
from tot import Completion, InputError, ModelError, Thought, TokenLogprob, ToolCall
from tot.bench import Sweep, read_trials
from tot.cli import main

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
WORKER = f"""
import asyncio, sys, distributed
async def main():
    async with distributed.Worker(sys.argv[1], nthreads=1, memory_limit=0, **{LOOPBACK}) as worker:
        await worker.finished()
asyncio.run(main())
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", scheduler_kwargs=LOOPBACK, dashboard_address="127.0.0.1:0"
    ) as scheduler:
        command = [sys.executable, "-c", WORKER, scheduler.scheduler_address]
        env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
        workers = [
            subprocess.Popen(command, cwd=folder, env={**env, "TOT_CACHE_DIR": f"cache{n}"})
            for n in range(2)
        ]
        try:
            scheduler.wait_for_workers(2, timeout=120)
            yield scheduler
            assert not list(folder.glob("cache*"))
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


class Located(Doubling):
    """Its answer tells which process ran its tool."""

    def task(self, input):
        async def where():
            return os.getpid()

        async def step(state, ctx):
            return [Thought(str(await ctx.remember(["pid", input], where)), 1)]

        return super().task(input).replace(depth=1, generator=step)


async def test_tools_run_on_workers_and_their_results_come_home(cluster, tmp_path):
    cached = model(cache_dir=tmp_path / "cache")
    await Sweep(Located(), ["bfs"], model=cached, folder=tmp_path / "a").run(
        scheduler=cluster.scheduler_address
    )
    places = {trial.answer for trial in read_trials(tmp_path / "a")}
    assert len(places) == 2 and str(os.getpid()) not in places
    await Sweep(Located(), ["bfs"], model=cached, folder=tmp_path / "b").run()
    await Sweep(Located(), ["bfs"], model=cached, folder=tmp_path / "c").run(
        scheduler=cluster.scheduler_address
    )
    assert outcomes(tmp_path / "a") == outcomes(tmp_path / "b") == outcomes(tmp_path / "c")


async def test_the_limits_hold_across_workers(cluster, tmp_path):
    in_flight, seen = set(), []

    async def slow(request):
        in_flight.add(request.prompt)
        seen.append(len(in_flight))
        await anyio.sleep(0.05)
        in_flight.remove(request.prompt)
        return reply(request.prompt)

    limited = model(slow, concurrency=3)
    sweep = Sweep(Doubling(), ["bfs"], model=limited, folder=tmp_path, problems=problems(60))
    report = await sweep.run(scheduler=cluster.scheduler_address, max_cost=0.4, jobs=12)
    assert 1 < max(seen) <= 3
    assert 0.3 < report.billed.cost == pytest.approx(0.005 * len(seen), rel=0.2)
    assert report.billed.cost <= 0.4 and report.billed.calls == len(seen)
    assert report.missing and not report.rows[0].errors


class Talks(Doubling):
    """Its answer repeats what came back from a conversation with tools."""

    def task(self, input):
        async def step(state, ctx):
            turns = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]
            tool = {"type": "function", "function": {"name": "add", "parameters": {}}}
            (c,) = await ctx.complete(turns, tools=[tool], logprobs=2, top_p=0.5, extra={"x": 1})
            return [Thought(f"{c.text} {c.logprobs[0].top} {c.tool_calls[0].arguments}", 1)]

        return super().task(input).replace(depth=1, generator=step)


async def test_every_field_of_a_call_goes_there_and_back(cluster, tmp_path):
    def echo(r):
        return Completion(
            f"{len(r.messages)} {len(r.tools)} {r.logprobs} {r.top_p} {r.extra} {r.temperature}",
            logprobs=(TokenLogprob("a", -1.0, {"a": -1.0}),),
            tool_calls=(ToolCall("1", "add", {"n": 2}),),
        )

    options = {"model": model(echo), "folder": tmp_path, "problems": problems(1)}
    await Sweep(Talks(), ["bfs temperature=0.3"], **options).run(
        scheduler=cluster.scheduler_address
    )
    (trial,) = read_trials(tmp_path)
    assert trial.answer == "3 1 2 0.5 {'x': 1} 0.3 {'a': -1.0} {'n': 2}"


async def test_a_fatal_error_comes_back_as_itself(cluster, tmp_path):
    def refuse(request):
        raise ModelError("bad key")

    with pytest.raises(ModelError, match=r"^bad key$"):
        await Sweep(Doubling(), ["io"], model=model(refuse), folder=tmp_path).run(
            scheduler=cluster.scheduler_address
        )


async def test_an_interrupted_sweep_leaves_nothing_on_the_cluster(cluster, tmp_path):
    async def interrupt(request):
        scope.cancel()
        await anyio.sleep_forever()

    sweep = Sweep(Doubling(), ["io"], model=model(interrupt), folder=tmp_path)
    with anyio.CancelScope() as scope:
        await sweep.run(scheduler=cluster.scheduler_address, jobs=1)
    assert scope.cancelled_caught
    with anyio.fail_after(60):
        while cluster.scheduler.extensions["queues"].queues:
            await anyio.sleep(0.05)


def test_a_model_that_the_task_names_gets_the_flags(cluster, tmp_path, server):
    flags = [*named_task(tmp_path), "--base-url", server.url, "--price", "dear=2,8"]
    main(["bench", *flags, "--scheduler", cluster.scheduler_address])
    assert [body["model"] for body in server.requests] == ["dear"]
    assert [trial.usage.cost for trial in read_trials(tmp_path / "out")] == [pytest.approx(1e-5)]


async def test_a_bare_task_at_equal_cost(cluster, tmp_path):
    for name, address in ("local", None), ("dask", cluster.scheduler_address):
        options = {"model": dice(), "folder": tmp_path / name, "seeds": 3, "equal_cost": True}
        report = await Sweep(sixes(3), ["bfs b=2"], **options).run(scheduler=address)
        assert [row.trials for row in report.rows] == [3, 3]
    assert outcomes(tmp_path / "dask") == outcomes(tmp_path / "local")


async def test_a_bad_address(tmp_path):
    with pytest.raises(InputError, match="cannot reach a Dask scheduler"):
        await Sweep(Doubling(), ["io"], model=model(), folder=tmp_path).run(
            scheduler="x://127.0.0.1"
        )


OWN_FILE = """
from tot import Task, Thought

def pose(text):
    async def ask(state, ctx):
        return [Thought(reply, 1) for reply in await ctx.sample(text)]

    return Task(root=0, depth=1, generator=ask)
"""


def test_the_users_own_file_reaches_the_workers(cluster, tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(OWN_FILE)
    Path("problems.csv").write_text("problem,answer\nfirst,ok\nsecond,other\n")
    flags = f"--model m --base-url {server.url} --scheduler {cluster.scheduler_address} -o out"
    assert main(["bench", "mine.py:pose", "--file", "problems.csv", *flags.split()]) == 0
    assert {trial.problem: trial.correct for trial in read_trials("out")} == {"1": True, "2": False}


class Signed(Doubling):
    """It leaves the id of the process that poses one problem, for the test to kill."""

    folder: Path

    def task(self, input):
        if input == 5:
            (self.folder / "pid").write_text(str(os.getpid()))
        return super().task(input)


async def test_equal_results_with_a_worker_killed(cluster, tmp_path, server):
    killed = []

    def kill_once(prompt, choice):
        if prompt == "Step 1 of 5" and not killed:
            killed.append(int((tmp_path / "pid").read_text()))
            assert killed[0] != os.getpid()
            os.kill(killed[0], signal.SIGKILL)
        return reply(prompt)

    def sweep(name, cache):
        paid = server.model(price=PRICE, cache_dir=tmp_path / cache)
        methods = ["self_consistency k=3", "bfs"]
        return Sweep(Signed(folder=tmp_path), methods, model=paid, folder=tmp_path / name)

    server.reply = kill_once
    assert len(cluster.scheduler.workers) == 2
    with anyio.fail_after(120):
        on_dask = await sweep("dask", "cache").run(scheduler=cluster.scheduler_address)
    assert killed and on_dask.billed.calls == len(server.requests) == 24
    assert (await sweep("rerun", "cache").run()).billed.calls == 0
    assert (await sweep("local", "other").run()).billed.calls == 24
    assert outcomes(tmp_path / "dask") == outcomes(tmp_path / "local")
    assert len(outcomes(tmp_path / "dask")) == 16
