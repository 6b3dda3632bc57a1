import pytest

from tot import Domain, FunctionModel, InputError, Problem, solve
from tot_tasks.ask import AskDomain


@pytest.mark.parametrize(
    ("answer", "key", "correct"),
    [
        ("paris.", "Paris", True),
        ("Not Paris", "Paris", False),
        ("$1,200.00", 1200, True),
        ("7 pens", "3 * 4 - 5 = 7\n#### 7", True),
        ("7 or 8", "7", False),
        ("−7", "7", False),
        (".5", "0.5", True),
        ("none", 0, False),
        ("18", 18.0, True),
        ("2/3", "So it is $\\boxed{\\frac{2}{3}}$.", True),
        ("\\sqrt{5}", "5", False),
        ("Six times three.\nAnswer: 18", "18", True),
        ("Yes", True, True),
        ("Yes", False, False),
        ("Oslo", ["Oslo"], True),
    ],
)
@pytest.mark.parametrize("domain", [AskDomain(), Domain()], ids=["ask", "own"])
async def test_grading(domain, answer, key, correct):
    assert (await domain.grade(Problem("?", expected=key), answer, None)).correct is correct


@pytest.mark.parametrize(
    ("answer", "correct"),
    [("B", True), ("(B) zinc", True), ("Zinc", True), ("wool", False), ("A", False), ("1", False)],
)
async def test_a_choice_is_right_by_its_letter_or_its_text(answer, correct):
    row = {"question": "Which is a metal?", "choices": ["wool", "zinc"], "answer": 1}
    problem = AskDomain().parse_record(row)
    assert (await AskDomain().grade(problem, answer, None)).correct is correct


class Shallow(AskDomain):
    depth: int = 2


def test_a_vote_unless_the_tree_has_a_setting():
    assert AskDomain().task("Why?").depth == 1
    for domain in (AskDomain(depth=4), AskDomain(samples=3), Shallow()):
        task = domain.task("Why?")
        assert (task.root, task.depth) == ((), domain.depth)


async def test_grading_needs_a_key():
    with pytest.raises(InputError, match="no answer to grade by"):
        await AskDomain().grade(Problem("?"), "7", None)


async def test_settings_shape_the_search():
    model = FunctionModel(lambda request: f"Step {request.index}: likely")
    result = await solve(AskDomain(depth=2, samples=4).task("Why?"), model=model)
    assert (len(result.path), len(result.nodes[0].children)) == (2, 4)


async def test_a_key_may_be_a_solution_that_ends_in_a_short_label():
    problem = Problem("?", expected="She has 9 * 2 = 18 eggs.\nA: 18")
    assert (await AskDomain().grade(problem, "18", None)).correct
