"""Rows in the layouts of the common data sets. All their text is made up."""

import json

import pytest

from tot import Domain, InputError, Problem
from tot.problems.files import file_notes, with_columns
from tot_tasks.ask import AskDomain
from tot_tasks.game24 import Game24Domain

METAL = "Which is a metal?\n\n(A) wool\n(B) zinc\n\nAnswer with the letter of the right choice."
ASKED = {"question": "Which is a metal?"}


@pytest.fixture
def file(tmp_path):
    def write(content):
        is_text = isinstance(content, str)
        path = tmp_path / ("rows.csv" if is_text else "rows.jsonl")
        path.write_text(content if is_text else json.dumps(content))
        return path

    return write


@pytest.mark.parametrize("domain", [Domain(), AskDomain()], ids=["own", "ask"])
@pytest.mark.parametrize(
    ("content", "input", "key"),
    [
        ({"question": "Sum?", "answer": "2+2=4\n#### 4"}, "Sum?", "2+2=4\n#### 4"),
        ({"problem": "Half?", "solution": "It is $\\boxed{\\frac12}$."}, "Half?", "\\frac12"),
        ({"problem": "Half?", "solution": "\\boxed{1}", "answer": "2"}, "Half?", "2"),
        ({"problem": "Half?", "solution": "Halve it; the answer is plain."}, "Half?", None),
        ({"problem": "Half?", "answer": float("nan")}, "Half?", None),
        ({**ASKED, "choices": ["wool", "zinc"], "answer": 1.0}, METAL, "B"),
        (
            {"Body": "Al has 3.", "Question": "How many?", "Answer": 3.0},
            "Al has 3.\n\nHow many?",
            3,
        ),
        ({"context": "Al has 3.", "question": "Al has 3. So?"}, "Al has 3. So?", None),
        ({**ASKED, "choices": ["wool", "zinc"], "answer": 1}, METAL, "B"),
        ({**ASKED, "choices": ["wool", "zinc"], "answer": "Zinc"}, METAL, "B"),
        ({**ASKED, "options": ["A)wool", "B)zinc"], "answer": "(b)"}, METAL, "B"),
        (
            {**ASKED, "choices": {"text": ["wool", "zinc"], "label": ["1", "2"]}, "answerKey": "1"},
            METAL,
            "A",
        ),
        ({**ASKED, "option1": "wool", "option2": "zinc", "answer": "zinc"}, METAL, "B"),
        ("question,A,B,C,answer\nWhich is a metal?,wool,zinc,,B", METAL, "B"),
        ("question,choices,answer\nWhich is a metal?,\"['wool', 'zinc']\",1", METAL, "B"),
        ("question,choices,answer\nWhich is a metal?,wool | zinc,A", METAL, "A"),
        ("Which is a metal?,wool,zinc,B", METAL, "B"),
    ],
)
def test_the_problem_and_the_key(file, domain, content, input, key):
    (problem,) = domain.read(file(content))
    assert (problem.input, problem.expected) == (input, key)


def test_no_choice_is_taken_for_a_header(file):
    rows = "What is read?,text,input,id,rank,A\nTwo and two?,1,2,4,8,C\nAnd now?,answer,b,c,d,D"
    assert [each.expected for each in Domain().read(file(rows))] == ["A", "C", "D"]


def test_a_number_among_numbers(file):
    (problem,) = Domain().read(file({**ASKED, "choices": ["1", "4", "2"], "answer": 1}))
    assert problem.expected == "B"
    (problem,) = Domain().read(file({**ASKED, "choices": [10, 40], "answer": 40}))
    assert problem.expected == "B"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("question,A,B,answer\nWhich?,1,4,1", "may be the choice 1, or the place of another"),
        ({**ASKED, "choices": ["wool", "zinc"], "answer": 2}, "none of the 2 choices"),
        ({**ASKED, "choices": [{"text": "wool"}, {"text": None}]}, "has no text"),
        ({**ASKED, "choices": "['wool' 'zinc']"}, "cannot tell the choices"),
        ({"query": "Why?"}, "--problem-column"),
        ("problem,question\n1,", "no problem was given"),
    ],
)
def test_what_is_unclear_is_refused(file, content, cause):
    (error,) = Domain().read(file(content))
    assert cause in str(error)


def test_a_domain_that_parses_its_own_text_gets_only_that(file):
    path = file({"hand": "4 9 10 13", "context": "From a pub quiz", "rank": 3})
    assert [each.input for each in Game24Domain().read(path)] == [[4, 9, 10, 13]]
    (note,) = file_notes(Game24Domain(), path)
    assert "not used: 'context'. " in note


def test_notes(file):
    assert not file_notes(Domain(), file({"id": 7, "body": "A.", "question": "B?", "answer": 0}))
    row = {**ASKED, "subject": "art", "hint": "", "choices": ["wool", "zinc"], "answer": 1}
    unused, numbering = file_notes(Domain(), file(row))
    assert "not used: 'subject'. " in unused and "counts from 0" in numbering
    (note,) = file_notes(Domain(), file({"problem": "A?", "answer": "1", "solution": "#### 1"}))
    assert "not used: 'solution'. " in note


def test_columns_by_name(file):
    path = file("Long Query,Text,Gold,answer\nWhy?,A cat sat.,x,y")
    names = {"problem_columns": ["long query"], "context_columns": ["TEXT"]}
    domain = with_columns(AskDomain(depth=2), path, **names, answer_columns=["gold"])
    (problem,) = domain.read(path)
    assert (problem.input, problem.expected, domain.depth) == ("A cat sat.\n\nWhy?", "x", 2)
    with pytest.raises(InputError, match="no column or field called 'label'; there are only"):
        with_columns(Domain(), path, answer_columns=["label"])


LABELLED = [{"label": "A", "text": "wool"}, {"label": "B", "text": "zinc"}]


@pytest.mark.parametrize(
    ("content", "input", "key"),
    [
        (
            {"question": {"stem": ASKED["question"], "choices": LABELLED}, "answerKey": "B"},
            METAL,
            "B",
        ),
        ({"question": {"text": ASKED["question"], "options": ["wool", "zinc"]}}, METAL, None),
        ({"question_stem": ASKED["question"], "choices": LABELLED, "answerKey": "A"}, METAL, "A"),
        ({**ASKED, "choices": [{"text": "wool"}, {"text": "zinc"}], "answer": 1}, METAL, "B"),
        (
            {**ASKED, "options": ["A)wool", "B)zinc"], "rationale": "So.", "correct": "B"},
            METAL,
            "B",
        ),
        (
            {"canary": "x", "examples": [{"input": "not True", "target": "False"}]},
            "not True",
            "False",
        ),
        ({"question": "Sum?", "answer": "4", "correct": True}, "Sum?", "4"),
        ({"question": "Sum?", "answer": "4", "wrong_answer": "5"}, "Sum?", "4"),
    ],
)
def test_nested_questions_and_other_names_for_the_key(file, content, input, key):
    (problem,) = AskDomain().read(file(content))
    assert (problem.input, problem.expected) == (input, key)


def test_a_target_is_no_key_to_a_domain_with_its_own_parser(file):
    class Countdown(Domain):
        def parse_record(self, value):
            return Problem([value["problem"], value["target"]])

    (problem,) = Countdown().read(file({"problem": "2 3 4", "target": 24}))
    assert problem.expected is None


@pytest.mark.parametrize(
    "content",
    [
        "Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2\nWhich?,2,A,1",
        {
            "Question": "Which?",
            "Correct Answer": 2,
            "Incorrect Answer 1": 1,
            "Incorrect Answer 2": "A",
        },
        {"question": "Which?", "distractor2": "1", "distractor1": "A", "correct_answer": "2 "},
        {"question": "Which?", "correct_answer": "2", "incorrect_answers": ["1", "A", "1"]},
        "question,answer,wrong answers\nWhich?,2,1 | A",
    ],
)
def test_wrong_answers_become_choices_in_one_order(file, content):
    (problem,) = AskDomain().read(file(content))
    (other_key,) = AskDomain().read(file("question,answer,distractors\nWhich?,1,A | 2"))
    assert problem.input == other_key.input
    assert f"({problem.expected}) 2\n" in problem.input
    assert f"({other_key.expected}) 1\n" in problem.input


def test_the_key_falls_on_every_letter_alike(file):
    header = "Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3\n"
    path = file(header + "".join(f"Question {n}?,argon,wool,zinc,tin\n" for n in range(400)))
    keys = "".join(problem.expected for problem in AskDomain().read(path))
    assert all(70 < keys.count(letter) < 130 for letter in "ABCD")
    assert file_notes(AskDomain(), path) == []
