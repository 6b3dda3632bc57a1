"""A task's functions may be sync or async, slow or stuck, and must return what was asked for."""

import asyncio
import re
import sqlite3
import subprocess
import sys
import threading

import anyio
import numpy as np
import pytest

from tot import (
    BFS,
    MCTS,
    Check,
    Direct,
    FunctionModel,
    InputError,
    Propose,
    Result,
    Sample,
    Task,
    Thought,
    Value,
    Vote,
    baseline,
    solve,
    stream,
)

MODEL = FunctionModel(lambda request: "Best choice: 1")


def counting(**fields):
    defaults = {"root": 0, "depth": 3, "generator": lambda n, ctx: [Thought("step", n + 1)]}
    return Task(**defaults | fields)


def with_every_callback(wrap):
    return Task(
        root=0,
        depth=3,
        generator=Sample(wrap(lambda n: f"after {n}"), k=1, step=wrap(lambda n, text: n + 1)),
        evaluator=Check(wrap(lambda n: True), then=Value(wrap(str), read=wrap(lambda text: 0.5))),
        is_final=wrap(lambda n: n == 2),
        key=wrap(lambda n: n),
        choose=wrap(lambda nodes: nodes[-1].path),
        answer=wrap(lambda path: f"reached {path[-1].state}"),
    )


def as_async(function):
    async def wrapped(*args):
        await anyio.sleep(0)
        return function(*args)

    return wrapped


def as_lambda(function):
    return lambda *args: as_async(function)(*args)


@pytest.mark.parametrize("wrap", [lambda function: function, as_async, as_lambda])
async def test_every_callback_may_be_sync_or_async(wrap):
    result = await solve(with_every_callback(wrap), model=MODEL)
    assert (result.answer, result.stop_reason, result.best.score) == ("reached 2", "solved", 0.5)


async def test_an_async_draw_shows_in_the_saved_run(tmp_path):
    result = await solve(counting(draw=as_async(lambda n: "#" * n or "-")), model=MODEL)
    result.save(tmp_path / "run.json")
    assert [n.state for n in Result.load(tmp_path / "run.json").nodes] == ["-", "#", "##", "###"]


async def test_an_async_answer_is_missing_only_while_the_search_runs():
    async with stream(counting(answer=as_async(lambda path: "done")), model=MODEL) as run:
        assert run.result.answer is None
        async for _ in run:
            pass
    assert run.result.answer == "done"


async def test_a_slow_sync_callback_leaves_the_loop_free():
    loop = asyncio.get_running_loop()

    def needs_the_loop(function):
        def wrapped(*args):
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0.002), loop).result(timeout=20)
            return function(*args)

        return wrapped

    model = FunctionModel(needs_the_loop(lambda request: "x"))
    threads = set()
    task = with_every_callback(needs_the_loop).replace(
        is_final=lambda n: threads.add(threading.current_thread()) or n == 2,
        key=lambda n: threads.add(threading.current_thread()) or n,
    )
    assert (await solve(task, model=model)).answer == "reached 2"
    assert threads == {threading.current_thread()}


async def test_a_sync_step_is_never_called_twice_at_once():
    lock = threading.Lock()

    def step(state, text):
        assert lock.acquire(blocking=False)
        threading.Event().wait(0.002)
        lock.release()
        return (*state, text)

    task = Task(root=(), depth=2, generator=Sample("Go", k=4, step=step))
    assert len((await solve(task, model=MODEL)).nodes) == 21


async def test_a_sync_callback_runs_once_whatever_it_raises():
    database, calls = sqlite3.connect(":memory:"), []

    def step(state, reply):
        calls.append(reply)
        return database.execute("SELECT 7").fetchone()[0]

    async def on_the_loop(state, reply):
        return step(state, reply)

    with pytest.raises(sqlite3.ProgrammingError):
        await solve(counting(generator=Sample("Go", k=1, step=step)), model=MODEL)
    assert len(calls) == 1
    result = await solve(counting(generator=Sample("Go", k=1, step=on_the_loop)), model=MODEL)
    database.close()
    assert result.state == 7


def test_a_stuck_callback_does_not_keep_the_process_alive():
    program = """
import time
from tot import *
for name in ("verify", "evaluator"):
    task = Task(root=0, depth=1, generator=lambda s, ctx: [Thought("a", 1)])
    task = task.replace(**{name: lambda *args: time.sleep(1000)})
    print(solve_sync(task, model=FunctionModel(str), budget=Budget(seconds=0.3)).stop_reason)
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert ran.stdout.split() == [b"budget", b"budget"]


@pytest.mark.parametrize(
    ("returned", "verified"),
    [
        *((yes, True) for yes in (True, 1, np.True_, (True, "all pass"), re.match("a", "a"))),
        *((no, False) for no in (False, None, "", np.False_, (False, "why"), float("nan"))),
    ],
)
async def test_what_verify_returns_is_understood(returned, verified):
    assert (await solve(counting(verify=lambda n: returned), model=MODEL)).verified is verified


@pytest.mark.parametrize("returned", ["failed", [False], {"passed": False}, 0.3, 2])
async def test_an_unclear_verdict_from_verify_is_refused(returned):
    with pytest.raises(TypeError, match="verify must return True or False"):
        await solve(counting(verify=lambda n: returned), model=MODEL)


@pytest.mark.parametrize(("returned", "score"), [(np.True_, 1), ((False, "why"), 0)])
async def test_what_a_checker_returns_is_understood(returned, score):
    result = await solve(counting(evaluator=Check(lambda n: returned)), model=MODEL)
    assert result.nodes[1].score == score


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: counting(budget=10), "budget"),
        (lambda: counting(strategy=BFS), r"write BFS\(\)"),
        (lambda: counting(evaluator=Value), "evaluator"),
        (lambda: counting(is_final=True), "is_final"),
        (lambda: counting(enough="all"), "enough"),
        (lambda: counting(direct="q"), "direct"),
        (lambda: counting(root=[], key=True), "key"),
        (lambda: Sample("p", colour=3), "colour"),
        (lambda: Sample("p", temperature="hot"), "temperature"),
        (lambda: Sample("p", k=2.5), "k must"),
        (lambda: Sample(None), "prompt"),
        (lambda: Propose("p", max_tokens=0), "max_tokens"),
        (lambda: Value("p", labels={"good": 10}), "good"),
        (lambda: Vote("p", top_p=2), "top_p"),
        (lambda: Direct(question=None), "question"),
        (lambda: MCTS(exploration="much"), "exploration"),
        (
            lambda: baseline("q", "self_consistency", k=10**6),
            "k must be less than or equal to 100000",
        ),
    ],
)
def test_a_wrong_setting_is_refused_by_name_when_the_object_is_made(make, named):
    with pytest.raises(InputError, match=named):
        make()


@pytest.mark.parametrize("options", [{"budget": 10}, {"strategy": BFS}, {"seed": None}])
async def test_a_wrong_option_is_refused_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        await solve(counting(), model=MODEL, **options)


async def test_an_unhashable_key_is_refused_by_name():
    with pytest.raises(InputError, match="key must give a hashable"):
        await solve(counting(key=lambda n: [n]), model=MODEL)


async def test_an_async_function_model_gives_its_samples_at_once_within_its_limit():
    running = peak = 0

    async def function(request):
        nonlocal running, peak
        running += 1
        peak = max(peak, running)
        await anyio.sleep(0.01)
        running -= 1
        return f"Answer: {request.index}"

    model = FunctionModel(function, concurrency=4)
    result = await solve(baseline("q", "self_consistency", k=10), model=model)
    assert (peak, result.candidates) == (4, list("0123456789"))
