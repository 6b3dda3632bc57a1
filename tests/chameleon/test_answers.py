from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chameleon_adapter import Query
from chameleon_adapter.answers import read_answer
from chameleon_adapter.numerals import cell_value
from tot.parsing import read_number

NUMBER = Query("What does Ida pay for 3 pens?", numeric=True)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("The answer is $1,200.50.", "1200.5"),
        ("**Answer:** −7 degrees", "-7"),
        ("**Answer**: -$4 per day", "-4"),
        ("Answer:\n\n84.0", "84"),
        ("Answer: 3.3000000000000003", "3.3"),
        ("Answer: 1e-05", "0.00001"),
        ("Answer: 6/8", "3/4"),
        ("Answer: 1 1/2 cups", "3/2"),
        ("Answer: 1½", "3/2"),
        (r"So $\boxed{\frac{5}{13}}$.", "5/13"),
        (r"Answer: \(\$1{,}200\)", "1200"),
        ("Answer: 45 percent", "45%"),
        ("Answer: 2.5 million", "2500000"),
        ("Answer: ４２", "42"),
        ("Answer: 35 + 19 = 54 people", "54"),
        ("Answer: three", "3"),
        ("Answer: 1 200", "1200"),
        (r"So \boxed{1{,}200}", "1200"),
        (r"Answer: 90^\circ", "90"),
        ("Answer: 36 cm²", "36"),
        ("Answer: 42\n\nQuestion: And 2 + 3?\nAnswer: 5", "42"),
        (r"Answer: 3\sqrt{2}", None),
        (r"Answer: \pm 7", None),
        ("Answer: 2²", None),
        ("Answer: 4t", None),
        ("Answer: 12 34", None),
        ("The area is 12π", None),
        ("The answer is 5. No, wait. Answer: 6", "6"),
        ("8 + 2 = 10", "10"),
        ("Ida needs $0.08 for 3 pens.", "0.08"),
        ("There are no pens under $3.", "0"),
        ("", None),
        ("The answer is .", None),
        ("Answer: 1 or 9", None),
        ("Answer: 35 + 19", None),
        ("Answer: 1/0", None),
        ("Answer: 4:30", None),
        ("Answer: 1.200,50", None),
        ("Answer: [1, 2]", None),
        ("Answer: nan", None),
        ("Answer: two hundred", "200"),
        ("Answer: 5\nAnswer: cannot tell from 2 rows", None),
        ("She pays 4 for one and 9 for another.", None),
    ],
)
def test_numbers(text, answer):
    assert read_answer(text, NUMBER) == answer


@pytest.mark.parametrize(
    ("query", "said", "answer"),
    [
        (Query("Cost?", unit="$"), "3.3", "3.30"),
        (Query("Odds? Simplify any fractions."), "0.38461538461538464", "5/13"),
        (Query("Which ferry was full?"), "The Otter.", "The Otter"),
        (Query("Which day was wettest?"), "5 May", "5 May"),
        (Query("When does it leave?"), "4:30 P.M.", "4:30 P.M."),
        (Query("How many were aboard?"), "There were 54 people aboard.", "54"),
        (Query("What is its mass?"), "12 kg", "12"),
        (Query("How many metres?"), r"3\sqrt{12}", r"3\sqrt{12}"),
        (Query("Who won?"), "I cannot tell.", None),
    ],
)
def test_the_question_shapes_the_answer(query, said, answer):
    assert read_answer(f"Answer: {said}", query) == answer


@pytest.mark.parametrize(
    ("choices", "text", "answer"),
    [
        ("cat|dog", "The answer is B. BECAUSE: a cat does not bark.", "dog"),
        ("cat|dog", "The answer is A. What it can answer is whether they purr.", "cat"),
        ("cat|dog", "Answer: A dog", "dog"),
        ("cat|dog", "**Answer: B**\nThe first attempt gave \\boxed{A}.", "dog"),
        ("cat|dog", "(b) dog", "dog"),
        ("cat|dog", "Answer: not a cat but a dog", "dog"),
        ("linear|nonlinear", "Answer: It is nonlinear.", "nonlinear"),
        ("red|dark red", "Answer: it is dark red", "dark red"),
        ("B|A", "Answer: (A)", "B"),
        ("Ff|FF|ff", "Answer: ff", "ff"),
        ("yes|no", "Answer: False", "no"),
        ("2:25 P.M.|2:25 A.M.", "Answer: 2:25 am", "2:25 A.M."),
        ("$5|$50|-$5", "Answer: 50.0", "$50"),
        ("-5|5", "Answer: 5", "5"),
        ("tap class|jazz class", "Answer: tap", "tap class"),
        ("tap class|jazz class", "Answer: class", None),
        ("cat|dog", "Answer: C", None),
        ("cat|dog", "Answer: (A) or (B)", None),
        ("cat|dog", "Answer: cat or dog", None),
        ("cat|dog", "Answer: not a cat", None),
        ("cat|dog", "Answer: 1", None),
        ("cat|dog", "", None),
    ],
)
def test_choices(choices, text, answer):
    assert read_answer(text, Query("Which?", choices=tuple(choices.split("|")))) == answer


@given(
    st.decimals(-(10**9), 10**9, places=2),
    st.sampled_from(["{}", "{:,}", "${:,}", "**{}**", "{} kg", r"\boxed{{{}}}"]),
)
def test_a_number_keeps_its_value_however_it_is_written(value, form):
    answer = read_answer(f"First 2 + 2 = 4.\nThe answer is {form.format(value)}.", NUMBER)
    assert read_number(answer) == Fraction(value)


pieces = st.sampled_from([*"0123456789.,/-$%e=()A \n", "Answer: ", r"\frac{", "}", "cat"])
replies = st.text() | st.lists(pieces).map("".join)


@given(replies)
def test_any_reply_gives_none_or_an_answer_of_the_right_kind(text):
    number = read_answer(text, NUMBER)
    assert number is None or read_number(number) is not None
    assert read_answer(text, Query("?", choices=("cat", "1"))) in (None, "cat", "1")
    assert read_answer(text, Query("What?")) != ""


@pytest.mark.parametrize("piece", ["9", "answer is ", "$", "1,", " ", r"\frac{"])
def test_a_long_reply_without_an_answer_gives_none(piece):
    assert read_answer("Answer: " + piece * 100_000, NUMBER) is None


def test_a_cell_without_its_leading_zero_is_a_number():
    assert [cell_value(cell) for cell in (".5", "-$.25", "...5")] == [0.5, -0.25, "...5"]
