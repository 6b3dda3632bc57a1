import json

import pytest
from pydantic import BaseModel

from tot import Domain, Problem
from tot.problems.keys import matches_key


async def grade(answer, key):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return await Domain().grade(Problem("?", expected=key), text, None)


@pytest.mark.parametrize(
    ("given", "key", "score"),
    [
        ("ACME  Inc.", "Acme Inc", 1),
        (10.5, "10.50", 1),
        ("10.50", 10.5, 1),
        (0.1 + 0.2, 0.3, 1),
        (10**12, 10**12 + 1, 0),
        ("007", "7", 0),
        ("007", 7, 0),
        (True, 1, 0),
        (None, None, 1),
        (None, "x", 0),
        (None, [], 1),
        (["b", "a"], ["a", "b"], 1),
        (["a", "a"], ["a"], 2 / 3),
        (["a", "x"], ["a", "b"], 0.5),
        ({"n": 1, "m": 2}, {"n": 1, "m": 3}, 0.5),
        ([{"n": "b", "q": 9}, {"n": "a", "q": 1}], [{"n": "a", "q": 1}, {"n": "b", "q": 2}], 0.75),
    ],
)
async def test_one_field(given, key, score):
    found = await grade({"x": given, "summary": "Not in the key."}, {"x": key, "y": None})
    assert found.correct == (score == 1)
    assert found.scores == pytest.approx(
        {"fields": (score + 1) / 2, "field.x": score, "field.y": 1}
    )


async def test_the_forms_of_keys_and_answers():
    class Point(BaseModel):
        x: int

    for key in ({"x": 1}, '{"x": 1}', Point(x=1)):
        assert (await grade('Answer:\n```json\n{\n"x": 1}\n```', key)).correct
        assert (await grade("It is one.", key)).scores == {"fields": 0, "field.x": 0}
    assert (await grade([{"x": 2}, {"x": 1}], [{"x": 1}, {"x": 2}])).correct
    assert not (await grade([2, 1], [1, 2])).correct
    assert (await grade("{2, 1}", "{1, 2}")).correct


@pytest.mark.parametrize(
    ("question", "is_right"),
    [("Enter all roots, separated by commas.", True), ("Sort them, separated by commas.", False)],
)
def test_order_counts_unless_the_question_says_otherwise(question, is_right):
    assert matches_key("-2, 1", "1,-2", question) == is_right
