import pytest
from hypothesis import given
from hypothesis import strategies as st

from tot.base.text import printable
from tot.parsing import read_answer, read_choice, read_code, read_lines, read_score, read_verdict

LABELS = ["sure", "likely", "impossible"]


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
    "Answer: ",
    "\n#### ",
    "\nA:",
    "\\boxed{",
    "}",
    "$$",
    "\n```",
    "score: ",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=40).map("".join))
def test_any_text_gives_something_in_range(text):
    assert read_verdict(text, LABELS) in [*LABELS, None]
    assert read_choice(text, 5) in [1, 2, 3, 4, 5, None]
    assert all(line and line in text for line in read_lines(text))
    assert set(read_answer(text) or "") <= set(text)
    assert read_answer(text) != ""
    assert 1 <= (read_score(text) or 1) <= 10
    assert "\x1b" not in printable(text)


@pytest.mark.parametrize("piece", PIECES)
def test_a_huge_repetitive_reply_is_read(piece):
    """At this size, a reader whose time grew with the square would not finish."""
    text = piece * 20_000 + "\nAnswer: likely\nBest choice: 2"
    assert (read_verdict(text, LABELS), read_choice(text, 5)) == ("likely", 2)
    assert read_lines(text)
    assert read_score(text + "\nScore: 3") == 3
    assert len(read_code(text, "answer")) <= len(text)
    assert read_answer(text).startswith("likely")


def test_terminal_escapes_are_spelled_out():
    assert printable("a\x1b[2J\tb\r\nc\x9b") == "a\\x1b[2J\tb\nc\\x9b"
