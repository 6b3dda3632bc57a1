import re
from random import Random

import pytest

from tests.players import perfect_game24
from tot import BFS, FunctionModel, InputError, solve
from tot.methods import Method, build
from tot_tasks import Game24


def options_of(request):
    return re.findall(r'"(.*?)"', request.grammar)


def at_random(request):
    return Random(repr((request.index, request.prompt))).choice(options_of(request))


def small_model(function=at_random):
    model = FunctionModel(function)
    model.small = True
    return model


@pytest.mark.parametrize("strategy", [None, "bfs", "beam", "dfs", "best_first", "mcts"])
async def test_every_strategy_widens_until_a_hard_hand_is_solved(strategy):
    result = await solve(Game24("3 3 8 8"), strategy=strategy, b=5, model=small_model())
    assert result.answer == "8 / (3 - (8 / 3)) = 24"
    assert result.verified


@pytest.mark.parametrize("strategy", [None, "bfs", "beam", "dfs", "best_first", "mcts"])
async def test_an_impossible_hand_ends_after_each_step_was_picked_once(strategy):
    result = await solve(Game24("1 1 1 1"), strategy=strategy, model=small_model())
    assert (result.answer, result.stop_reason) == (None, "exhausted")
    assert result.usage.calls == 18


async def test_the_result_says_what_code_did():
    result = await solve(Game24("2 4 6 8"), model=small_model())
    assert any("code lists the legal steps" in note for note in result.notes)


async def test_the_model_decides_the_step_and_may_write_it_in_either_order():
    wishes = ["4*7", "7*4", "4-7", "2+4", "2+7"]
    model = small_model(lambda request: next(w for w in wishes if w in options_of(request)))
    result = await solve(Game24("2 4 7", target=30), model=model)
    steps = [node.thought.text.partition(" =")[0] for node in result.nodes if node.depth == 1]
    assert steps == ["7 * 4", "4 - 7", "4 + 2", "7 + 2"]
    assert result.answer is not None
    assert "make 30" in result.calls[0].request.prompt


async def test_a_reply_outside_the_grammar_is_counted_and_never_replaced_by_code():
    result = await solve(Game24("2 4 6 8"), model=small_model(lambda request: "100+1"))
    assert (result.answer, len(result.nodes)) == (None, 1)
    assert result.calls
    assert all(call.unparsed for call in result.calls)


async def test_a_large_model_gets_the_list_in_its_prompt_when_made_to_pick():
    def first_listed(request):
        listed = re.search(r"Choose one of these: (\S+)", request.prompt)[1]
        return f"`{listed.replace('*', ' × ')}` = something"

    result = await solve(Game24("2 3 4", preset="pick"), model=FunctionModel(first_listed))
    assert result.verified


@pytest.mark.parametrize(("preset", "small"), [("auto", False), ("free", True)])
async def test_otherwise_the_model_proposes_freely(preset, small):
    model = FunctionModel(lambda request: perfect_game24(request.prompt))
    model.small = small
    result = await solve(Game24("2 4 6 8", preset=preset), model=model)
    assert result.verified
    assert not any(call.request.grammar for call in result.calls)
    assert not any("Preset" in note for note in result.notes)


def test_what_the_caller_replaced_stays():
    def for_small(task):
        return build(task, Method("default"), small_model())[0]

    task = Game24("2 4 6 8")
    own_generator = task.replace(generator=lambda state, ctx: None)
    assert for_small(own_generator) is own_generator
    assert for_small(task.replace(strategy=BFS(b=2))).strategy == BFS(b=2)
    assert len(for_small(for_small(task)).notes) == len(task.notes) + 1


def test_an_unknown_preset_is_refused():
    with pytest.raises(InputError, match="preset must be"):
        Game24("2 4 6 8", preset="tiny")
