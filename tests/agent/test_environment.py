import threading
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import anyio
import pytest

from tests.agent.players import STRATEGIES, call, scripted
from tot import InputError, ModelError, Tool, agent_task, solve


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
    task = agent_task("Write.", [pad.tool, pad.publish], run_id="1")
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


@dataclass
class Items:
    names: list[str]


class Outbox:
    """It keeps its items in the form that `pack` gives them."""

    def __init__(self, pack, items=()):
        self.pack, self.items, self.sent = pack, list(items), []

    def snapshot(self):
        return self.pack(list(self.items))

    def restore(self, snapshot):
        self.items = [letter for letter in "ABX" if f"'{letter}'" in repr(snapshot)]

    def add(self, item: str):
        self.items.append(item)

    def send(self):
        self.sent.append(deepcopy(self.items))
        self.items = []

    async def run(self, journal, turns):
        plan = [call("add", item="A"), call("send"), call("add", item="B"), call("send")][:turns]
        model = scripted(lambda seen: [[*plan, "Answer: done"][len(seen)]])
        tools = [Tool(self.add, environment=self), self.send]
        return await solve(
            agent_task("Send.", tools, journal=journal, run_id="1", system="Be brief."), model=model
        )


class TypedOutbox(Outbox):
    def snapshot(self) -> list[Items]:
        return [Items(list(self.items))]


@pytest.mark.parametrize(
    "make",
    [
        *(partial(Outbox, pack) for pack in (list, tuple, set, repr, Items)),
        partial(Outbox, lambda items: {1: tuple(items), "raw": b"\xff"}),
        partial(TypedOutbox, None),
    ],
)
async def test_a_resumed_run_has_what_its_action_did_to_the_environment(make, tmp_path):
    await make().run(tmp_path, 2)
    result = await (box := make()).run(tmp_path, 4)
    assert (box.sent, box.items) == ([["B"]], [])
    assert not any("environment" in note for note in result.notes)


@pytest.mark.parametrize(
    ("pack", "items"), [(lambda items: [Items(items)], []), (list, ["X"])], ids=["odd", "changed"]
)
async def test_an_environment_that_cannot_be_restored_is_left_alone_and_not_acted_on(
    pack, items, tmp_path
):
    await Outbox(pack).run(tmp_path, 2)
    result = await (box := Outbox(pack, items)).run(tmp_path, 2)
    assert (box.sent, box.items, "environment" in result.notes[1]) == ([], ["A", *items], True)
    with pytest.raises(ModelError, match=r"send was not run.*could not be restored"):
        await (box := Outbox(pack, items)).run(tmp_path, 4)
    assert box.sent == []
