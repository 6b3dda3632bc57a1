import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest

from tests.optimize.metrics import unruly
from tot import FunctionModel, baseline, optimize_task, solve


async def drafts(metric, first, count, **options):
    task = baseline(optimize_task("A number.", metric, **options), "best_of_k", k=count)
    return await solve(task, model=FunctionModel(lambda request: str(first + request.index)))


async def test_an_async_metric_runs_on_the_executor_too():
    async def metric(text):
        return float(text), threading.current_thread().name

    with ThreadPoolExecutor(2, "mine") as pool:
        result = await drafts(metric, 0, 3, executor=pool)
    assert result.value == 2
    assert all(node.verdicts[0].startswith("mine") for node in result.nodes[1:])


async def test_waiting_behind_a_hang_does_not_count_against_the_time_limit():
    release = threading.Event()

    def metric(text):
        if text == "0":
            release.wait(1.5)
        return float(text)

    with ThreadPoolExecutor(1) as pool:
        result = await drafts(metric, 0, 3, executor=pool, timeout=0.5)
        release.set()
    assert [node.metric for node in result.nodes[1:]] == [None, 1, 2]


@pytest.mark.slow
async def test_dasks_queue_does_not_count_either_and_a_hang_frees_its_worker():
    from distributed import Client, LocalCluster

    def metric(text):
        time.sleep(20 if text == "0" else 0.5)
        return float(text)

    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    cluster = LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **addresses)
    with cluster, Client(cluster) as client:
        result = await drafts(metric, 0, 6, executor=client.get_executor(), timeout=2)
    assert [node.metric for node in result.nodes[1:]] == [None, 1, 2, 3, 4, 5]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "failures"), [(0, {"1": "crashed"}), (2, {"2": "stopped after"})]
)
async def test_a_crash_or_a_hang_in_a_process_pool_costs_only_its_candidate(first, failures):
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        result = await drafts(unruly, first, 2, executor=pool, timeout=8 if first else None)
    for node in result.nodes[1:]:
        assert (node.metric is None) == (node.state in failures)
        assert failures.get(node.state, "") in node.verdicts[0]
    assert int(result.best.verdicts[0]) != os.getpid()


@pytest.mark.slow
async def test_evaluations_run_on_two_dask_workers():
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:
        result = await drafts(unruly, 3, 40, executor=client.get_executor(pure=False))
        workers = set(client.run(os.getpid).values())
    assert result.value == 42
    assert {int(node.verdicts[0]) for node in result.nodes[1:]} == workers
