import pytest

from tot import FunctionModel, InputError, Problem, solve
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
    ],
)
async def test_grading(answer, key, correct):
    assert (await AskDomain().grade(Problem("?", expected=key), answer, None)).correct is correct


async def test_grading_needs_a_key():
    with pytest.raises(InputError, match="no answer to grade by"):
        await AskDomain().grade(Problem("?"), "7", None)


async def test_settings_shape_the_search():
    model = FunctionModel(lambda request: f"Step {request.index}: likely")
    result = await solve(AskDomain(depth=2, samples=4).task("Why?"), model=model)
    assert (len(result.path), len(result.nodes[0].children)) == (2, 4)
