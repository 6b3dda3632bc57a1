"""Racing on examples, and the gain on those that are held out."""

import os
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random
from statistics import fmean

import anyio
import pytest

from tot import Budget, FunctionModel, InputError, ModelError, Price, Result, optimize_task, solve


def skill(text):
    return {"start": 0.5, "version 6": 0.95}.get(text, 0.3)


async def is_right(text, example):
    return Random(f"{text} {example}").random() < skill(text), f"It was <{example}>."


def writer(**options):
    return FunctionModel(lambda request: f"version {request.index}", **options)


async def run(metric=is_right, examples=range(200), budget=None, seed=0, start="start", **options):
    task = optimize_task("Be right.", metric, start, examples=examples, **options)
    return await solve(task, model=writer(), budget=budget or Budget(evaluations=500), seed=seed)


def recording(seen, metric=is_right):
    async def record(text, example):
        seen.append((text, example))
        return await metric(text, example)

    return record


async def test_the_best_gets_most_examples_and_its_gain_is_from_unseen_ones(tmp_path):
    result = await run(recording(seen := []))
    assert result.answer == "version 6"
    assert result.evaluations == len(seen) == len(set(seen)) <= 500
    assert result.gain.low < 0.45 < result.gain.high
    counts = sorted(node.evaluations for node in result.nodes)
    assert len(counts) > 20
    assert counts[len(counts) // 2] <= 8

    held_out = {example for _, example in seen[-100:]}
    assert len(held_out) == result.measurement.count == 50
    assert not held_out & {example for _, example in seen[:-100]}
    prompts = " ".join(call.request.prompt for call in result.calls)
    shown = set(map(int, re.findall(r"<(\d+)>", prompts)))
    assert shown
    assert not shown & held_out
    assert result.value == fmean([(await is_right(result.answer, n))[0] for n in held_out])

    loser = result.nodes[-8]
    assert (loser.rival, loser.why[:6]) == (result.best, "It had")
    result.save(tmp_path / "run.json")
    loaded = Result.load(tmp_path / "run.json")
    assert (loaded.value, loaded.gain) == (result.value, result.gain)


async def test_the_mistakes_are_the_feedback():
    prompt = (await run()).calls[0].request.prompt
    shown = list(map(int, re.findall(r"<(\d+)>", prompt)))
    assert [(await is_right("start", example))[0] for example in shown] == [False] * 4


async def test_a_winner_that_is_no_better_on_the_holdout_is_not_taken():
    seen = []
    await run(recording(seen))
    held_out = {example for _, example in seen[-100:]}
    result = await run(lambda text, example: (text != "start") != (example in held_out))
    assert (result.answer, result.value, result.gain) == ("start", 1, (0, 0, 0))


async def test_with_no_holdout_or_no_start_there_is_no_gain():
    whole = await run(holdout=0)
    assert (whole.answer, whole.gain, whole.value) == ("version 6", None, whole.best.metric)
    fresh = await run(start=None)
    assert (fresh.answer, fresh.gain, fresh.measurement.count) == ("version 6", None, 50)


async def test_lower_may_be_better_and_examples_may_differ_in_scale():
    async def seconds(text, size):
        return 1.1**size * {"start": 1, "version 6": 0.7}.get(text, 1.05)

    result = await run(seconds, range(80), minimize=True)
    assert result.answer == "version 6"
    assert result.gain.value == pytest.approx(0.3 * result.measurement.start)


@dataclass
class Row:
    number: int

    def __repr__(self):
        return "a row"


@pytest.mark.parametrize("row", [int, Row, lambda n: {"text": n}])
async def test_sorted_and_repeated_rows_change_nothing(row):
    async def order(numbers, seed=0):
        await run(recording(seen := []), [row(n) for n in numbers], Budget(evaluations=99), seed)
        return seen

    plain = await order(range(60))
    assert plain == await order([*range(59, -1, -1), *range(30)]) != await order(range(60), seed=1)
    assert any(example not in map(row, range(30)) for _, example in plain[:16])


async def test_the_same_values_give_the_same_tree_in_any_order():
    async def tree(luck):
        async def slowly(text, example):
            await anyio.sleep(luck.uniform(0, 0.002))
            return await is_right(text, example)

        result = await run(slowly, budget=Budget(evaluations=200))
        return [(n.state, n.metric, n.evaluations) for n in result.nodes], result.gain

    assert await tree(Random(1)) == await tree(Random(2))


async def test_a_candidate_that_fails_on_hard_examples_does_not_win_on_the_rest():
    async def metric(text, example):
        if example % 10 == 0 or (text != "start" and example % 3 == 0):
            raise ValueError("too hard")
        return 1 + (text != "start")

    assert (await run(metric)).answer == "start"
    with pytest.raises(InputError, match=r"failed on the start.*ZeroDivisionError"):
        await run(lambda text, example: 1 / 0)


async def test_a_lost_call_costs_only_its_example():
    async def metric(text, example):
        if Random(f"lost {text} {example}").random() < 0.05:
            raise ModelError("too long", kind="request")
        return await is_right(text, example)

    assert (await run(metric)).answer == "version 6"


async def test_a_target_must_hold_on_all_the_examples():
    result = await run(examples=range(60), target=0.85, budget=Budget(evaluations=2_000))
    assert (result.answer, result.stop_reason) == ("version 6", "solved")
    assert result.best.evaluations == 60


async def test_when_the_calls_end_the_race_is_finished_with_the_evaluations():
    result = await run(budget=Budget(calls=7))
    assert (result.answer, result.stop_reason) == ("version 6", "budget")


@pytest.mark.parametrize("budget", [Budget(calls=400), Budget(tokens=9_000), Budget(dollars=0.01)])
async def test_a_metrics_own_calls_count_and_leave_room_for_the_holdout(budget):
    async def metric(text, example, ctx):
        await ctx.sample(f"{text} on {example}", max_tokens=5)
        return await is_right(text, example)

    task = optimize_task("Be right.", metric, "start", examples=range(120), max_tokens=10)
    result = await solve(task, model=writer(price=Price(1, 1)), budget=budget)
    assert result.usage_by_purpose["evaluate"].calls == result.evaluations
    assert (result.answer, result.measurement.count) == ("version 6", 30)
    used = Counter(calls=result.usage.calls, tokens=result.usage.tokens, dollars=result.usage.cost)
    assert all(used[name] <= (getattr(budget, name) or used[name]) for name in used)


async def test_a_time_limit_leaves_room_for_the_holdout():
    async def metric(text, example):
        await anyio.sleep(0.05)
        return await is_right(text, example)

    result = await run(metric, range(40), Budget(seconds=2, evaluations=10**6))
    assert result.stop_reason == "budget"
    assert result.measurement.count > 0


async def test_examples_go_to_an_executor_and_to_the_baselines():
    with ThreadPoolExecutor(2) as pool:
        task = optimize_task("Be right.", is_right, "start", examples=range(40), executor=pool)
        result = await solve(task, model=writer(), strategy="best_of_k k=8")
    assert (result.answer, len(result.nodes)) == ("version 6", 9)
    with pytest.raises(InputError, match="no other strategy"):
        await solve(task, model=writer(), strategy="bfs")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"examples": []}, "at least one row"),
        ({"examples": {"a": 1}}, "not a dict"),
        ({"examples": "rows.csv"}, "not a str"),
        ({"examples": [1, 1, 2, 2]}, "holdout=0"),
        ({"holdout": 1}, "holdout"),
        ({"partial": True}, "takes no examples"),
        ({"metric": lambda text, row, ctx: 1, "executor": ThreadPoolExecutor()}, "ctx"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        optimize_task(**{"goal": "Go.", "metric": is_right, "examples": range(9), **settings})


SPLIT = """
from pydantic import BaseModel
from tot import Budget, FunctionModel, optimize_task, solve_sync

class Ticket(BaseModel):
    number: int
    text: str
    labels: set[str]

rows = [Ticket(number=n, text="Help.", labels={"a", "b", "c"}) for n in range(12)]
task = optimize_task("Go.", lambda _, row: print(row.number) or 1, "start", examples=rows)
solve_sync(task, model=FunctionModel(lambda _: "start"), budget=Budget(calls=1))
"""


def test_rows_that_hold_sets_are_split_alike_in_every_process():
    def order(hash_seed):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "-c", SPLIT], env=environment).split()

    assert len(first := order("1")) >= 12
    assert first == order("2")


async def test_equal_rows_count_once_whichever_parts_are_one_object():
    word = "a word"
    rows = [Row((n, word, same)) for n in range(8) for same in (word, " ".join(word.split()))]
    measurement = (await run(lambda *_: 1, rows, Budget(calls=1))).measurement
    assert measurement.examples + measurement.count == 8
