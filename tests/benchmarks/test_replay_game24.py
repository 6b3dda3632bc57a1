import json

import pytest

from benchmarks import game24_plot
from benchmarks.game24_methods import METHODS
from benchmarks.replay import as_table
from benchmarks.replay.__main__ import main
from benchmarks.replay.game24 import RecordedModel, recorded_figures, run_method
from benchmarks.replay.game24_recording import Recording, verdicts_in
from tot import Request

WON = Recording(
    hands=["1 4 6", "1 4 6"],
    proposals={(1, 4, 6): ["4 * 6 = 24\n1 + 4 = 5", "again"], (1, 24): ["24 * 1 = 24"]},
    verdicts={(1, 24): ["sure", "sure", "likely"]},
)


def test_verdicts_are_recovered_from_their_sum():
    assert verdicts_in(21.001) == ["sure", "likely", "impossible"]
    assert verdicts_in(0.002) == ["impossible", "impossible", "unreadable"]


async def test_draws_follow_the_recording_and_then_are_empty(tmp_path):
    model = RecordedModel(WON, str(tmp_path))

    async def ask(prompt, **settings):
        return [c.text for c in (await model.complete(Request(prompt, **settings))).completions]

    assert await ask("Numbers left: 1 4 6", index=1, n=2) == ["again", ""]
    assert sorted(await ask("Numbers to judge: 1 24", n=4)) == ["", "likely", "sure", "sure"]
    assert await ask("Numbers left: 5 6") == [""]
    assert model.sent == {"calls": 3, "completions": 7, "unrecorded": 1}


async def test_a_call_sent_beside_the_winning_one_counts_and_a_cached_one_does_not(monkeypatch):
    async def on_the_loop(function, *args):
        return function(*args)

    # In threads, the winning step could end the search before the other one makes its call.
    monkeypatch.setattr("tot.base.callbacks.in_thread", on_the_loop)
    trials = await run_method(METHODS["bfs"], WON, seeds=[0])
    assert trials.figures == {
        "solved": 2,
        "calls": 5,  # the hand, two verdicts and two last steps; the second hand is free
        "completions": 9,
        "unrecorded": 2,
        "calls_cache_per_hand": 10,
        "completions_cache_per_hand": 18,
    }


@pytest.mark.parametrize(("folder", "message"), [("absent", "not a folder"), ("", "is missing")])
def test_missing_recordings_are_named(tmp_path, capsys, folder, message):
    assert main(["game24", "--data", str(tmp_path / folder)]) == 2
    assert message in capsys.readouterr().err


def test_the_table_leaves_a_missing_figure_blank():
    assert as_table({"a": {"solved": 7.34}, "b": {"solved": 76, "calls": 1892.0}}).splitlines() == [
        "| method | solved | calls |",
        "| ------ | -----: | ----: |",
        "| a      |    7.3 |       |",
        "| b      |     76 | 1,892 |",
    ]


@pytest.mark.slow
def test_our_grader_agrees_with_the_authors_on_every_recorded_answer(data):
    figures = recorded_figures(data)
    assert [round(row["solved"], 1) for row in figures.values()] == [62, 7.3, 4.0]
    assert [row["solved_by_any"] for row in figures.values()] == [69, 33, 49]
    assert [row["graded_differently"] for row in figures.values()] == [0, 0, 0]
    tot = figures["recorded_tot"]
    assert (tot["calls"], tot["completions"], tot["calls_cache_per_hand"]) == (4546, 10438, 8632)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_replay_meets_its_marks(data, capsys):
    assert main(["game24", "--data", str(data), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["bfs"]["solved"] >= 75
    assert figures["bfs"]["calls"] <= 2_000
    assert figures["default"]["solved"] >= 82
    assert figures["default"]["completions"] <= 1_500
    assert figures["bfs_random_values"]["solved"] < 40


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_plot_is_drawn(data, tmp_path):
    assert game24_plot.main(["--data", str(data), "-o", str(tmp_path / "plot.svg")]) == 0
    assert "CoT, best of 100" in (tmp_path / "plot.svg").read_text()
