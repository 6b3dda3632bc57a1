import pytest

from tot.parsing import read_lines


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
        ("**1.** demo\n**Step 2:** quiz\n**3**. talk", ["demo", "quiz", "talk"]),
        ("1. **demo**\n**2. quiz**\n- `talk`", ["demo", "quiz", "talk"]),
        ("1.demo\n2)quiz\n•talk", ["demo", "quiz", "talk"]),
        ("2 ** 3 = 8\n2**3**2 = 512", ["2 ** 3 = 8", "2**3**2 = 512"]),
    ],
)
def test_lines(reply, lines):
    assert read_lines(reply) == lines
