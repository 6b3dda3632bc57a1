"""The protocols of served reward models, on loopback."""

import math

import pytest
from aiohttp import web

from tot import (
    Budget,
    Completion,
    FunctionModel,
    InputError,
    Price,
    Result,
    RewardModel,
    Task,
    Thought,
    TokenLogprob,
    solve,
)

WRITER = FunctionModel(str, price=Price(0, 0))


def judged_by(evaluator):
    def generator(state, ctx):
        return [Thought("solution", ("Add <extra_0>them.", "Answer: 4"))]

    return Task(root=(), depth=1, generator=generator, evaluator=evaluator)


def answer(**first):
    return web.json_response({"data": [first], "usage": {"prompt_tokens": 1000}})


@pytest.mark.parametrize(("join", "score"), [("min", 0.5), ("product", 0.4), ("last", 0.8)])
async def test_step_scores_are_joined_cached_and_billed(server, join, score):
    server.script = [web.Response(status=503), answer(data=[[0.5, 0.5], [0.2, 0.8]])]
    task = judged_by(RewardModel("2 + 2?", model=server.model(price=Price(2, 9)), join=join))
    first, second = [await solve(task, model=WRITER) for _ in range(2)]
    assert first.best.score == second.best.score == pytest.approx(score)
    assert (first.billed.cost, second.usage.cost, second.billed.calls) == (0.002, 0.002, 0)
    assert server.arrivals[-1][1].path == "/pooling"
    assert server.requests[-1] == {
        "model": "scripted",
        "task": "token_classify",
        "messages": [
            {"role": "user", "content": "2 + 2?"},
            {"role": "assistant", "content": "Add them.<extra_0>Answer: 4<extra_0>"},
        ],
    }


async def test_an_outcome_model_may_be_the_searchs_evaluator_model(server):
    server.script = [answer(probs=[0.3, 0.7])]
    task = judged_by(RewardModel("2 + 2?", form="outcome"))
    result = await solve(task, model=WRITER, evaluator_model=server.model())
    assert (result.best.score, server.arrivals[0][1].path) == (0.7, "/classify")


async def test_its_calls_are_budgeted(server):
    task = judged_by(RewardModel("2 + 2?", model=server.model()))
    result = await solve(task, model=WRITER, budget=Budget(calls=0))
    assert (result.stop_reason, server.requests) == ("budget", [])


async def test_scores_for_another_number_of_steps_are_not_used(server):
    server.script = [answer(data=[[0.5, 0.5]])]
    result = await solve(judged_by(RewardModel("2 + 2?", model=server.model())), model=WRITER)
    assert (result.best.score, result.unparsed) == (None, 1)


async def test_a_score_that_is_no_probability_is_a_failed_call(server):
    server.script = [answer(probs=[3.5])]
    task = judged_by(RewardModel("2 + 2?", model=server.model(), form="outcome"))
    assert "not a probability" in (await solve(task, model=WRITER)).notes[0]


async def test_the_plus_minus_form_asks_about_each_step_after_the_earlier_ones():
    def rate(request):
        plus = 0.6 if len(request.messages) == 1 else 0.2
        top = {"+": math.log(plus), "-": math.log(0.8 - plus), "x": math.log(0.2)}
        return Completion("+", logprobs=(TokenLogprob("+", top["+"], top),))

    result = await solve(
        judged_by(RewardModel("2 + 2?", form="plus_minus")), model=FunctionModel(rate)
    )
    assert result.best.verdicts == ("0.75", "0.25")
    assert [turn["content"] for turn in result.calls[1].request.messages][1:] == ["+", "Answer: 4"]


async def test_a_model_that_cannot_give_rewards_is_refused():
    with pytest.raises(InputError, match="cannot give rewards"):
        await solve(judged_by(RewardModel("2 + 2?")), model=WRITER)


async def test_a_saved_run_keeps_the_kind_of_reward(server, tmp_path):
    server.script = [answer(probs=[0.2, 0.8])]
    task = judged_by(RewardModel("2 + 2?", model=server.model(), form="outcome"))
    (await solve(task, model=WRITER)).save(tmp_path / "run.json")
    assert [call.request.reward for call in Result.load(tmp_path / "run.json").calls] == ["outcome"]
