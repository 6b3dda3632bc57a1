import json
import math
import os
import stat
from dataclasses import replace
from fractions import Fraction
from types import MappingProxyType

import pytest

from tests.export import runs
from tests.export.saved.test_read import V1
from tests.players import perfect_game24, tree_of
from tot import (
    FunctionModel,
    Image,
    InputError,
    Result,
    Task,
    Thought,
    VotedPath,
    solve,
    solve_sync,
)
from tot.core.calls import Completion, TokenLogprob, ToolCall
from tot_tasks import Game24


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(result):
        result.save(tmp_path / "run.json")
        return Result.load(tmp_path / "run.json")

    return save_and_load


@pytest.mark.parametrize(
    "make",
    [runs.game24, runs.crossword, runs.writing, runs.chameleon, runs.hostile, runs.backtracking],
)
def test_round_trip(reloaded, make):
    result = make()
    loaded = reloaded(result)
    assert loaded.to_json() == result.to_json()
    assert tree_of(loaded) == tree_of(result)
    for name in ("answer", "stop_reason", "usage", "billed", "budget", "unparsed", "notes"):
        assert getattr(loaded, name) == getattr(result, name)
    assert loaded.state == result.draw(result.state)
    assert [(type(e), e.node.id) for e in loaded.events] == [
        (type(e), e.node.id) for e in result.events
    ]
    assert [(c.request.prompt, c.completions) for c in loaded.calls] == [
        (c.request.prompt, c.completions) for c in result.calls
    ]


@pytest.mark.parametrize(
    ("draw", "drawing"),
    [
        (lambda state: 7, "7"),
        (lambda state: None, ""),
        (lambda state: [], ""),
        (lambda state: ("a", "b"), "a\nb"),
        (lambda state: ((1, None), (Fraction(1, 2),)), [["1", ""], ["1/2"]]),
        (lambda state: MappingProxyType({2: [1], 1: None}), {"2": "[1]", "1": ""}),
        (lambda state: {}["x"], "(the task could not draw this state: KeyError: 'x')"),
    ],
)
def test_an_odd_drawing_loses_nothing(reloaded, draw, drawing):
    result = runs.hostile("a", draw=draw)
    assert reloaded(result).state == drawing
    assert result.to_html() == reloaded(result).to_html()
    assert result.to_graphml()


def test_odd_values_are_saved_as_strict_json(reloaded):
    async def generator(state, ctx):
        schema = {"enum": ("ok",)}
        await ctx.sample("look", images=[Image(b"PICTURE")], json_schema=schema, stop=["x"])
        priors = [-math.inf, math.nan, Fraction(1, 4)]
        return [Thought(number, object(), prior=prior) for number, prior in enumerate(priors)]

    task = Task(root=0, depth=1, generator=generator, answer=lambda path: 24)
    result = solve_sync(task, model=FunctionModel(lambda request: "ok"))
    json.loads(result.to_json(), parse_constant=pytest.fail)
    loaded = reloaded(result)
    assert [node.thought.prior for node in loaded.nodes[1:]] == [None, None, 0.25]
    assert loaded.answer == "24"
    assert not loaded.calls[0].request.images
    assert all((result.to_html(), result.to_dot(), result.to_graphml(), repr(result)))


def test_conversations_tool_calls_and_logprobs_are_kept(reloaded):
    result = runs.conversation()
    (call,), (loaded,) = result.calls, reloaded(result).calls
    assert len(call.request.conversation) == 4
    assert loaded.request.messages == call.request.messages
    assert list(loaded.request.tools) == list(call.request.tools)
    assert (loaded.request.prefill, loaded.request.logprobs) == ("Forecast:", 2)
    for name in ("completions", "readings", "unparsed", "seconds"):
        assert getattr(loaded, name) == getattr(call, name)


def test_sources_and_the_tally_are_kept(reloaded):
    loaded = reloaded(runs.combined())
    assert loaded.best.thought.sources == loaded.path[-1].sources == (1, 2, 3)
    assert (loaded.tally, loaded.share) == ({"all three": 3, "neither": 1}, 0.75)


def test_a_source_that_names_no_node_does_not_cost_the_run(reloaded):
    result = runs.combined(sources=(2, 99, -1))
    assert reloaded(result).best.thought.sources == (2,)
    assert all((result.to_html(), result.to_dot(), result.to_graphml()))


@pytest.mark.parametrize("weight", [-0.5, math.nan])
def test_an_impossible_tally_does_not_cost_the_run(reloaded, weight):
    assert (
        reloaded(replace(runs.combined(), vote=VotedPath([], {"all three": weight}))).answer
        == "all three"
    )


def test_a_picture_in_a_conversation_is_left_out(reloaded):
    result = runs.conversation(picture=True)
    assert "base64" not in result.to_json()
    assert (
        reloaded(result).calls[0].request.messages == runs.conversation().calls[0].request.messages
    )
    assert len(result.calls[0].request.conversation[0]["content"]) == 2


def test_a_plain_call_gains_only_its_seconds():
    old = json.loads(V1.read_bytes())
    new = json.loads(runs.game24().to_json())
    assert new.keys() == {*old, "answered_by"}
    old, new = old["calls"][0], new["calls"][0]
    assert new.keys() - old.keys() == {"seconds"}
    assert new["request"].keys() == old["request"].keys()
    assert new["completions"][0].keys() == old["completions"][0].keys()


def test_an_impossible_token_and_deep_arguments_are_saved(reloaded):
    deep = json.loads("[" * 300 + "]" * 300)
    reply = Completion(
        "a",
        logprobs=(TokenLogprob("a", 0.0, {"b": -math.inf}),),
        tool_calls=(ToolCall("1", "f", {"x": deep}),),
    )
    task, _ = runs.hostile_task("a")
    result = solve_sync(task, model=FunctionModel(lambda request: reply))
    (loaded,) = reloaded(result).calls[0].completions
    assert loaded.logprobs[0].top == {"b": -9999}
    assert loaded.tool_calls == reply.tool_calls
    assert result.to_html()


async def test_no_view_holds_the_key(server):
    server.reply = perfect_game24
    result = await solve(Game24("4 9 10 13"), model=server.model(api_key="sk-very-secret"))
    assert result.answer
    for text in (result.to_json(), result.to_html(), result.to_graphml()):
        assert "very-secret" not in text


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.HTML", "<!doctype"), ("a.mmd", "flowchart"), ("a.dot", "digraph"), ("a", '{"format"')],
)
def test_the_name_picks_the_format(tmp_path, name, start):
    runs.backtracking().save(tmp_path / "new" / name)
    assert (tmp_path / "new" / name).read_text(encoding="utf-8").startswith(start)


def test_a_full_disk_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    result = runs.backtracking()
    path = tmp_path / "runs" / "run.json"
    path.parent.mkdir()
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"run\.json: No space left"):
        result.save(path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "target.json", tmp_path / "link.json"
    target.touch(0o600)
    link.symlink_to(target)
    runs.backtracking().save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    assert Result.load(target).answer == "bbb"


def test_a_pipe_is_written_to_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        runs.backtracking().save(pipe)
        assert json.load(reader)["answer"] == "bbb"
