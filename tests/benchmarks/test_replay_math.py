import pytest

from benchmarks.replay import math
from tests.benchmarks.test_replay_papers import assert_documented


@pytest.mark.slow
async def test_our_grades_agree_with_the_authors(data):
    figures = await math.replay(data)
    assert figures["Qwen replies to MATH"]["agreement"] >= 98
    assert figures["GSM8K model solutions"]["agreement"] >= 99.5
    assert figures["MATH-500 keys in $...$"]["agree"] == 500
    assert figures["MATH-500 keys in a box"]["agree"] == 500
    assert_documented(figures)


async def test_a_disagreement_is_counted_and_shown(monkeypatch, tmp_path, capsys):
    replies = {"Answer: 4": True, "Answer: 5": True, "Answer: 4.0": False, "Hmm": False}
    cases = [math.Case("2 + 2?", reply, "4", correct) for reply, correct in replies.items()]
    monkeypatch.setattr(math, "load", lambda _: {"sums": cases})
    assert (await math.replay(tmp_path))["sums"] == {
        "replies": 4,
        "agree": 2,
        "agreement": 50,
        "right_only_for_us": 1,
        "right_only_for_them": 1,
        "no_answer": 1,
    }
    assert "sums: '5' graded wrong; key '4'" in capsys.readouterr().err
