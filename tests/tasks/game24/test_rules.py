from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tot_tasks.game24.expression import is_solution, read_expression
from tot_tasks.game24.rules import build_expression, legal_steps, read_step
from tot_tasks.game24.thoughts import thought_of

hands = st.lists(st.integers(-20, 1_000).map(Fraction), min_size=2, max_size=5).map(sorted)
noise = st.text("0123456789 +-*/=().,x×÷\\{}frac~\n", max_size=60) | st.text(max_size=60)


def numbers(text):
    return tuple(sorted(map(Fraction, text.split())))


@pytest.mark.parametrize(
    ("left", "line", "step"),
    [
        ("4 9 10 13", "13 - 9 = 4", "13 - 9 = 4"),
        ("4 9 10 13", "13−9=4 (left: 1 2 3)", "13 - 9 = 4"),
        ("4 9 10 13", "Step 2: **4 × 9 = 36**.", "4 * 9 = 36"),
        ("4 9 10 13", "4 x 9 = 36", "4 * 9 = 36"),
        ("4 9 10 13", "10 ÷ 4 = 2.5", "10 / 4 = 5/2"),
        ("4 9 10 13", "１３ － ９ ＝ ４", "13 - 9 = 4"),
        ("4 9 10 13", r"$4 \times 9 = 36$", "4 * 9 = 36"),
        ("4 9 10 13", r"\( \frac{10}{4} = \frac{5}{2} \)", "10 / 4 = 5/2"),
        ("4 9 10 13", "4 - 9 = -5", "4 - 9 = -5"),
        ("3 8", "8/3 = 8/3", "8 / 3 = 8/3"),
        ("3 8", "8 / 3 ≈ 2.67", "8 / 3 = 8/3"),
        ("3 8", "8 / 3 = ~2.66...", "8 / 3 = 8/3"),
        ("3 8/3", "3 - 8/3 = 1/3", "3 - (8/3) = 1/3"),
        ("1/3 8", "8 / (1/3) = 24", "8 / (1/3) = 24"),
        ("1/3 8", "8 / 0.33 = 24.24", "8 / (1/3) = 24"),
        ("-8 -3", "(-3) * -8 = 24", "(-3) * (-8) = 24"),
        ("-1/2 4", "4 * -0.5 = -2", "4 * (-1/2) = -2"),
        ("25 50", "25 * 50 = 1,250", "25 * 50 = 1250"),
        ("5 5", "5 * 5 = 25", "5 * 5 = 25"),
    ],
)
def test_a_step_is_read_however_it_is_written(left, line, step):
    assert str(read_step(line, numbers(left))) == step


@pytest.mark.parametrize(
    "line",
    [
        "13 - 9 = 5",  # wrong
        "13 + 11 = 24",  # 11 is not left
        "4 * 4 = 16",  # there is one 4
        "13 / 0 = 0",
        "4 + 9 = 13/0",
        "13 / 4 = 3",  # a whole number is not a rounding
        "13 + 4 + 9 = 13",  # the tail of a longer sum
        "14 + 9 = 13",
        "4 ^ 9 = 262144",
        "Possible next steps:",
        "9" * 5_000 + " + 4 = 13",
    ],
    ids=lambda line: line[:20],
)
def test_a_line_that_is_no_right_step_is_rejected(line):
    assert read_step(line, numbers("0 4 9 13")) is None


@pytest.mark.parametrize(
    ("hand", "answer", "right"),
    [
        ("4 9 10 13", "(13 - 9) * (10 - 4) = 24", True),
        ("4 9 10 13", "First 13 - 9 = 4.\n**Answer:** 24 = [13 − 9] × (10 − 4)", True),
        ("3 3 8 8", "8 / (3 - 8 / 3)", True),
        ("3 3 8 8", r"Answer: $\boxed{\frac{8}{3 - \frac{8}{3}} = 24}$", True),
        ("-3 -8", "(-3) * (-8)", True),
        ("2 3 4 6", "(6 + 3) * 4 / 2 = 24", False),  # it is 18
        ("2 3 4 6", "4 * 6 = 24", False),
        ("2 3 4 6", "4 * 6 * (3 - 2) * (3 - 2)", False),
        ("2 3 4 6", "-4 * 6 * (2 - 3)", False),
        ("1 2 3 3", "2 ** 3 * 3 * 1", False),
        ("1 1 4 9", "(9 - 1) // 1 * 4", False),
        ("1 1 4 6", "4 * 6 / (1 - 1)", False),
        ("1 2 1 2", "12 + 12", False),
        ("4 6", "max(4, 6) * 4", False),
        ("4 6", "(" * 5_000 + "4 * 6", False),
        ("4 6", "", False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_answer_must_use_each_number_once_and_make_the_target(hand, answer, right):
    assert is_solution(answer, numbers(hand)) is right


@given(hands, st.randoms(use_true_random=False))
def test_any_game_reads_back_and_folds_into_an_expression_of_its_value(hand, random):
    left, steps = tuple(hand), []
    while len(left) > 1:
        step = random.choice(list(legal_steps(left)))
        thought = thought_of(step, left)
        assert read_step(thought.text, left) == step
        left = thought.state
        steps.append(step)
    expression = build_expression(tuple(hand), steps)
    assert is_solution(expression, hand, left[0])
    assert not is_solution(expression, hand, left[0] + 1)


@given(noise, hands)
def test_any_text_gives_a_legal_step_or_none(text, hand):
    step = read_step(text, tuple(hand))
    follows = {legal.apply(tuple(hand)) for legal in legal_steps(tuple(hand))}
    assert step is None or step.apply(tuple(hand)) in follows


@given(noise)
def test_no_text_solves_an_impossible_hand(text):
    assert not is_solution(text, [1, 1, 1, 1])
    assert "=" not in (read_expression(text) or "")
