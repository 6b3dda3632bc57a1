"""Evaluations that are kept for a rerun."""

import shutil
from pathlib import Path

import pytest

from tests.fixtures.v1.evaluations import slogans
from tot import Budget, FunctionModel, ModelError, optimize_task, solve


async def test_evaluations_of_format_1_open(tmp_path):
    shutil.copytree(Path(slogans.__file__).with_name("cache"), tmp_path / "cache")
    seen = []
    result = await slogans.search(lambda t: seen.append(t) or slogans.length(t), tmp_path / "cache")
    assert [node.metric for node in result.nodes] == [17.5, 7.5, None, 11.5, 6.5]
    assert result.nodes[1].verdicts == ("Leave out whatever says nothing.",)
    assert result.nodes[2].verdicts == ("ValueError: it must mention tea",)
    assert seen == ["Good stuff.", slogans.START, result.answer]  # the failure, and the check


async def search(metric, folder, offline=False, **options):
    model = FunctionModel(lambda r: str(r.index + 2), cache_dir=folder, offline=offline)
    task = optimize_task("A large number.", metric, "1", run_id="job", **options)
    return await solve(task, model=model, budget=Budget(calls=6))


def throw(error):
    raise error


@pytest.mark.parametrize(
    "outage",
    [
        lambda: throw(ConnectionError("down")),
        lambda: throw(ModelError("busy", kind="request")),
        lambda: float(""),
        lambda: (None, "killed"),
    ],
)
async def test_a_failure_is_tried_again_and_its_value_then_stored(outage, tmp_path):
    for _ in range(2):
        assert (await search(lambda t: outage() if t == "7" else int(t), tmp_path)).answer == "6"
    assert (await search(int, tmp_path)).answer == "7"
    seen = []
    await search(lambda text: seen.append(text) or int(text), tmp_path)
    assert seen == ["1", "7"]


async def test_a_lasting_failure_keeps_its_first_words_even_offline(tmp_path):
    def metric(words):
        return lambda text: (None, words) if text == "7" else int(text)

    for words, offline in ("first", False), ("second", False), ("third", True):
        result = await search(metric(words), tmp_path, offline)
        assert (result.answer, result.nodes[-1].verdicts) == ("6", ("first",))


async def test_a_changed_metric_gives_its_own_winner_and_value(tmp_path):
    await search(int, tmp_path)
    result = await search(lambda text: 10 - abs(int(text) - 3), tmp_path)
    assert (result.answer, result.value, result.gain) == ("3", 10, (2, 2, 2))
    assert "new run_id" in result.notes[0]


@pytest.mark.parametrize(("holdout", "checks"), [(0, 8), (0.25, 20)])
async def test_a_race_resumes_with_only_its_checks_and_notices_a_change(holdout, checks, tmp_path):
    async def race(scale):
        seen = []

        def metric(text, example):
            seen.append(example)
            return scale * (int(text) + example % 3)

        return await search(metric, tmp_path, examples=range(40), holdout=holdout), len(seen)

    (first, _), (again, repeated), (changed, _) = await race(1), await race(1), await race(2)
    assert (again.answer, again.gain, again.notes) == (first.answer, first.gain, [])
    assert (repeated, again.evaluations) == (checks, first.evaluations)
    assert "new run_id" in changed.notes[0]
    assert changed.value == pytest.approx(2 * first.value)


async def test_a_changed_metric_is_noticed_on_a_candidate_that_once_failed(tmp_path):
    await search(lambda text: None if text == "7" else int(text), tmp_path)
    await search(int, tmp_path)
    result = await search(lambda text: 10 - abs(int(text) - 3) if text != "1" else 1, tmp_path)
    assert (result.answer, result.value) == ("3", 10)
    assert "new run_id" in result.notes[0]
