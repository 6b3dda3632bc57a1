"""What the user's code rejects is never built on, and is never the answer."""

from collections import Counter

import numpy as np
import pytest

from tot import (
    BFS,
    DFS,
    MCTS,
    Beam,
    BestFirst,
    Budget,
    Check,
    FunctionModel,
    Majority,
    ModelError,
    Propose,
    Sample,
    Score,
    Task,
    Thought,
    Traits,
    Value,
    solve,
)

MODEL = FunctionModel(lambda request: "")
STRATEGIES = [
    *(BFS(widen=True), BFS(lazy=True, b=99), Beam(widen=True), MCTS(widen=True)),
    *(DFS(widen=True), DFS(threshold=0, prefetch=2)),
    *(BestFirst(widen=True, max_draws=20), BestFirst(lazy=True, sprint=3)),
]


def legal(rota):
    return "AA" not in rota and "BB" not in rota, "two days running"


def rota(check=legal, **changes):
    expanded = []

    async def generator(state, ctx):
        expanded.append(state)
        return [Thought(state + name, state + name, prior=1.0) for name in "AB"]

    task = Task(root="", depth=4, generator=generator, evaluator=Check(check), key=True)
    return task.replace(**changes), expanded


@pytest.mark.parametrize("strategy", STRATEGIES, ids=repr)
async def test_a_rejected_state_is_never_expanded_and_is_checked_once(strategy):
    checked = Counter()
    task, expanded = rota(lambda s: checked.update([s]) or legal(s), verify=lambda state: False)
    result = await solve(task, strategy=strategy, model=MODEL)
    assert "ABA" in expanded
    assert all(legal(state)[0] for state in expanded)
    assert set(checked.values()) == {1}
    node = next(node for node in result.nodes if node.state == "AA")
    assert (node.dropped, node.why, node.verdicts) == (
        "rejected",
        "two days running",
        ("two days running",),
    )


@pytest.mark.parametrize("strategy", STRATEGIES, ids=repr)
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"verify": bool},
        {"choose": Majority()},
        {"choose": lambda nodes: nodes[-1].path},
        {"anytime": True},
    ],
    ids=lambda changes: next(iter(changes), "plain"),
)
async def test_a_rejected_state_is_never_the_answer(strategy, changes):
    task, _ = rota(lambda state: np.False_, depth=1, **changes)
    result = await solve(task, strategy=strategy, model=MODEL)
    assert (result.answer, result.candidates) == (None, [])


async def test_an_answer_is_checked_though_the_budget_ends_before_it_is_scored():
    task, _ = rota(lambda state: state == "B", depth=1)
    assert (await solve(task, model=MODEL, budget=Budget(nodes=2))).answer is None


@pytest.mark.parametrize("verdict", [False, (False, "no"), Score(0.9, rejected=True)])
async def test_any_evaluator_can_reject(verdict):
    task, expanded = rota(evaluator=lambda states, ctx: [verdict] * len(states))
    assert (await solve(task, widen=True, model=MODEL)).answer is None
    assert set(expanded) == {""}


async def test_a_check_behind_another_or_a_wrapper_still_rejects():
    inner = Check(bool, then=Check(legal))
    wrapped = Traits.of(inner)(lambda states, ctx: inner(states, ctx))
    task, _ = rota(evaluator=wrapped, depth=2, verify=lambda state: state.endswith("A"))
    assert (await solve(task, model=MODEL)).answer == "BA"


async def test_zero_is_only_a_low_score():
    task, _ = rota(lambda state: 0, verify=lambda state: state == "AAAA")
    assert (await solve(task, model=MODEL)).answer == "AAAA"


async def test_the_reason_of_verify_is_kept():
    task, _ = rota(depth=1, verify=lambda state: (False, f"not {state}"))
    result = await solve(task, model=MODEL)
    assert [node.why for node in result.nodes] == ["", "not A", "not B"]


class Again:
    async def run(self, search):
        while not await search.expand([search.root]):
            pass


def add_name(rota, name):
    if name == "Zed":
        return None
    return (False, "Bo is away") if name == "Bo" else (*rota, name)


@pytest.mark.parametrize("kind", [Sample, Propose])
@pytest.mark.parametrize("reasons", [True, False])
async def test_a_new_draw_is_told_what_was_rejected_there_and_why(kind, reasons):
    prompts = []

    def reply(request):
        prompts.append(request.prompt)
        return ["Bo", "Al", "Zed", "Cy"][len(prompts) - 1]

    size = {"k" if kind is Sample else "n": 1}
    task = Task(
        root=(),
        depth=1,
        generator=kind("Who?", step=add_name, reasons=reasons, **size),
        evaluator=Check(lambda rota: (rota != ("Al",), "Al is tired")),
    )
    result = await solve(task, strategy=Again(), model=FunctionModel(reply))
    assert (result.answer, result.rejected, result.unparsed) == ("Cy", 3, 0)
    told = "Who?\n\nThese were tried here and rejected. Give something else.\n"
    assert prompts[2] == (told + "- Bo: Bo is away\n- Al: Al is tired" if reasons else "Who?")


async def test_a_state_that_looks_like_a_refusal_is_a_state():
    generator = Sample("Go.", k=1, step=lambda state, text: (False, text))
    task = Task(root=(False, ""), depth=1, generator=generator)
    assert (await solve(task, model=FunctionModel(lambda request: "on"))).state == (False, "on")


async def test_choose_is_not_offered_what_was_rejected():
    def step(state, letter):
        return state + letter if letter == "A" else (False, "only A")

    generator = Sample("Next?", k=2, step=step)
    task = Task(root="", depth=1, generator=generator, choose=lambda nodes: nodes[-1].path)
    result = await solve(task, model=FunctionModel(lambda request: "AB"[request.index]))
    assert (result.answer, result.rejected) == ("A", 1)


def two_letters(state, ctx):
    return [Thought(letter, state + letter) for letter in "AB"]


async def test_a_rejection_outlasts_the_failure_of_the_judge_behind_the_check():
    async def judge(states, ctx):
        raise ModelError("too long", kind="request")

    check = Check(lambda state: state != "A", then=judge)
    result = await solve(
        Task(root="", depth=2, generator=two_letters, evaluator=check), model=MODEL
    )
    assert [node.state for node in result.nodes if node.children] == ["", "B"]


async def test_dfs_leaves_what_it_prefetched_below_a_rejected_state():
    def generator(state, ctx):
        return [Thought(letter, state + letter, prior=1) for letter in "AB"]

    def evaluator(states, ctx):
        return [state not in ("B", "AA", "AB") for state in states]

    task = Task(root="", depth=2, generator=generator, evaluator=evaluator)
    assert (await solve(task, strategy=DFS(threshold=0, prefetch=1), model=MODEL)).answer is None


async def test_rechecks_and_the_conclusion_run_no_function_twice():
    seen = Counter()

    def counted(name, value):
        return lambda given: seen.update([(name, repr(given))]) or value

    check = Check(counted("check", True), then=Value("{state}", rechecks=1))
    task = Task(root="", depth=2, generator=two_letters, evaluator=check)
    task = task.replace(answer=counted("answer", "x"))
    result = await solve(task, b=1, model=FunctionModel(lambda request: "likely"))
    assert (result.answer, result.nodes[1].evaluations) == ("x", 2)
    assert set(seen.values()) == {1}
