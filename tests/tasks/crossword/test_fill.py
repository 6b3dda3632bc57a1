import random
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tot_tasks.crossword.fill import best_fill
from tot_tasks.crossword.rules import Board, Entry, find_slots

GRID = ("__", "__")
SLOTS = H1, H2, V1, V2 = find_slots(GRID)
entries = st.builds(Entry, st.sampled_from(SLOTS), st.text("AB", min_size=2, max_size=2))


def fit(words, grid=GRID):
    board = Board(grid)
    for entry in words:
        if not board.accepts(entry):
            return False
        board = board.write(entry)
    return True


@given(st.dictionaries(entries, st.floats(0.01, 1), max_size=9), st.sampled_from([None, 4]))
def test_it_finds_what_trying_everything_finds(confidence, whole):
    def worth(words):
        return len(words) == whole, sum(confidence[entry] for entry in words)

    fills = (words for size in range(5) for words in combinations(confidence, size) if fit(words))
    found = best_fill(confidence, whole=whole)
    assert fit(found)
    assert worth(found) == pytest.approx(max(map(worth, fills)))


def test_a_word_for_every_clue_beats_more_confidence():
    whole = [Entry(H1, "AT"), Entry(H2, "NO"), Entry(V1, "AN"), Entry(V2, "TO")]
    confidence = {Entry(H1, "IF"): 1.0} | dict.fromkeys(whole, 0.1)
    assert best_fill(confidence)[0].word == "IF"
    assert best_fill(confidence, whole=4) == whole


def test_a_hopelessly_large_search_ends_with_a_consistent_fill():
    grid, draw = ("_" * 15,) * 15, random.Random(0)
    confidence = {
        Entry(slot, "".join(draw.choices("AB", weights=(9, 1), k=15))): draw.random()
        for slot in find_slots(grid)
        for _ in range(40)
    }
    greedy, found = best_fill(confidence, effort=0), best_fill(confidence)
    assert fit(greedy, grid) and fit(found, grid)
    assert sum(map(confidence.get, found)) >= sum(map(confidence.get, greedy)) > 0
