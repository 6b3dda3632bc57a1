from functools import partial
from random import Random

import pytest

from tests.players import perfect_game24
from tot import FunctionModel, InputError, baseline, solve
from tot.strategies import STRATEGIES
from tot_tasks.game24 import Game24
from tot_tasks.game24.expression import is_solution
from tot_tasks.game24.rules import OPERATIONS


def perfect(target=24):
    player = partial(perfect_game24, target=target)
    return FunctionModel(lambda request: player(request.prompt))


def scripted(proposals):
    """Propose by the numbers left, and find everything likely."""

    def reply(request):
        label, _, left = request.prompt.splitlines()[-1].partition(": ")
        return "likely" if label == "Numbers to judge" else proposals.get(left, "")

    return FunctionModel(reply)


@pytest.mark.parametrize("strategy", [None, *STRATEGIES])
async def test_every_strategy_solves_a_hand(strategy):
    result = await solve(Game24("4 9 10 13"), strategy=strategy, model=perfect())
    assert (result.stop_reason, result.verified, len(result.path)) == ("solved", True, 3)
    assert is_solution(result.answer, [4, 9, 10, 13])


async def test_three_right_steps_make_the_answer_whatever_they_claim_is_left():
    model = scripted(
        {"4 9 10 13": "13 - 9 = 4 (left: 4 9)", "4 4 10": "10 - 4 = 6", "4 6": "4 * 6 = 24"}
    )
    result = await solve(Game24("4 9 10 13"), strategy="bfs", b=5, model=model)
    assert is_solution(result.answer, [4, 9, 10, 13])
    assert [thought.text for thought in result.path] == [
        "13 - 9 = 4 (left: 4 4 10)",
        "10 - 4 = 6 (left: 4 6)",
        "4 * 6 = 24 (left: 24)",
    ]


async def test_a_hand_that_needs_fractions_is_solved():
    model = scripted(
        {"3 3 8 8": "8/3 = 2.67", "8/3 3 8": "3 - 2.67 = 0.33", "1/3 8": "8/0.33 = 24"}
    )
    assert (await solve(Game24("3 3 8 8"), model=model)).answer == "8 / (3 - (8 / 3)) = 24"


@pytest.mark.parametrize(
    "reply",
    [
        "Sure! Here are some steps:\n\n1. 13 − 9 = 4\n2. 4 × 9 = 36\n3. 10 ÷ 4 = 2.5\n\nGood luck!",
        "```\n13 - 9 = 4\n4 * 9 = 36\n10 / 4 = 5/2\n```",
        "- $13 - 9 = 4$\n- \\(4 \\times 9 = 36\\)\n- $10 \\div 4 = \\frac{5}{2}$",
        "<think>\n4 + 9 = 13\n</think>\n13 - 9 = 4\r\n4 * 9 = 36\r\n10 / 4 = 2.5",
    ],
)
async def test_steps_are_read_from_a_dressed_up_reply(reply):
    result = await solve(Game24("4 9 10 13"), model=scripted({"4 9 10 13": reply}))
    steps = [node.thought.text.partition(" (")[0] for node in result.nodes[1:]]
    assert steps == ["13 - 9 = 4", "4 * 9 = 36", "10 / 4 = 5/2"]


async def test_two_steps_to_one_state_are_one_node_evaluated_once():
    model = scripted({"1 2 4 7": "4 / 2 = 2\n4 - 2 = 2"})
    result = await solve(Game24("1 2 4 7"), strategy="bfs", model=model)
    assert (len(result.nodes), result.usage_by_purpose["evaluate"].calls) == (2, 1)


async def test_code_neither_believes_a_wrong_last_step_nor_takes_the_right_one_itself():
    result = await solve(Game24("4 6"), model=scripted({"4 6": "4 + 6 = 24"}))
    assert (result.answer, len(result.nodes)) == (None, 1)
    assert result.unparsed == result.usage.calls


@pytest.mark.parametrize(
    ("hand", "target"),
    [("4 6", 24), ("1 2 3", 7), ("1 2 3 4 5", 100), ("3 5 8", 0), ("2 7 9", -5), ("-3 -8 0", 24)],
)
async def test_other_targets_and_hand_sizes(hand, target):
    task = Game24(hand, target=target)
    result = await solve(task, model=perfect(target))
    assert result.answer.endswith(f" = {target}")
    assert is_solution(result.answer, task.hand, target)
    assert all(f" {target}" in call.request.prompt for call in result.calls)


async def test_an_impossible_hand_ends_cheaply():
    result = await solve(Game24("1 1 1 1"), model=perfect())
    assert (result.answer, result.stop_reason) == (None, "exhausted")
    assert result.usage.calls <= 30


async def test_a_model_that_is_sure_of_everything_cannot_run_up_the_bill():
    def reply(request):
        if "judge" in request.prompt:
            return "sure"
        left = request.prompt.rpartition(": ")[2].split()
        pairs = [Random(f"{left} {request.index} {n}").sample(left, 2) for n in range(8)]
        steps = [(a, sign, b) for a, b in pairs for sign in "+-*"]
        return "\n".join(f"{a} {s} {b} = {OPERATIONS[s](int(a), int(b))}" for a, s, b in steps)

    result = await solve(Game24("101 1003 10007 100019"), model=FunctionModel(reply))
    assert (result.answer, result.usage.calls) == (None, 200)


async def test_the_default_spends_no_verdict_on_two_numbers():
    result = await solve(Game24("4 9 10 13"), model=perfect())
    assert {len(node.state) for node in result.nodes if node.evaluations} == {3}


async def test_best_of_k_takes_the_sample_that_is_right_not_one_that_says_so():
    replies = ["Answer: (6 + 3) * 4 / 2 = 24", "Answer: 4 × 6 × (3 − 2)"]
    model = FunctionModel(lambda request: replies[request.index])
    result = await solve(baseline(Game24("2 3 4 6"), "best_of_k", k=2), model=model)
    assert result.answer == "4 * 6 * (3 - 2) = 24"


@pytest.mark.parametrize("kind", ["io", "cot", "self_consistency"])
@pytest.mark.parametrize(
    ("said", "answer"),
    [
        ("(6 + 3) * 4 / 2 = 24", "(6 + 3) * 4 / 2 = 18"),
        ("(2 - 3) * 4 / 6", "(2 - 3) * 4 / 6 = -2/3"),
        ("3 / (6 - 4 - 2) = 24", "3 / (6 - 4 - 2)"),
    ],
)
async def test_a_baseline_never_writes_a_false_equation(kind, said, answer):
    model = FunctionModel(lambda _: f"Answer: {said}")
    assert (await solve(baseline(Game24("2 3 4 6"), kind), model=model)).answer == answer


@pytest.mark.parametrize(("setting", "value"), [("target", "24"), ("target", 2.5), ("verdicts", 0)])
def test_a_senseless_setting_is_named(setting, value):
    with pytest.raises(InputError, match=f"^{setting} must be"):
        Game24("4 6", **{setting: value})
