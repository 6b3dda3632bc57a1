import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.export import runs
from tot import Budget, InputError, Result, optimize_task
from tot.export.saved import sharing

# Never write these files again: every later version must open them as they are.
V2 = Path(__file__).parents[2] / "fixtures" / "v2" / "run.json"
V3 = V2.parents[1] / "v3" / "run.json"


def test_a_run_of_format_version_3_opens():
    result = Result.load(V3)
    assert (json.loads(V3.read_bytes())["version"], result.answer) == (3, "aa")
    assert result.state == "".join(f"Line {n}: {'aa' if n == 700 else n}\n" for n in range(1500))
    pruned = result.nodes[5]
    assert (pruned.dropped, pruned.rival) == ("outranked", result.nodes[4])
    assert pruned.why.endswith("by the mean score along its path.")


def test_an_optimisation_of_format_version_3_keeps_its_gain():
    result = Result.load(V3.with_name("optimized.json"))
    assert (result.value, result.best.evaluations) == (0.92, 70)
    assert result.gain == pytest.approx((0.620, 0.455, 0.734), abs=0.001)


def test_a_run_of_format_version_2_opens():
    result, original = Result.load(V2), runs.reading(steps=8)
    assert (json.loads(V2.read_bytes())["version"], result.answer) == (2, "1")
    assert result.state == str(original.state)
    assert result.calls[-1].request.messages == original.calls[-1].request.messages


@pytest.mark.parametrize("make", [runs.reading, runs.growing])
def test_ten_times_the_steps_take_at_most_twelve_times_the_room(make):
    short, long = make(8), make(80)
    assert json.loads(short.to_json())["shared"]
    assert len(long.to_json()) <= 12 * len(short.to_json())
    assert len(long.to_html()) <= 12 * len(short.to_html())


@pytest.mark.parametrize("end", ["\n", ". "])
def test_small_edits_anywhere_in_a_long_text_take_little_room(end):
    start = "".join(f"Item {n} costs {n * 7919 % 1009}{end}" for n in range(4_000))

    def reply(request):
        old = f"Item {request.index * 1_777 % 4_000} costs"
        return f"<<<<<<< SEARCH\n{old}\n=======\n{old} only\n>>>>>>> REPLACE"

    task = optimize_task("Cheaper.", lambda text: text.count("only"), start)
    result = runs.solved(task, reply, budget=Budget(calls=20))
    assert len(result.nodes) > 15
    assert len(result.to_json()) < 3 * len(start)  # the answer, the start, and little more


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
        ({"shared": [[0, '"a']] * 99}, "damaged or cut short"),
        ({"shared": [[0, "[" * 10**5]] + [[10**5, ""]] * 99}, "nested deeper"),
        ({"shared": [[0, "7"]] * 99}, "damaged at 'path"),
        ({"path": [{"$shared": "0"}]}, "there is no row '0'"),
        ({"version": 3, "shared": [[[0, 0, 1]]]}, "row 0 takes more"),
        ({"version": 3, "shared": [["ab"], [[0, 1, 2]]]}, "row 1 takes more"),
        ({"version": 3, "shared": [["ab"], [[0, -1, 1]]]}, r"damaged at 'shared\.1\.0"),
        ({"shared": [[0, "a" * 10**6]] + [[10**6, ""]] * 2_000}, "larger than a saved run may"),
    ],
    ids=range(12),
)
def test_a_damaged_table_is_named(changes, message, tmp_path):
    (path := tmp_path / "run.json").write_text(json.dumps(json.loads(V2.read_bytes()) | changes))
    with pytest.raises(InputError, match=message):
        Result.load(path)


def test_references_count_towards_the_limit():
    with pytest.raises(OverflowError):
        sharing.unshare([{"$shared": 0}] * 9, [['"abc"']], 40)
