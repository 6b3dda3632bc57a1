"""A sweep that the first release began, and that stopped after four of its six problems."""

import json
import shutil
from pathlib import Path

import pytest

from tests.fixtures.v1.bench_to_resume import squares
from tot.bench import Report, read_trials
from tot.cli import main


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(squares.__file__).parent, tmp_path / "sweep")


async def test_it_opens_whole(folder):
    lines = (folder / "trials.jsonl").read_text().splitlines()
    for line, trial in zip(lines, read_trials(folder), strict=True):
        stored, read = json.loads(line), trial.model_dump()
        assert stored.pop("usage").items() <= read["usage"].items()
        assert stored.items() <= read.items()
    assert [row.trials for row in Report.load(folder).rows] == [4] * 4


async def test_a_rerun_grades_anew_and_loses_no_trial(folder):
    before, spent = list(read_trials(folder)), Report.load(folder).billed
    report = await squares.sweep(folder).run(jobs=1)
    # 4.0 was taken for a wrong square of 2. 10 is still no square of 3.
    assert {t.problem for t in read_trials(folder) if not t.correct} == {"p3"}
    assert (len(list(read_trials(folder))), report.billed.calls) == (24, spent.calls + 24)
    assert list(read_trials(folder / "earlier.jsonl")) == before


async def test_its_spending_still_counts(folder):
    before, sent = list(read_trials(folder)), []
    report = await squares.sweep(folder, sent=sent).run(max_cost=0.33)
    assert (sent, report.billed.cost) == ([], pytest.approx(0.32))
    assert list(read_trials(folder)) == before


def test_its_table_is_replaced(folder, server):
    (folder / "summary.csv").write_text("method,model,is_baseline,problems\ncot,squarer,True,4\n")
    flags = f"game24 -m io --limit 1 --model m --base-url {server.url} -o {folder}"
    assert main(["bench", *flags.split()]) == 0
    assert "squarer" not in (folder / "summary.csv").read_text()
