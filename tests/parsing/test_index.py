import pytest

from tests.parsing import test_sameness as tables
from tot.parsing import same_answer, sameness
from tot.parsing.sameness import AnswerIndex
from tot.vote import tally

PAIRS = tables.PLAINLY_SAME + tables.PLAINLY_DIFFERENT + tables.SAME_BY_ALGEBRA
ANSWERS = sorted({answer for pair in PAIRS for answer in pair})


def test_no_answer_that_could_be_the_same_is_missed(monkeypatch):
    monkeypatch.setattr(sameness, "same_mathematics", lambda a, b: True)
    monkeypatch.setattr(sameness, "_same", sameness._same.__wrapped__)
    answers = [
        *ANSWERS,
        "0",
        "0%",
        "-0.0",
        "0.999999",
        "1.0000004",
        "1",
        "100%",
        "a " * 300,
        "A " * 300,
    ]
    index = AnswerIndex()
    for place, answer in enumerate(answers):
        index.add(answer, place)
    for answer in answers:
        same = {place for place, other in enumerate(answers) if same_answer(answer, other)}
        assert [answers[place] for place in same - index.candidates(answer)] == [], answer


@pytest.mark.parametrize(
    "form", ["{}", "{}.5 kg", "Route {} north side", "(1, {})", '{{"a": "x", "b": {}}}', "x={} y=3"]
)
def test_different_answers_are_not_compared_pair_by_pair(form, monkeypatch):
    compared = []
    monkeypatch.setattr(tally, "same_answer", lambda *pair: compared.append(pair))
    votes = tally.Tally()
    for number in range(300):
        votes.add(form.format(number), number)
    assert len(votes.ranked) == 300
    assert len(compared) < 300
