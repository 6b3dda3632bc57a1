import anyio
import pytest
from pydantic import BaseModel

from tot import (
    Check,
    Completion,
    FunctionModel,
    InputError,
    Model,
    Propose,
    Refine,
    Reply,
    Sample,
    Task,
    solve,
)


class Move(BaseModel):
    piece: str
    squares: int


class CutOff(Model):
    async def complete(self, request):
        return Reply([Completion(self.name, truncated=True)])


async def expand(generator, *replies, root=(), model=None):
    model = model or FunctionModel(lambda request: replies[request.index])
    result = await solve(Task(root=root, depth=1, generator=generator), model=model)
    return [node.state for node in result.nodes[1:] if not node.is_closed], result


async def test_sample_makes_a_thought_of_each_reply_in_one_call():
    states, result = await expand(Sample("Go", k=3), "a\nb", " c ", "")
    assert states == [("a\nb",), ("c",)]
    assert (result.usage.calls, result.usage.completions, result.empty) == (1, 3, 1)


async def test_propose_pools_distinct_lines():
    states, _ = await expand(Propose("Go", n=2, limit=3), "Ideas:\n1. a\n2. b", "- b\n- c\n- d")
    assert states == [("a",), ("b",), ("c",)]


async def test_step_rejects_lines_and_they_are_counted():
    propose = Propose("Go", n=2, step=lambda n, line: n + int(line) if line.isdigit() else None)
    states, result = await expand(propose, "0\nx\n2", "sorry", root=0)
    assert (states, result.rejected, result.unparsed) == ([0, 2], 2, 0)


async def test_async_steps_run_at_once_and_keep_their_order():
    last_began = anyio.Event()

    async def step(total, line):
        if line == "3":
            last_began.set()
        await last_began.wait()
        return total + int(line) if line.isdigit() else None

    with anyio.fail_after(10):
        states, result = await expand(Propose("Go", n=3, step=step), "1\n2", "x", "3", root=10)
    assert (states, result.rejected) == ([11, 12, 13], 1)


async def test_refine_replaces_the_state_and_can_keep_it():
    states, result = await expand(Refine("Mend: {state}", keep=True), "new", root="old")
    assert (states, result.calls[0].request.prompt) == (["old", "new"], "Mend: old")


async def test_a_kept_state_gets_new_revisions_in_each_round(tmp_path):
    model = FunctionModel(lambda request: f"version {request.index}", cache_dir=tmp_path)
    task = Task(
        root="old",
        depth=3,
        generator=Refine("Mend: {state}", keep=True),
        evaluator=Check(lambda state: {"old": 0.5, "version 2": 1}.get(state, 0)),
    )
    assert (await solve(task, b=1, model=model)).answer == "version 2"


async def test_braces_and_percent_signs_stay_text():
    _, result = await expand(Sample('{"a": %s} {state}', k=1), "x", root="{state} {0}")
    assert result.calls[0].request.prompt == '{"a": %s} {state} {0}'


async def test_an_unfinished_last_line_is_no_thought():
    states, result = await expand(Propose("Go"), model=CutOff("a\nb\nc is cut", cache=False))
    assert (states, result.truncated) == ([("a",), ("b",)], 1)


@pytest.mark.parametrize(
    "reply",
    [
        '{"thoughts": [{"piece": "K", "squares": 1}, {"piece": "Q", "squares": 12}]}',
        'Here:\n```json\n[{"piece": "K", "squares": 1}, {"piece": "Q", "squares": "12"},]\n```',
        "{'piece': 'K', 'squares': 1}\n{'piece': 'R'}\n{'piece': 'Q', 'squares': 12}",
        '<think>{"piece": "B", "squares": 2}</think>{"moves": [{"piece": "K", "squares": 1}, '
        '{"piece": "Q", "squares": 12}]}',
    ],
)
async def test_pydantic_thoughts_are_read_tolerantly(reply):
    states, result = await expand(Propose("Go", schema=Move), reply)
    assert states == [(Move(piece="K", squares=1),), (Move(piece="Q", squares=12),)]
    assert "Move" in result.calls[0].request.json_schema["$defs"]


@pytest.mark.parametrize("end", [', {"piece": "Q", "squares": 1', ', {"pie', ""])
async def test_a_pydantic_thought_that_was_cut_off_is_dropped(end):
    model = CutOff('[{"piece": "K", "squares": 1}' + end, cache=False)
    states, _ = await expand(Propose("Go", schema=Move), model=model)
    assert states == [(Move(piece="K", squares=1),)]


async def test_a_state_that_cannot_be_appended_to_is_refused_before_any_call():
    with pytest.raises(InputError, match="needs step="):
        await expand(Sample("Go"), root=3)
