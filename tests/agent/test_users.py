"""One application, several users, one goal."""

import anyio
import pytest

from tests.agent.players import call, one_call
from tot import Tool, agent_task, solve

pytestmark = pytest.mark.filterwarnings("error:This run has no run_id")


async def ask(user, model, *, read_only, **options):
    async def mine():
        await anyio.lowlevel.checkpoint()
        return user

    task = agent_task("Mine, please.", [Tool(mine, read_only=read_only)], **options)
    return (await solve(task, model=model)).answer


@pytest.mark.parametrize("cache", [False, True])
async def test_without_an_id_a_result_stays_in_its_search(cache, tmp_path):
    model, answers = one_call(call("mine"), cache_dir=tmp_path if cache else None), {}

    async def record(user):
        answers[user] = await ask(user, model, read_only=True)

    async with anyio.create_task_group() as group:
        group.start_soon(record, "Ann")
        group.start_soon(record, "Bob")
    await record("Cy")
    assert answers == {"Ann": "Ann", "Bob": "Bob", "Cy": "Cy"}


@pytest.mark.parametrize("read_only", [True, False])
@pytest.mark.parametrize("run_id", ["", "1"])
@pytest.mark.parametrize("systems", [(None, "B"), ("A", None), ("A", "B")])
async def test_another_system_is_another_run(systems, run_id, read_only, tmp_path):
    model = one_call(call("mine"), cache_dir=tmp_path)
    for user, system in zip(("Ann", "Bob"), systems, strict=True):
        assert await ask(user, model, read_only=read_only, run_id=run_id, system=system) == user


@pytest.mark.parametrize("system", [None, "Be brief."])
async def test_an_action_is_replayed_in_silence_only_under_an_id(system, tmp_path):
    model = one_call(call("mine"), cache_dir=tmp_path)
    for attempt in ("first", "second"):
        assert await ask(attempt, model, read_only=False, system=system, run_id="1") == "first"
    await ask("first", model, read_only=False, system=system)
    with pytest.warns(match="another user's.*An earlier run called mine") as warned:
        assert await ask("second", model, read_only=False, system=system) == "first"
    assert len(warned) == 1
