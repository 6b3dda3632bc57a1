import pytest

from tot import InputError, question_task


@pytest.mark.parametrize(
    ("step", "final"),
    [
        ("12 - 5 = 7.\n**Answer:** 7", True),
        ("The answer is: 7", True),
        ("So the answer is 7.5.", True),
        ("If the answer is 8, one is missing. Count again.", False),
        ("To answer this, multiply first.", False),
    ],
)
def test_a_step_that_gives_the_answer_ends_its_path(step, final):
    assert question_task("How many?").is_final((step,)) is final


def test_an_empty_question_is_refused():
    with pytest.raises(InputError, match="empty"):
        question_task(" ")
