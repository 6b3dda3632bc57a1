"""Evaluations that are kept for a rerun."""

import shutil
from pathlib import Path

from tests.fixtures.v1.evaluations import slogans


async def test_evaluations_of_format_1_open(tmp_path):
    shutil.copytree(Path(slogans.__file__).with_name("cache"), tmp_path / "cache")
    seen = []
    result = await slogans.search(lambda t: seen.append(t) or slogans.length(t), tmp_path / "cache")
    assert [node.metric for node in result.nodes] == [17.5, 7.5, None, 11.5, 6.5]
    assert result.nodes[1].verdicts == ("Leave out whatever says nothing.",)
    assert result.nodes[2].verdicts == ("ValueError: it must mention tea",)
    assert set(seen) <= {slogans.START, result.answer}  # the check at the end
