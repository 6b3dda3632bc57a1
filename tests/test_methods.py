"""One method's text means the same in `solve`, on the command line, in a sweep and when served."""

import copy
from dataclasses import dataclass

import httpx
import pytest

from chameleon_adapter import Chameleon
from tot import (
    BFS,
    Beam,
    Budget,
    Direct,
    Domain,
    FunctionModel,
    InputError,
    Problem,
    Task,
    Thought,
    answer_task,
    question_task,
    solve,
    solve_sync,
)
from tot.bench import Method, Sweep
from tot.methods import METHODS, build, one_method
from tot.serve import App
from tot_tasks import Game24
from tot_tasks.ask import AskDomain

PROBLEMS = [Problem("Why?", expected="4")]


class SmallModel(FunctionModel):
    small = True


def agreeing(name="agreeing"):
    return FunctionModel(lambda request: "Answer: 4", name=name)


@pytest.mark.parametrize(
    ("text", "is_tree"),
    [
        *(("default", False), ("default calls=9", False), ("default k=3", False), ("cot", False)),
        *(("default b=3", True), ("dfs", True), ("Best-First", True)),
    ],
)
async def test_only_a_strategy_or_its_setting_asks_for_the_tree(text, is_tree):
    result = await solve("Why?", strategy=text, model=agreeing())
    searched_a_tree = any("Steps so far" in call.request.prompt for call in result.calls)
    assert (result.answer, searched_a_tree) == ("4", is_tree)


@pytest.mark.parametrize(
    ("text", "samples"),
    [
        ("default", 3),
        ("default k=1", 1),
        ("default k=16 until=0.99", 6),
        ("self_consistency k=40 until=0.95", 4),
        ("self_consistency k=6 until=none", 6),
    ],
)
async def test_a_vote_takes_as_many_samples_wherever_it_is_named(text, samples, tmp_path):
    assert (await solve("Why?", strategy=text, model=agreeing())).usage.completions == samples

    sweep = Sweep(AskDomain(), [text], model=agreeing(), problems=PROBLEMS, folder=tmp_path)
    assert (await sweep.run()).billed.completions == samples

    asked = []
    model = FunctionModel(lambda request: asked.append(request) or "Answer: 4")
    async with App(model) as app:
        assert (await post(app, text)).status_code == 200
    assert len(asked) == samples


async def post(app, text):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as http:
        body = {"model": text, "messages": [{"role": "user", "content": "Why?"}]}
        return await http.post("http://localhost/v1/chat/completions", json=body)


async def test_a_setting_of_the_default_leaves_its_others_alone():
    task = answer_task("Why?", until=0.99).replace(title="Mine")
    result = await solve(task, strategy="default k=16", model=agreeing())
    assert (result.usage.completions, result.title) == (6, "Mine")


@pytest.mark.parametrize("text", [*METHODS, "default k=3", "default b=3", "self_consistency k=9"])
def test_a_replaced_budget_survives_every_method(text):
    task = answer_task("Why?").replace(budget=Budget(calls=2, seconds=9))
    built, budget = build(task, one_method(f"{text} seconds=5"), agreeing())
    assert (budget.calls, budget.seconds, list(built.notes)) == (2, 5, [])


def test_settings_get_their_types():
    task = answer_task("Why?")
    built, budget = build(task, one_method("beam b=4 dollars=0.5"))
    assert (built.strategy, budget.dollars) == (Beam(b=4), 0.5)
    assert build(task, one_method(None, b=7))[0].strategy == BFS(b=7)


def test_a_strategy_whose_types_cannot_be_read_takes_settings():
    @dataclass
    class Mine:
        b: "Unknown" = 1  # noqa: F821

        async def run(self, search): ...

    assert build(answer_task("Why?"), one_method(Mine(), b=3))[0].strategy == Mine(3)


async def test_a_task_offers_its_own_baseline():
    def drafts(k=5):
        return Task(root="", depth=1, generator=lambda *_: [Thought(f"{k} drafts", "done")])

    class Mine(Task):
        def variant(self, method, model):
            return drafts(**method.settings) if method.name == "best_of_k" else method.apply(self)

    task = Mine(**vars(drafts()))
    assert (await solve(task, strategy="best_of_k k=7", model=agreeing())).answer == "7 drafts"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mine.py:task", "a setting looks like"),
        ("os.system", "unknown method"),
        ("cot judge=local:weights.gguf", "no setting 'judge'"),
        ("bfs b=prices.csv", "b: .*integer"),
        ("bfs b=1,5", "one value"),
        ("bfs k=3", "no setting 'k'"),
        ("default k=3 b=2", "not for a tree search"),
        ("default k=0", "k must be"),
    ],
)
async def test_a_bad_method_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        await solve("Why?", strategy=text, model=agreeing())


async def test_a_method_names_its_model(tmp_path):
    first, second, own = agreeing("first"), agreeing("second"), agreeing("own")
    assert (await solve("Why?", strategy=Method("cot", model=own), model=first)).model == "own"
    methods = ["cot", Method("cot", model=own)]
    sweep = Sweep(AskDomain(), methods, model=[first, second], problems=PROBLEMS, folder=tmp_path)
    assert [(row.method, row.model) for row in (await sweep.run()).rows] == [
        ("cot (first)", "first"),
        ("cot model=own", "own"),
        ("cot (second)", "second"),
    ]


async def test_a_request_cannot_name_another_model():
    async with App(agreeing()) as app:
        reply = await post(app, "cot model=local:weights.gguf")
    assert reply.status_code in (400, 404)
    assert "model" in reply.json()["error"]["message"]


def test_a_shared_k_is_not_the_defaults_and_a_domains_k_is_its_own(tmp_path):
    class Mine(Domain):
        k: int = 1

        def task(self, input):
            return answer_task(input)

    given = {"model": agreeing(), "problems": PROBLEMS, "folder": tmp_path}
    sweep = Sweep(AskDomain(), ["default", "best_of_k"], settings={"k": [2, 3]}, **given)
    assert [row.method for row in sweep.forecast()] == ["default", "best_of_k k=2", "best_of_k k=3"]
    (setup,) = Sweep(Mine(), ["default k=4"], **given)._setups
    assert (setup.domain.k, setup.settings) == (4, {})


@pytest.mark.parametrize("small", [False, True])
async def test_a_copy_of_a_task_searches_as_the_task_does(small):
    model = SmallModel(lambda request: "Answer: 4") if small else agreeing()
    for task in answer_task("What is 2 + 2?"), question_task("What is 2 + 2?"):
        first = await solve(task, strategy="bfs", model=model)
        second = await solve(copy.deepcopy(task), strategy="bfs", model=model)
        assert (second.answer, second.ballots) == ("4", first.ballots)


@pytest.mark.parametrize("text", ["default", "best_of_k k=500"])
def test_a_field_replaced_by_an_equal_value_changes_nothing(text):
    task, model = Game24("4 9 10 13"), SmallModel(lambda request: "")
    equal = task.replace(budget=copy.copy(task.budget))
    assert build(equal, one_method(text), model)[1] == build(task, one_method(text), model)[1]


def test_a_cascade_refuses_a_strategy_that_would_never_escalate():
    task = answer_task("Why?", escalate=agreeing()).replace(strategy="bfs")
    with pytest.raises(InputError, match="no other strategy"):
        build(task, one_method(None))


def test_a_small_model_keeps_a_direct_that_was_replaced():
    direct = Direct(question="Why?", max_tokens=77)
    model = SmallModel(lambda request: "Answer: 4")
    result = solve_sync(Chameleon("Why?").replace(direct=direct), strategy="io", model=model)
    assert result.calls[0].request.max_tokens == 77
