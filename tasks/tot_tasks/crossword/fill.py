"""The consistent fill of greatest confidence: a maximum-weight clique, by branch and bound."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tot_tasks.crossword.rules import Cell, Entry, Slot

# About a tenth of a second. It counts work, not time, so that a rerun gives the same fill.
_EFFORT = 300_000


def best_fill(
    confidence: Mapping[Entry, float], *, whole: int | None = None, effort: int = _EFFORT
) -> list[Entry]:
    """Return the words that fit together and have the greatest total confidence, surest first.

    Args:
        confidence: The words on offer.
        whole: The number of clues. A fill with a word for each beats any that leaves one out.
        effort: When it runs out, the best so far is returned. The first is the greedy fill.
    """
    entries = sorted(confidence, key=lambda entry: -confidence[entry])
    weights = [confidence[entry] for entry in entries]
    # A set of entries is an int with a bit for each, so its lowest bit is its surest word.
    by_slot, clashes = _index(entries)
    best: tuple[int, ...] = ()
    record = (False, 0.0)
    stack = [((1 << len(entries)) - 1, 0.0, best)]
    while stack and (effort > 0 or not best):
        free, total, taken = stack.pop()
        effort -= len(by_slot)
        hopes = [weights[_lowest(left)] for words in by_slot if (left := free & words)]
        ceiling = (len(taken) + len(hopes) == whole, round(total + sum(hopes), 9))
        if ceiling <= record:
            continue
        if not free:
            best, record = taken, ceiling
            continue
        surest = _lowest(free)
        stack.append((free & ~(1 << surest), total, taken))
        stack.append((free & ~clashes[surest], total + weights[surest], (*taken, surest)))
    return [entries[index] for index in best]


def _index(entries: Sequence[Entry]) -> tuple[list[int], list[int]]:
    """Return the set of words for each slot, and the set that each word rules out."""
    by_slot: dict[Slot, int] = defaultdict(int)
    by_cell: dict[Cell, int] = defaultdict(int)
    by_letter: dict[tuple[Cell, str], int] = defaultdict(int)
    for index, (slot, word) in enumerate(entries):
        by_slot[slot] |= 1 << index
        for cell, letter in zip(slot.cells, word, strict=True):
            by_cell[cell] |= 1 << index
            by_letter[cell, letter] |= 1 << index
    clashes = []
    for slot, word in entries:
        ruled_out = by_slot[slot]
        for cell, letter in zip(slot.cells, word, strict=True):
            ruled_out |= by_cell[cell] & ~by_letter[cell, letter]
        clashes.append(ruled_out)
    return list(by_slot.values()), clashes


def _lowest(bits: int) -> int:
    return (bits & -bits).bit_length() - 1
