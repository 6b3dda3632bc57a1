"""One application, several users, one goal."""

import anyio
import pytest

from tests.agent.players import call, one_call, scripted
from tot import InputError, Tool, agent_task, solve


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


@pytest.mark.parametrize("run_id", ["", "1"])
@pytest.mark.parametrize("systems", [(None, "B"), ("A", None), ("A", "B")])
async def test_another_system_reads_afresh(systems, run_id, tmp_path):
    model = one_call(call("mine"), cache_dir=tmp_path)
    for user, system in zip(("Ann", "Bob"), systems, strict=True):
        assert await ask(user, model, read_only=True, run_id=run_id, system=system) == user


async def test_the_id_alone_names_a_run():
    model = one_call(call("mine"))
    for attempt, system in (("first", "It is Monday."), ("second", "Tuesday."), ("third", None)):
        assert await ask(attempt, model, read_only=False, system=system, run_id="1") == "first"


@pytest.mark.parametrize("run_id", ["", " "])
async def test_an_action_needs_an_id(run_id):
    with pytest.raises(InputError, match=r"mine may have side effects.*run_id"):
        await ask("Ann", None, read_only=False, run_id=run_id)


async def test_another_goal_under_a_used_id_is_refused_before_any_call():
    await ask("Ann", one_call(call("mine")), read_only=False, run_id="1")
    asked = []
    with pytest.raises(InputError, match="another goal"):
        await solve(agent_task("Other.", [print_it], run_id="1"), model=scripted(asked.append))
    assert asked == []


def print_it(text: str):
    raise AssertionError
