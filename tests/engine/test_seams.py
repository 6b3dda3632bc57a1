"""What strategies, generators and checks tell each other, and what a changed task keeps."""

import dataclasses
from functools import partial, wraps

import pytest

from tot import (
    BFS,
    Budget,
    Check,
    FunctionModel,
    InputError,
    Refine,
    Result,
    Sample,
    Score,
    Task,
    Thought,
    Traits,
    Value,
    Vote,
    answer_task,
    question_task,
    solve,
)
from tot.methods import Method, build


def counting(small=False):
    model = FunctionModel(lambda request: f"Answer: {request.index}")
    model.small = small
    return model


class Orders:
    def __init__(self, *orders):
        self.orders = orders

    async def run(self, search):
        await search.expand([search.root] * len(self.orders), orders=self.orders, evaluate=True)


async def test_a_strategy_tells_the_generator_what_to_make():
    async def make(state, ctx):
        first, count = ctx.order
        replies = await ctx.complete("Go.", count, first=first)
        return [Thought(each.text, each.text, kind=f"from {first}") for each in replies]

    task = Task(root="", depth=1, generator=make)
    result = await solve(task, strategy=Orders((5, 2), (0, 1)), model=counting())
    made = [(node.state, node.thought.kind) for node in result.nodes[1:]]
    assert made == [("Answer: 5", "from 5"), ("Answer: 6", "from 5"), ("Answer: 0", "from 0")]


async def test_verify_gets_the_context_only_if_it_needs_a_second_argument():
    async def asks(state, ctx):
        return [state] == await ctx.sample("Which?")

    task = Task(root="", depth=1, generator=Sample("Go.", k=2), verify=asks)
    result = await solve(task, model=counting())
    assert (result.answer, result.verified, result.usage.calls) == ("Answer: 0", True, 2)

    task = task.replace(verify=lambda state, wanted="Answer: 1": state == wanted)
    assert (await solve(task, model=counting())).answer == "Answer: 1"


async def test_traits_outlast_wrapping():
    vote = Vote("Best?")

    async def wrapper(states, ctx):
        return await vote(states, ctx)

    for wrapped in partial(vote), Traits.of(vote)(wrapper), Check(bool, then=partial(vote)):
        assert dataclasses.replace(Traits.of(wrapped), screen=None) == Traits(relative=True)
        task = Task(root="", depth=2, generator=Sample("Go."), evaluator=wrapped)
        with pytest.raises(InputError, match="scored by votes"):
            await solve(task, strategy="best_first", model=counting())
    assert Traits.of(wrapper) == Traits()
    value = Value("Good?", rechecks=2)
    assert Traits.of(wraps(value, updated=())(wrapper)) == Traits(independent=True, rechecks=2)


async def test_a_check_may_give_a_score_with_feedback_and_a_metric(tmp_path):
    check = Check(lambda _: Score(0.6, ("too slow",), metric=-12.5))
    task = Task(root="", depth=1, generator=Sample("Go.", k=1), evaluator=check)
    (await solve(task, model=counting())).save(tmp_path / "run.json")
    result = Result.load(tmp_path / "run.json")
    assert (result.best.score, result.best.verdicts, result.value) == (0.6, ("too slow",), -12.5)


@pytest.mark.parametrize("strategy", ["best_first", "mcts", "bfs", "dfs"])
async def test_a_budget_ends_with_the_best_state_and_not_the_deepest(strategy):
    model = FunctionModel(lambda request: str(float(request.prompt) / 2 or 0.95))
    task = Task(root="0", depth=100, generator=Refine("{state}"), evaluator=Check(float))
    result = await solve(task, strategy=strategy, model=model, budget=Budget(calls=5))
    assert (result.stop_reason, result.best.score) == ("budget", 0.95)


async def test_a_limit_on_evaluations_is_kept():
    scored = []
    check = Check(lambda state: scored.append(state) or 0.5)
    task = Task(root="", depth=3, generator=Sample("Go.", k=3), evaluator=check)
    result = await solve(task, model=counting(), budget=Budget(evaluations=5))
    assert (len(scored), result.evaluations, result.stop_reason) == (5, 5, "budget")


async def test_in_an_anytime_task_every_state_is_an_answer_and_none_comes_twice():
    def step(state, ctx):
        return [Thought(str(n), n) for n in ((state + 1) % 4, state)]

    check = Check(lambda n: [0.1, 0.2, 0.9, 0.3][n])
    task = Task(root=0, depth=9, generator=step, evaluator=check, key=True, anytime=True)
    result = await solve(task, strategy=BFS(b=1), model=counting())
    assert [node.state for node in result.nodes] == [0, 1, 2, 3]
    assert (result.answer, result.stop_reason) == ("2", "exhausted")


async def test_a_replaced_budget_holds_for_the_tree():
    task = answer_task("Which?").replace(budget=Budget(calls=2))
    model = FunctionModel(lambda request: f"Step {request.index}.")
    assert (await solve(task, model=model, strategy="bfs")).usage.calls == 2


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        (answer_task("Which?").replace(evaluator=Check(bool)), "replaced evaluator"),
        (dataclasses.replace(answer_task("Which?"), verify=bool), "replaced verify"),
        (answer_task("Which?", output=int), "no tree"),
    ],
)
async def test_a_tree_that_would_drop_something_is_refused(task, cause):
    with pytest.raises(InputError, match=cause):
        await solve(task, model=counting(), strategy="bfs")


@pytest.mark.parametrize("make", [answer_task, question_task])
@pytest.mark.parametrize("replace", [Task.replace, dataclasses.replace])
def test_a_small_model_keeps_a_replaced_part_however_it_got_there(make, replace):
    def for_small(task):
        return build(task, Method("default"), counting(small=True))[0]

    task, mine = make("Which?"), Check(len)
    assert for_small(task).evaluator is not task.evaluator
    assert for_small(replace(task, evaluator=mine)).evaluator is mine
    restored = replace(replace(task, evaluator=mine), evaluator=task.evaluator)
    assert for_small(restored).evaluator is not task.evaluator
