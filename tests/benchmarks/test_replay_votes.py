import json

import pytest

from benchmarks.replay import cascade, entities, thresholds


async def test_another_recording_of_entities(tmp_path):
    runs = [{"name": ["Ann", "x"]}, {"name": ["Ann", "y"], "city": None}, {"name": ["Ann", "z"]}]
    row = {"gold": {"name": ["Ann"], "city": ["Oslo"]}, "runs": {"mine": runs}}
    (tmp_path / "entities").mkdir()
    (tmp_path / "entities" / "runs.jsonl").write_text(json.dumps(row))
    f1 = [round(each["f1"]) for each in (await entities.replay(tmp_path)).values()]
    assert f1 == [50, 50, 67, 67]


@pytest.mark.slow
async def test_a_vote_on_fields_beats_one_on_whole_records(data):
    f1 = {method: row["f1"] for method, row in (await entities.replay(data)).items()}
    for name, floor in ("VanillaOpenAI", 71), ("Instructor", 61):
        assert f1[f"{name}: vote on fields"] >= floor > f1[f"{name}: vote on whole records"]


@pytest.mark.slow
async def test_a_cascade_escalates_better_than_chance(data):
    assert min(row["gain"] for row in (await cascade.replay(data)).values() if "gain" in row) >= 5


@pytest.mark.slow
async def test_thresholds_keep_their_promise(data):
    figures = await thresholds.replay(data)
    assert all(row["broken"] <= thresholds.SPLITS / 10 for row in figures.values())
    assert figures["deepseek-instruct-1.3b, 90%"]["promised"] == 0
    assert figures["gpt-4, 80%"]["promised"] == thresholds.SPLITS
