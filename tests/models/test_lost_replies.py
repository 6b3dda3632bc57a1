"""An attempt that may have been billed counts against budgets and caps."""

import pytest
from aiohttp import web

from benchmarks import faults
from tests.models.helpers import ask, completion, error, numbered, sampling_task, texts
from tot import Budget, ModelError, Price, Task, Thought, solve
from tot.engine.cap import CapReached, SpendCap
from tot.models.gateway import Gateway


async def gateway_timeout(request):
    return web.Response(status=504)


LOST = [faults.reset, faults.reset_midway, faults.drip, faults.html_in_a_200]
LOST += [faults.error_in_a_200, gateway_timeout]
REFUSED = [faults.too_many_requests, faults.server_error, faults.unavailable]
PRICE = Price(0, 1_000)  # a dollar for a call's 1,000 tokens


@pytest.mark.parametrize("fault", LOST + REFUSED, ids=lambda fault: fault.__name__)
async def test_only_a_lost_attempt_is_billed_and_at_its_worst_case(server, fault):
    server.script = [fault]
    result = await ask(server.model(price=PRICE, timeout=1), max_tokens=1_000)
    is_lost = fault in LOST
    assert (texts(result), result.failed, result.billed.estimated) == (["ok"], 0, is_lost)
    assert (result.billed.calls, result.billed.cost) == (1 + is_lost, 0.001 + is_lost)


@pytest.mark.parametrize("budget", [Budget(calls=2), Budget(tokens=2_250), Budget(dollars=2.01)])
async def test_a_retry_needs_room_in_the_budget(server, budget):
    server.script = [faults.reset] * 9
    result = await ask(server.model(price=PRICE), budget=budget, max_tokens=1_000)
    assert (len(server.requests), result.billed.calls) == (2, 2)
    assert any("was lost" in note for note in result.notes)


async def test_and_in_the_budget_of_an_outer_search(server):
    server.script, model = [faults.reset] * 9, server.model(price=PRICE)

    async def generator(state, ctx):
        await ask(model, max_tokens=1_000)
        return [Thought("done", "done")]

    task = Task(root="", depth=1, generator=generator)
    result = await solve(task, model=model, budget=Budget(dollars=2.01))
    assert (len(server.requests), result.billed.cost) == (2, 2)


async def test_and_under_a_cap(server):
    server.script, cap = [faults.reset] * 9, SpendCap(Budget(dollars=2.01))
    with Gateway(send=cap.send).inherited(), pytest.raises(CapReached):
        await ask(server.model(price=PRICE), max_tokens=1_000)
    assert (len(server.requests), cap.total.cost) == (2, 2)


async def test_retries_of_either_kind_end_together_and_the_last_is_billed_too(server):
    server.script = [faults.reset, error(503), faults.reset, faults.reset, faults.reset]
    with pytest.raises(ModelError, match="after 4 attempts") as caught:
        await ask(server.model(retries=3))
    assert (len(server.requests), caught.value.result.billed.calls) == (4, 3)


async def test_a_retry_that_waits_for_the_budget_holds_no_slot(server):
    server.script = [faults.reset] * 3
    task, model = sampling_task(numbered(3), max_tokens=1_000), server.model(concurrency=1)
    result = await solve(task, model=model, budget=Budget(tokens=4_500), widen=False)
    assert texts(result) == ["ok"] * 3


async def test_a_reply_that_is_thrown_away_counts_as_the_server_counted_it(server):
    usage = {"prompt_tokens": 7, "completion_tokens": 30}
    server.script = [completion("", usage=usage, reasoning="First,")]
    result = await ask(server.model(), stop=["\n"])
    assert (texts(result), result.billed.calls, result.billed.tokens) == (["ok"], 2, 40)
