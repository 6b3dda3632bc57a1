import threading
from functools import partial

import anyio
import pytest

from tests.agent.players import STRATEGIES, call, scripted
from tot import InputError, Tool, agent_task, solve


class Pad:
    def __init__(self):
        self.text = ">"
        self.published = []
        self.tool = Tool(self.write, environment=self)

    def snapshot(self):
        return self.text

    async def restore(self, snapshot):
        self.text = snapshot

    async def write(self, letter: str):
        await anyio.lowlevel.checkpoint()  # another branch would get in here
        self.text += letter
        await anyio.lowlevel.checkpoint()
        return self.text

    def publish(self):
        self.published.append(self.text)
        self.text += "!"
        return self.text


def writing(last):
    def script(seen):
        if len(seen) < 2:
            return [call("write", letter=letter) for letter in "aab"]
        return [last] if last and len(seen) == 2 else [f"Answer: {seen[-1]}"]

    return scripted(script)


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_each_branch_of_each_search_has_the_environment_to_itself(strategy):
    pad, results = Pad(), []

    async def search():
        task = agent_task("Write.", [pad.tool])
        results.append(await solve(task, model=writing(None), strategy=strategy))

    async with anyio.create_task_group() as group:
        group.start_soon(search)
        group.start_soon(search)
    for result in results:
        for node in result.nodes[1:]:
            letters = [step.text.split('"')[3] for step in node.path if step.state.answer is None]
            assert node.state.snapshot == ">" + "".join(letters)
        assert result.state.snapshot == ">aa"
    assert pad.text == ">"


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_an_action_sees_its_branchs_environment_and_is_not_undone(strategy):
    pad = Pad()
    task = agent_task("Write.", [pad.tool, pad.publish])
    await solve(task, model=writing(call("publish")), strategy=strategy)
    assert (pad.published, pad.text) == ([">aa"], ">aa!")


async def test_an_environment_that_a_thread_is_stuck_in_is_not_used_again():
    pad, release = Pad(), threading.Event()

    def hang():
        release.wait()

    replies = [call("hang"), call("write", letter="a"), "Answer: stuck"]
    task = agent_task("Write.", [pad.tool, Tool(hang, environment=pad, timeout=0.05)])
    result = await solve(task, model=scripted(lambda seen: [replies[len(seen)]]))
    release.set()
    assert "the environment cannot be used" in result.path[1].text
    assert result.notes == ["hang never returned, so the environment was not restored."]


def test_two_environments_are_refused():
    other = Pad()
    make = partial(agent_task, "Write.", [Pad().tool, Tool(other.publish, environment=other)])
    with pytest.raises(InputError, match="one environment"):
        make()
