"""The default model itself. The first run downloads 5.1 GB."""

import re
from pathlib import Path

import pytest

from tot import LocalModel, answer_task, solve

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


async def test_the_readmes_question_is_answered():
    readme = (Path(__file__).parents[3] / "README.md").read_text("utf-8")
    result = await solve(answer_task(re.search('tot solve ask "(.*)"', readme)[1]))
    assert result.answer.split()[0] == "10"


async def test_its_prompts_do_not_depend_on_the_day():
    import gguf

    fields = gguf.GGUFReader(await LocalModel().download()).fields
    assert fields["general.architecture"].contents() == "granite"
    assert "strftime" not in fields["tokenizer.chat_template"].contents()
