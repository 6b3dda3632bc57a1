"""With no examples: the start and the finalists are measured again."""

import time
from collections import Counter
from random import Random

import anyio
import pytest

from tot import Budget, FunctionModel, ModelError, optimize_task, solve


async def run(metric, budget=None, strategy=None, **options):
    task = optimize_task("Faster.", metric, "start", minimize=True, **options)
    model = FunctionModel(lambda request: f"version {request.index}")
    return await solve(task, model=model, budget=budget or Budget(calls=12), strategy=strategy)


def timer(seed, truth):
    random = Random(seed)

    async def milliseconds(text):
        return truth(text) * random.lognormvariate(0, 0.1)

    return milliseconds


@pytest.mark.parametrize("budget", [Budget(calls=12), Budget(evaluations=15)])
async def test_values_that_repeat_cost_two_evaluations(budget):
    seen = []
    result = await run(lambda t: seen.append(t) or (3 if t == "version 5" else 10), budget)
    assert (result.answer, result.value, result.gain) == ("version 5", 3, (7, 7, 7))
    assert Counter(seen) - Counter(set(seen)) == {"start": 1, "version 5": 1}
    assert result.evaluations == len(seen) == 15


@pytest.mark.parametrize("strategy", [None, "bfs", "best_of_k k=12"])
async def test_noise_is_no_gain(strategy):
    results = [await run(timer(seed, lambda _: 100), strategy=strategy) for seed in range(10)]
    kept = [result for result in results if result.answer == "start"]
    assert len(kept) >= 9
    assert all(each.gain == (0, 0, 0) and "no measurable gain" in each.notes[-1] for each in kept)


@pytest.mark.parametrize("budget", [Budget(calls=12), Budget(evaluations=50)])
async def test_a_true_gain_is_found_through_noise_within_the_budget(budget):
    result = await run(timer(1, lambda text: 70 if text == "version 3" else 100), budget)
    assert result.answer == "version 3"
    assert 0 < result.gain.low < 30 < result.gain.high
    assert result.value == pytest.approx(result.measurement.start - result.gain.value)
    assert result.value != result.best.metric
    assert result.evaluations <= (budget.evaluations or 200)


async def test_a_machine_that_warms_up_is_no_gain():
    clock = iter(range(1_000, 0, -1))
    result = await run(lambda _: next(clock))
    assert (result.answer, result.gain) == ("start", (0, 0, 0))


async def test_a_target_reached_by_luck_is_not_solved():
    values = iter([10, 1])
    result = await run(lambda _: next(values, 10), target=1)
    assert (result.answer, result.value, result.stop_reason) == ("start", 10, "exhausted")


async def test_a_winner_that_then_fails_gives_way():
    seen = Counter()

    def metric(text):
        seen[text] += 1
        return {"version 1": 1 if seen[text] == 1 else None, "version 2": 5}.get(text, 10)

    result = await run(metric)
    assert (result.answer, result.gain) == ("version 2", (5, 5, 5))


async def test_a_budget_too_small_for_repeats_claims_no_gain():
    result = await run(lambda text: -len(text), Budget(evaluations=2))
    assert (result.answer, result.gain, result.evaluations) == ("version 0", None, 2)


@pytest.mark.parametrize(("workers", "is_alone"), [(None, True), (4, False)])
async def test_a_sync_metric_runs_beside_itself_only_if_asked(workers, is_alone):
    running, crowds = [], []

    def metric(text):
        running.append(text)
        time.sleep(0.02)
        crowds.append(len(running))
        running.remove(text)
        return 1

    await run(metric, Budget(calls=4), workers=workers)
    assert (max(crowds) == 1) == is_alone


async def test_candidates_that_slowed_each_other_are_timed_alone():
    running = set()

    async def seconds(text):
        running.add(text)
        await anyio.sleep(0.01)
        taken = (100 if text == "start" else 60) * len(running)
        await anyio.sleep(0.01)
        running.remove(text)
        return taken

    result = await run(seconds, Budget(calls=4))
    assert (result.value, result.gain) == (60, (40, 40, 40))


async def test_a_fatal_model_error_in_the_metric_ends_the_search():
    def metric(text):
        if text == "version 5":
            raise ModelError("no credit")
        return len(text)

    with pytest.raises(ModelError, match="no credit") as raised:
        await run(metric)
    assert (raised.value.result.answer, raised.value.result.gain) == ("start", None)
