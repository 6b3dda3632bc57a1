"""A sweep that the first release began, and that stopped after four of its six problems."""

import json
import shutil
from pathlib import Path

import pytest

from tests.fixtures.v1.bench_to_resume import squares
from tot.bench import Report, Sweep, read_trials
from tot_tasks.game24 import Game24Domain


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(squares.__file__).parent, tmp_path / "sweep")


async def test_only_the_missing_trials_run(folder):
    before, spent, sent = list(read_trials(folder)), Report.load(folder).billed, []
    sweep = squares.sweep(folder, sent=sent)
    assert [each.trials for each in sweep.forecast()] == [2, 2, 2, 2]
    report = await sweep.run(jobs=1)
    assert sent == [5] * 6 + [6] * 6  # the vote takes three samples
    after = list(read_trials(folder))
    assert [(t.key, t.seconds) for t in after[:16]] == [(t.key, t.seconds) for t in before]
    assert (len(after), report.billed.calls) == (24, spent.calls + 8)
    assert not (folder / "earlier.jsonl").exists()


async def test_its_spending_still_counts(folder):
    sent = []
    report = await squares.sweep(folder, sent=sent).run(max_cost=0.33)
    assert (sent, report.missing, report.billed.cost) == ([], 8, pytest.approx(0.32))


async def test_a_wrong_grade_is_corrected_and_the_user_is_told(folder):
    assert "An earlier version of tot ran 16 trials" in str(Report.load(folder))
    report = await squares.sweep(folder).run()
    # 4.0 was taken for a wrong square of 2. 10 is still no square of 3.
    assert {t.problem for t in read_trials(folder) if not t.correct} == {"p3"}
    assert [row.accuracy.value for row in report.rows] == [pytest.approx(5 / 6)] * 4
    assert "Corrected the grade of 4 earlier trials" in str(report)
    again = str(await squares.sweep(folder).run())
    assert "Corrected" not in again and "An earlier version of tot ran 16 trials" in again


async def test_a_trial_that_lost_calls_runs_again(folder):
    first, *rest = (file := folder / "trials.jsonl").read_text().splitlines()
    file.write_text("\n".join([json.dumps({**json.loads(first), "failed_calls": 1}), *rest]))
    assert [each.trials for each in squares.sweep(folder).forecast()] == [3, 2, 2, 2]


async def test_trials_of_other_code_never_pass_for_current(folder):
    model = squares.FunctionModel(lambda _: "Answer: 1", name="squarer")
    problems = [squares.Problem([1, 2, 3, 4])]
    report = await Sweep(
        Game24Domain(), ["cot"], model=model, problems=problems, folder=folder
    ).run()
    assert report.rows[0].trials == 1
    assert "16 trials of other settings, problems, models or task code" in str(report)
    assert len(list(read_trials(folder / "earlier.jsonl"))) == 16
