from random import Random

import pytest

from tot import Budget, Check, FunctionModel, Sample, Task, Thought, Value, solve
from tot_tasks import Game24


def letters(sent=None):
    def reply(request):
        if sent is not None:
            sent.append(request)
        return Random(f"{request.prompt}{request.index}").choice("AB")

    return FunctionModel(reply)


def spelling(**changes):
    generator = Sample("After {state}", k=5, step=lambda word, letter: word + letter)
    task = Task(root="", depth=4, generator=generator, evaluator=Value("Judge"), key=True)
    return task.replace(**changes)


async def test_each_step_is_one_fresh_sample_and_nothing_is_judged():
    sent = []
    task = spelling(verify=lambda word: (word == "BABA", "not the word"))
    result = await solve(task, strategy="rollouts", model=letters(sent))
    assert (result.state, result.verified) == ("BABA", True)
    assert len(sent) == result.usage.calls == 4 * len(result.nodes[0].children) > 4
    assert len({(request.prompt, request.index) for request in sent}) == len(sent)
    assert not any("Judge" in each.prompt or "rejected" in each.prompt for each in sent)


async def test_a_check_guides_nothing_but_must_hold_for_the_whole_path():
    task = spelling(evaluator=Check(lambda word: word[-2:] not in ("AA", "BB")))
    result = await solve(task, strategy="rollouts", model=letters())
    assert result.state in ("ABAB", "BABA")
    assert {node.depth for node in result.nodes if node.dropped} == {4}


async def test_it_goes_on_until_the_budget_ends_even_after_useless_replies():
    model = FunctionModel(lambda request: "")
    result = await solve(spelling(), strategy="rollouts", model=model, budget=Budget(calls=30))
    assert (result.stop_reason, result.usage.calls) == ("budget", 30)


async def test_a_generator_of_your_own_pays_for_one_sample():
    async def generator(word, ctx):
        first, second = await ctx.sample(f"After {word}", n=2)
        return [Thought(letter, word + letter) for letter in (first, second)]

    result = await solve(spelling(generator=generator), strategy="rollouts", model=letters())
    assert (result.stop_reason, result.usage.completions) == ("solved", 4)


async def test_a_generator_with_nothing_to_say_ends_it():
    task = spelling(generator=lambda word, ctx: [])
    assert (await solve(task, strategy="rollouts", model=letters())).stop_reason == "exhausted"


@pytest.mark.parametrize("task", ["What is 2 + 2?", Game24("20 4")], ids=repr)
async def test_built_in_tasks_have_it(task):
    model = FunctionModel(lambda request: "20 + 4 = 24\nAnswer: 4")
    result = await solve(task, strategy="rollouts", model=model)
    assert (result.stop_reason, result.usage.calls) == ("solved", 1)
