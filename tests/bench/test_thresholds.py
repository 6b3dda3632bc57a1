import csv
import json
from random import Random
from statistics import fmean

import pytest

from tot import InputError
from tot.bench import Report, Trial
from tot.bench.thresholds import cutoffs, promise, show_share
from tot.cli import main


def report_of(folder, groups, seeds=1):
    """Each group is (share, right answers, wrong answers)."""
    outcomes = [(share, n < right) for share, right, wrong in groups for n in range(right + wrong)]
    common = {"format": 1, "key": "", "model": "m", "method": "default k=8", "rules": 2}
    lines = [
        Trial(
            **common,
            problem=str(problem),
            seed=seed,
            correct=correct,
            share=share,
            answer="a",
            usage={"calls": 1, "prompt_tokens": 9},
        ).model_dump_json()
        for problem, (share, correct) in enumerate(outcomes)
        for seed in range(seeds)
    ]
    (folder / "trials.jsonl").write_text("\n".join(lines))
    return Report.load(folder)


GRADED = [(1.0, 99, 1), (6 / 7, 48, 2), (0.5, 20, 30)]


def test_the_lowest_share_that_is_accurate_enough(tmp_path):
    report = report_of(tmp_path, GRADED)
    assert [report.threshold("default", each) for each in (0.7, 0.9, 0.99)] == [0.5, 6 / 7, None]
    found = report.promise("default k=8", accuracy=0.9)
    assert found.answered == 0.75
    assert "at least 0.857 " in found.reason and "150 of 200 problems" in found.reason


def test_a_shown_threshold_accepts_its_own_share():
    assert [show_share(each) for each in (2 / 3, 0.57, 1.0)] == ["0.666", "0.57", "1"]


@pytest.mark.parametrize(
    ("groups", "threshold"),
    [
        ([(1.0, 30, 0)], 1.0),
        ([(1.0, 29, 0)], None),
        ([(1.0, 2, 1), (0.75, 200, 2)], 0.75),  # too few to test
        ([(1.0, 38, 4), (0.75, 200, 2)], 0.75),  # tested, and failed
    ],
)
def test_how_many_answers_a_promise_takes(tmp_path, groups, threshold):
    assert report_of(tmp_path, groups).threshold("default") == threshold


@pytest.mark.parametrize(
    ("groups", "outlook"),
    [
        ([(1.0, 10, 0), (0.5, 3, 7)], "More problems could change that: about 6"),
        ([(1.0, 17, 3)], "only if this was bad luck"),
        ([(1.0, 40, 60), (0.5, 10, 90)], "More problems will not change that"),
        ([(None, 90, 0)], "No trial has a vote's share"),
    ],
)
def test_a_refusal_says_whether_more_problems_could_help(tmp_path, groups, outlook):
    found = report_of(tmp_path, groups).promise("default")
    assert (found.threshold, found.answered) == (None, 0)
    assert "90% cannot be promised" in str(found) and outlook in str(found)


def test_repeats_of_a_problem_count_once(tmp_path):
    assert report_of(tmp_path, [(1.0, 10, 0)], seeds=7).threshold("default") is None
    assert report_of(tmp_path, GRADED, seeds=7).threshold("default") == 6 / 7


@pytest.mark.parametrize(("levels", "seeds"), [(1, 1), (20, 1), (4, 5)])
def test_a_false_promise_is_rare(levels, seeds):
    """Every share is just short of the goal, so any promise is false."""
    dice, promised = Random(0), 0
    for _ in range(400):
        grades = [dice.random() < 0.799 for _ in range(100)]
        answers = [
            (dice.randrange(levels), right, 1 / seeds) for right in grades for _ in range(seeds)
        ]
        promised += promise("m", cutoffs(answers, 100), 100, 0.8).threshold is not None
    assert promised <= 40


@pytest.mark.parametrize(
    ("method", "accuracy", "cause"),
    [("default", 90, "such as 0.9"), ("default", 1, "below 1"), ("cot", 0.9, "'cot' is not among")],
)
def test_bad_questions(tmp_path, method, accuracy, cause):
    with pytest.raises(InputError, match=cause):
        report_of(tmp_path, GRADED).threshold(method, accuracy)


def test_the_table_the_plot_and_the_json(tmp_path, capsys):
    report_of(tmp_path, GRADED)
    command = ["bench", "--report", str(tmp_path), "--accuracy", "0.9"]
    files = ["--plot", str(tmp_path / "plot.svg"), "--csv", str(tmp_path / "rows.csv")]
    assert main([*command, *files]) == 0
    out = " ".join(capsys.readouterr().out.split())
    assert "default k=8 0.857 75.0 98.0" in out and "a share of at least 0.857" in out
    assert "Right, of those answered" in (tmp_path / "plot.svg").read_text()
    header = next(csv.reader((tmp_path / "rows.csv").read_text().splitlines()))
    assert header[-5:] == ["outages", "escalates_to", "escalated", "value", "evaluations"]
    assert main([*command, "--json"]) == 0
    plain = json.loads(capsys.readouterr().out)
    assert plain["thresholds"][0]["threshold"] == 6 / 7
    assert plain["rows"][0]["by_share"][0] == {"share": 1, "answered": 0.5, "accuracy": 0.99}


@pytest.mark.parametrize("true", [0.8, 0.85, 0.9])
def test_as_many_new_answers_keep_the_promise(true):
    dice, broken = Random(0), 0
    for _ in range(400):
        old, new = (
            [(dice.randrange(3), dice.random() < true, 1) for _ in range(150)] for _ in "ab"
        )
        if (threshold := promise("m", cutoffs(old, 150), 150, 0.8).threshold) is not None:
            broken += fmean(right for share, right, _ in new if share >= threshold) < 0.8
    assert broken <= 40
