import json
import pickle
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.export import runs
from tests.vote.test_typed import Point, giving
from tot import Budget, InputError, Result, answer_task, events, solve_sync
from tot.export.saved import read

# Never write this file again: every later version must open it as it is.
V1 = Path(__file__).parents[2] / "fixtures" / "v1" / "run.json"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "run.json"

    def write_and_load(data):
        path.write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
        return Result.load(path)

    return write_and_load


def changed(place, value, text=None):
    document = json.loads(text or V1.read_bytes())
    reduce(getitem, place[:-1], document)[place[-1]] = value
    return document


def test_a_run_of_format_version_1_opens():
    result = Result.load(V1)
    assert (result.answer, result.stop_reason, result.verified) == ("+2, +2", "solved", True)
    assert [step.text for step in result.path] == ["+2", "+2"]
    assert result.budget == Budget(calls=50)
    assert (result.usage.calls, result.unparsed) == (5, 1)
    assert result.usage.cost == pytest.approx(json.loads(V1.read_bytes())["usage"]["cost"])
    assert result.nodes[0].state == "0"
    assert result.nodes[1].state == [["1", "#"]]
    assert result.state == {"Total": "4"}
    assert result.nodes[1].calls[0].completions[0].text == "sure"
    assert {type(event) for event in result.events} == set(events.TreeEvent.__args__)
    assert "Count to 4" in result.to_html()


@pytest.mark.parametrize(("old", "why"), [("superseded", "an action"), ("settled", "answered")])
def test_an_agents_old_reasons_become_closed(load, old, why):
    document = changed(["nodes", 1, "dropped"], old)
    document["events"].append(["dropped", 1, old])
    result = load(document)
    assert result.nodes[1].dropped == result.events[-1].reason == "closed"
    assert why in result.nodes[1].why
    assert load(result.to_json().encode()).nodes[1].why == result.nodes[1].why


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_saved_again_by_an_editor_is_the_same_run(load, encoding):
    text = json.dumps(json.loads(V1.read_bytes()), indent=2, ensure_ascii=False)
    loaded = load(text.replace("\n", "\r\n").encode(encoding))
    assert loaded.to_json() == Result.load(V1).to_json()


def test_unknown_fields_are_ignored(load):
    for place in (["new"], ["nodes", 1, "new"], ["calls", 0, "request", "new"], ["budget", "new"]):
        assert load(changed(place, 1)).to_json() == Result.load(V1).to_json()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a saved run"),
        (b"[1]", "not a saved run"),
        (b"<!doctype html>", "not a saved run"),
        (b'{"answer": "from --json"}', "not a saved run; `tot solve --save"),
        (pickle.dumps({"format": "tot-run"}), "damaged"),
        (V1.read_bytes()[:900], "cut short"),
        (b"[" * 1_000_000, "nested deeper"),
    ],
    ids=range(7),
)
def test_other_files_are_refused(load, data, message):
    with pytest.raises(InputError, match=message):
        load(data)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["version"], 4, "format version 4.*Upgrade"),
        (["version"], "1", "its format version is '1'"),
        (["nodes"], [], "missing node"),
        (["best"], -1, "missing node, -1"),
        (["nodes", 1, "parent"], 1, "node 1 has no earlier node"),
        (["nodes", 1, "parent"], None, "node 1 has no earlier node"),
        (["nodes", 1, "children"], [0], "children of node 1"),
        (["nodes", 1, "score"], 7, r"nodes\.1\.score"),
        (["nodes", 1, "rival"], 99, "missing node, 99"),
        (["seconds"], float("nan"), "seconds.*finite"),
        (["budget", "calls"], -1, "damaged at 'budget.*a limit on calls"),
        (["nodes", 1, "thought", "sources"], [0, 99], "missing node as its source, 99"),
        (["path", 0, "sources"], [-1], "missing node as its source, -1"),
        (["tally"], {"4": -1}, "tally"),
        (["shares"], {"total": 2}, "shares"),
        (["field_ballots"], {"total": []}, "ballots are not those of a vote"),
        (["calls", 0, "readings"], [[9, "a"]], "call 0 marks a reply"),
        (["calls", 0, "unparsed"], [9], "call 0 marks a reply"),
        (["calls", 0, "usage", "prompt_tokens"], 10**400, "call 0 has an impossible count"),
        (["events", 0], ["scored", 0, 5], "'scored' event"),
        (["events", 0], ["merged", 1, 0], "disagree on what was merged"),
    ],
    ids=range(21),
)
def test_damage_is_named(load, place, value, message):
    with pytest.raises(InputError, match=message):
        load(changed(place, value))


def test_the_limit_on_size(tmp_path, monkeypatch):
    with (sparse := tmp_path / "huge.json").open("wb") as file:
        file.truncate(read.MAX_BYTES + 1)
    with pytest.raises(InputError, match="1,000,000,000 bytes"):
        Result.load(sparse)
    monkeypatch.setattr(read, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="larger than"):
        Result.load("/dev/zero")


def places(value, place=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*place, key)
            yield from places(value[key], (*place, key))


ODD_VALUES = (
    st.integers(-1, 8)
    | st.sampled_from([None, True, "", "\ud800", "merged", 10**400, 1e308, [], [0], [[]], {}])
    | st.floats()
)


def escalated_record():
    task = answer_task("Where?", k=3, output=Point, escalate=giving({"x": 1, "y": 9}))
    return solve_sync(task, model=giving({"x": 1, "y": 2}, {"x": 1, "y": 3}))


@pytest.fixture(scope="module", params=[None, runs.conversation, runs.combined, escalated_record])
def saved(request):
    text = request.param().to_json() if request.param else V1.read_bytes()
    return text, list(places(json.loads(text)))


def test_a_call_that_was_billed_at_a_service_tier_opens(load):
    result = load(changed(("calls", 0, "usage", "service_tier"), "flex"))
    assert result.calls[0].usage.service_tier == "flex"


@settings(max_examples=100)
@given(data=st.data(), value=ODD_VALUES)
def test_any_damage_is_refused_or_harmless(load, saved, data, value):
    text, all_places = saved
    try:
        result = load(changed(data.draw(st.sampled_from(all_places)), value, text))
    except InputError as error:
        assert "run.json" in str(error)
    else:
        for view in (result.to_html, result.to_mermaid, result.to_dot, result.to_graphml):
            assert view().encode()
        assert load(result.to_json().encode()).to_json() == result.to_json()
