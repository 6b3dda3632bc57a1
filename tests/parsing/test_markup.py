import pytest

from tot.parsing.markup import fenced_blocks, unfenced


@pytest.mark.parametrize("text", ["\n```csv\na\nb\n```\n", "\n~~~\na\nb\n~~~", "\n````\na\nb\n"])
def test_a_fence_around_everything_is_taken_off_and_lines_keep_their_numbers(text):
    assert unfenced(text) == "\n\na\nb\n"


@pytest.mark.parametrize("text", ["a\n```\nb\n```", "```\na\n```\nb", "```\na\n```\n```\nb\n```"])
def test_a_fence_around_a_part_stays(text):
    assert unfenced(text) == text


def test_a_nested_block_stays_within_its_block():
    inner = "A\n```json\n{}\n```\nB\n"
    assert [each.content for each in fenced_blocks(f"```\n{inner}```", nested=True)] == [inner]
