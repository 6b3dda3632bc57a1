import pytest
from hypothesis import given
from hypothesis import strategies as st

from tot.base.text import printable
from tot.parsing import read_answer, read_choice, read_lines, read_verdict

LABELS = ["sure", "likely", "impossible"]


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("**Sure.**", "sure"),
        ("Verdict: LIKELY", "likely"),
        ("not sure, so impossible", "impossible"),
        ("It looks impossible, but 4 * 6 = 24\nsure", "sure"),
        ("**Verdict:**\nlikely\n\nI cannot be sure, though it is hardly impossible.", "likely"),
        ("4 + 5 does not work\nimpossible", "impossible"),
        ("It does not work so impossible", "impossible"),
        ("There is no way, impossible", "impossible"),
        ("I'm not so sure", None),
        ("unlikely; measure twice", None),
        ("Sure, let me look at those numbers.", None),
        ("", None),
    ],
)
def test_verdicts(reply, verdict):
    assert read_verdict(reply, LABELS) == verdict


@pytest.mark.parametrize(
    ("reply", "choice"),
    [
        ("The best choice is 12", 12),
        ("Choice 1 is weak, choice 2 is dull.\n**Best choice:** Choice 3.", 3),
        ("At first the best is 2, but no.\nBest choice: #10", 10),
        ("Choice 4 is clearly the best, unlike choice 5", 4),
        ("7", 7),
        ("The best choice is 13", None),
        ("The best choice is 0", None),
        ("Choice 1 and choice 2 both have merit", None),
    ],
)
def test_votes(reply, choice):
    assert read_choice(reply, 12) == choice


@pytest.mark.parametrize(
    ("reply", "lines"),
    [
        ("Sure! Some ideas.\n\n1. a\n2) b\n\nHope that helps.", ["a", "b"]),
        ("Steps:\n```text\na\r\nb\n```", ["a", "b"]),
        ("Step 1: a\n- b\n* c", ["a", "b", "c"]),
        ("-3 + 5 = 2\n1.5 * 2 = 3", ["-3 + 5 = 2", "1.5 * 2 = 3"]),
        ("4 + 9 = 13\n- 4 + 9 = 5\n9 - 4 = 5", ["4 + 9 = 13", "4 + 9 = 5", "9 - 4 = 5"]),
        ("1. **Add**:\n4 + 9 = 13\n2. **Subtract**:\n9 - 4 = 5", ["4 + 9 = 13", "9 - 4 = 5"]),
        ("1. Add them\n   4 + 9 = 13", ["Add them", "4 + 9 = 13"]),
    ],
)
def test_lines(reply, lines):
    assert read_lines(reply) == lines


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Answer: 3\nNo.\n**Final answer:** 4", "4"),
        ("**Answer: 4**", "4"),
        ("So the answer is **4**.", "4"),
        ("Answer:\nOne.\n\nThe answer is near.", "One.\n\nThe answer is near."),
        ("I cannot answer that", None),
    ],
)
def test_answers(reply, answer):
    assert read_answer(reply) == answer


PIECES = [
    *LABELS,
    "not ",
    "best ",
    "choice ",
    "answer",
    ":",
    "**",
    "\n",
    "1. ",
    "12",
    "²",
    "٣",
    " ",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=40).map("".join))
def test_any_text_gives_something_in_range(text):
    assert read_verdict(text, LABELS) in [*LABELS, None]
    assert read_choice(text, 5) in [1, 2, 3, 4, 5, None]
    assert all(line and line in text for line in read_lines(text))
    assert (read_answer(text) or "") in text
    assert "\x1b" not in printable(text)


@pytest.mark.parametrize("piece", PIECES)
def test_a_huge_repetitive_reply_is_read(piece):
    """At this size, a reader whose time grew with the square would not finish."""
    text = piece * 50_000 + "\nAnswer: likely\nBest choice: 2"
    assert (read_verdict(text, LABELS), read_choice(text, 5)) == ("likely", 2)
    assert read_lines(text)
    assert read_answer(text).startswith("likely")


def test_terminal_escapes_are_spelled_out():
    assert printable("a\x1b[2J\tb\r\nc\x9b") == "a\\x1b[2J\tb\nc\\x9b"
