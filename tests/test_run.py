import asyncio

import anyio
import pytest

from tests.engine.toys import jittery, on_map, words
from tests.players import tree_of
from tot import FunctionModel, ModelError, Task, events, solve, solve_sync, stream


async def test_a_stream_gives_typed_events_and_the_same_result():
    async with stream(words(), model=jittery(0)) as run:
        seen = [event async for event in run]
    result = run.result
    assert tree_of(result) == tree_of(await solve(words(), model=jittery(1)))
    assert [event for event in seen if isinstance(event, events.TreeEvent)] == result.events
    listed = list(result.events)
    assert (result.events[-1], result.events[1:6:2]) == (listed[-1], listed[1:6:2])
    assert result.events != listed[1:]
    assert sum(isinstance(event, events.CallFinished) for event in seen) == result.usage.calls


def stalling(cancelled):
    async def reply(request):
        try:
            return "b c" if request.prompt == "Extend " else await anyio.sleep_forever()
        except BaseException:
            cancelled.append(request)
            raise

    return FunctionModel(reply)


async def test_leaving_a_stream_stops_the_search():
    before, cancelled = len(asyncio.all_tasks()), []
    async with stream(words(), model=stalling(cancelled)) as run:
        async for event in run:
            if isinstance(event, events.Added):
                await anyio.wait_all_tasks_blocked()
                break
    assert (len(cancelled), len(asyncio.all_tasks())) == (2, before)
    assert (run.result.stop_reason, len(run.result.nodes)) == ("interrupted", 3)


async def test_asyncios_own_cancellation_leaves_nothing_running():
    before, cancelled = len(asyncio.all_tasks()), []
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(solve(words(), model=stalling(cancelled)), 0.5)
    assert (len(cancelled), len(asyncio.all_tasks())) == (2, before)


async def test_errors_leave_a_stream_unwrapped():
    async def generator(state, ctx):
        raise ModelError("down")

    with pytest.raises(ModelError, match="down"):
        async with stream(Task(root="", depth=1, generator=generator)) as run:
            async for _ in run:
                pass
    with pytest.raises(ZeroDivisionError):
        async with stream(words(), model=stalling([])):
            raise ZeroDivisionError


def test_solve_sync_works_in_a_script():
    assert solve_sync(on_map({"S": "A", "A": "B"})).answer == "B"


async def test_solve_sync_works_inside_a_running_loop():
    assert solve_sync(on_map({"S": "A", "A": "B"})).answer == "B"


async def test_the_library_prints_nothing(capfd):
    await solve(words(), model=jittery(0))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("strategy", ["bfs", "dfs", "beam", "best_first", "mcts"])
async def test_a_plain_question_gets_a_final_answer(strategy):
    def reply(request):
        if request.prompt.startswith("Check"):
            return "impossible" if "41" in request.prompt else "sure"
        if "(none)" in request.prompt:
            return "Six sevens are six times seven."
        return f"So that is it.\n**Answer:** {41 if request.index == 0 else 42}"

    result = await solve("What is {6} x 7?", strategy=strategy, model=FunctionModel(reply))
    assert (result.answer, result.stop_reason) == ("42", "solved")
    assert all("What is {6} x 7?" in call.request.prompt for call in result.calls)
