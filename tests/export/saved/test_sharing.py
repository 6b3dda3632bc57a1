import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.export import runs
from tot import InputError, Result
from tot.export.saved import sharing

# Never write this file again: every later version must open it as it is.
V2 = Path(__file__).parents[2] / "fixtures" / "v2" / "run.json"


def test_a_run_of_format_version_2_opens():
    result, original = Result.load(V2), runs.reading(steps=8)
    assert (json.loads(V2.read_bytes())["version"], result.answer) == (2, "1")
    assert result.state == str(original.state)
    assert result.calls[-1].request.messages == original.calls[-1].request.messages


@pytest.mark.parametrize("make", [runs.reading, runs.growing])
def test_ten_times_the_steps_take_at_most_twelve_times_the_room(make):
    short, long = make(8), make(80)
    assert '"version":2' in short.to_json()[:40]
    assert len(long.to_json()) <= 12 * len(short.to_json())
    assert len(long.to_html()) <= 12 * len(short.to_html())


def test_a_run_with_shared_texts_loses_nothing(tmp_path, monkeypatch):
    (result := runs.reading(steps=5, samples=3)).save(path := tmp_path / "run.json")
    loaded = Result.load(path)
    assert loaded.to_html() == result.to_html()
    monkeypatch.setattr(sharing, "_LEAST_SAVED", 10**9)
    assert loaded.to_json() == result.to_json() != path.read_text()


KEYS = st.sampled_from(["$shared", "conversation", "text"])
TEXTS = st.lists(st.sampled_from(["a" * 150, "é\ud800😀", '"\\\n']), max_size=4).map("".join)
DOCUMENTS = st.recursive(
    TEXTS | st.integers(0, 2) | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner),
)


@settings(max_examples=50)
@given(DOCUMENTS, st.integers(0, 9))
def test_any_document_comes_back_even_one_that_looks_like_a_reference(document, depth):
    for _ in range(depth):
        document = [document]
    document = [document, *["long" * 20_000] * 3]
    shared, table = json.loads(json.dumps(sharing.share(document)))
    assert table
    assert sharing.unshare(shared, table, 10**9) == document


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shared": []}, "there is no row"),
        ({"shared": None}, "damaged at 'shared"),
        ({"shared": [[-1, ""]]}, r"damaged at 'shared\.0\.0"),
        ({"shared": [[5, '"a"']]}, "row 0 takes more"),
        ({"shared": [[0, '"a']] * 99}, "in its shared texts"),
        ({"shared": [[0, "[" * 10**5]] + [[10**5, ""]] * 99}, "in its shared texts"),
        ({"shared": [[0, "7"]] * 99}, "damaged at 'path"),
        ({"path": [{"$shared": "0"}]}, "there is no row '0'"),
        ({"shared": [[0, "a" * 10**6]] + [[10**6, ""]] * 2_000}, "more text than a saved run may"),
    ],
    ids=range(9),
)
def test_a_damaged_table_is_named(changes, message, tmp_path):
    (path := tmp_path / "run.json").write_text(json.dumps(json.loads(V2.read_bytes()) | changes))
    with pytest.raises(InputError, match=message):
        Result.load(path)


def test_references_count_towards_the_limit():
    with pytest.raises(OverflowError):
        sharing.unshare([{"$shared": 0}] * 9, [(0, '"abc"')], 40)
