import csv
from itertools import combinations
from pathlib import Path
from random import Random

import pytest
from PIL import Image

from tot import InputError, Usage
from tot.base.stats import wilson
from tot.bench import Report, Trial, read_trials
from tot.bench.plotting import Point, draw, pareto_front
from tot.bench.tables import as_text

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "v1" / "bench"


def report_of(folder, methods, **fields):
    """Each method is (how many of 40 problems it solves, dollars, tokens)."""
    lines = [
        Trial(
            **{"format": 1, "key": "", "model": "m", "seed": 0, "answer": "a", **fields},
            method=method,
            problem=str(problem),
            correct=problem < solved,
            usage=Usage(calls=1, prompt_tokens=tokens, cost=cost),
        ).model_dump_json()
        for method, (solved, cost, tokens) in methods.items()
        for problem in range(40)
    ]
    (folder / "trials.jsonl").write_text("\n".join(lines))
    return Report.load(folder)


def test_it_names_the_cheapest_that_is_not_measurably_worse(tmp_path):
    methods = {"poor": (10, 1, 9), "best": (31, 9, 1), "near": (30, 3, 5), "dear": (31, 20, 2)}
    report = report_of(tmp_path, methods)
    assert (report.best.method, report.choice.method) == ("best", "near")
    assert "not measurably worse than the best: near\n  It is -2.5" in str(report)
    assert Report.load(tmp_path, baseline="Best").rows[0].difference.high < 0


@pytest.mark.parametrize("cost", [None, 0])
def test_tokens_stand_in_for_a_missing_or_zero_price(tmp_path, cost):
    report = report_of(tmp_path, {"a": (30, cost, 9), "b": (30, cost, 2)})
    report.plot(tmp_path / "plot.svg")
    assert (report.choice.method, report.rows[0].cost) == ("b", cost)
    assert "Tokens per problem" in (tmp_path / "plot.svg").read_text()
    assert "$" not in str(report)


def test_nothing_is_recommended_when_nothing_is_solved(tmp_path):
    report = report_of(tmp_path, {"a": (0, 1, 1), "b": (0, 2, 1)})
    assert (report.choice, report.rows[0].cost_per_solved) == (None, None)


def test_text_stays_text(tmp_path):
    methods = {"=1+1": (30, 1, 1), "[red]$\\x$ \x1b[2J</svg>": (10, 2, 1)}
    report = report_of(tmp_path, methods, model="@$\\y$", scores={"=x": 0.5})
    report.to_csv(tmp_path / "out.csv")
    first, second = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (first["method"], first["model"], first["score_=x"]) == ("'=1+1", "'@$\\y$", "0.5")
    assert (first["difference"], float(second["difference"])) == ("", -0.5)
    assert "[red]$\\x$ \\x1b[2J" in str(report)
    report.plot(tmp_path / "plot.png")
    with Image.open(tmp_path / "plot.png") as picture:
        assert picture.width > 1000


def test_of_methods_that_cost_the_same_the_more_accurate_is_taken(tmp_path):
    methods = {"weak": (18, 0.001, 9), "sound": (20, 0.001002, 9), "costly": (21, 0.01, 9)}
    assert (
        report_of(tmp_path, {"weak": methods["weak"], "costly": methods["costly"]}).choice.method
        == "weak"
    )
    assert report_of(tmp_path, methods).choice.method == "sound"


def test_a_narrow_terminal_loses_no_figure(tmp_path):
    report = report_of(tmp_path, {"first": (30, 0.001, 1234), "second": (10, 2, 1)})
    narrow = as_text(report, 60)
    assert set(narrow.split()) == set(str(report).split())
    assert max(len(line) for line in narrow.splitlines() if line.startswith("first")) <= 60


def test_a_sweep_of_format_1_opens():
    report = Report.load(VERSION_1)
    assert [(row.method, row.trials, row.errors) for row in report.rows] == [
        ("io", 4, 0),
        ("bfs", 3, 1),
    ]
    assert [row.accuracy.value for row in report.rows] == [0.25, pytest.approx(2 / 3)]
    assert (report.rows[1].cost, report.rows[1].failed_steps) == (pytest.approx(0.01), {2: 1})
    assert report.billed.calls == 12


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_trials_saved_by_other_programs(tmp_path, encoding):
    text = (VERSION_1 / "trials.jsonl").read_text().replace("\n", "\r\n\r\n")
    (tmp_path / "copy.jsonl").write_bytes(text.encode(encoding))
    assert list(read_trials(tmp_path / "copy.jsonl")) == list(read_trials(VERSION_1))


def test_the_front():
    spots = {"a": (1, 2), "b": (1, 3), "c": (2, 3), "d": (5, 9), "e": (6, 8)}
    points = [Point(label, cost, wilson(solved, 10)) for label, (cost, solved) in spots.items()]
    assert [point.label for point in pareto_front(points)] == ["b", "d"]


def test_crowded_labels_stay_apart_and_inside():
    random = Random(0)
    points = [
        Point(f"best_first b={n}", random.uniform(20, 40), wilson(random.randint(70, 85), 100))
        for n in range(10)
    ]
    points += [Point(f"twin {n}", 1, wilson(0, 100)) for n in range(3)]
    (axes,) = draw(points, "Title", "", "Cost", "Solved").axes
    boxes = [text.get_window_extent() for text in axes.texts]
    assert len(boxes) == 13
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(axes.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.parametrize(("name", "tokens"), [("plot.gif", 1), ("plot.png", 0)])
def test_what_cannot_be_plotted(tmp_path, name, tokens):
    with pytest.raises(InputError):
        report_of(tmp_path, {"a": (1, 0, tokens)}).plot(tmp_path / name)


def test_no_axis_runs_past_100_percent():
    points = [Point(f"method {n}", 1 + n, wilson(20, 20)) for n in range(5)]
    figure = draw(points, "", "", "Cost", curves={"vote": [(0.5, 1), (1, 1)]})
    assert [axes.get_ylim()[1] for axes in figure.axes] == [1, 1]


def test_notes_that_differ_only_in_numbers_are_shown_once(tmp_path):
    notes = [f"It stopped after {n} samples." for n in range(20)] + ["The disk is full."]
    shown = report_of(tmp_path, {"a": (30, 1, 1)}, notes=notes, rules=2).notes
    assert shown == [
        "In 40 trials (760 more with other numbers): It stopped after 0 samples.",
        "In 40 trials: The disk is full.",
    ]
