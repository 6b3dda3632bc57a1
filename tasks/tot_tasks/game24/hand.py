"""Reading a hand as people type it."""

import re
import unicodedata
from collections.abc import Iterable

from tot import InputError

_CARDS = {"A": 1, "T": 10, "J": 11, "Q": 12, "K": 13}
_MAX_NUMBERS = 10
_MAX_DIGITS = 9
_LIST_MARKER = re.compile(r"^\s*(?:\d+[.):]|[-*•])\s+")
_WORD = re.compile(r"""[^\s,;、\[\](){}"'‘’“”]+""")


def read_hand(hand: str | Iterable[int | str]) -> tuple[int, ...]:
    """Return a hand's numbers in rising order, or raise `InputError`."""
    text = hand if isinstance(hand, str) else " ".join(map(str, hand))
    text = _LIST_MARKER.sub("", unicodedata.normalize("NFKC", text))
    words = _WORD.findall(text)
    if not words:
        raise InputError("no numbers were given; a hand looks like 4 9 10 13")
    if len(words) > _MAX_NUMBERS:
        raise InputError(f"a hand has at most {_MAX_NUMBERS} numbers, not {len(words)}")
    numbers = sorted(map(_read_card, words))
    if len(numbers) == 1:
        raise InputError(
            f"{words[0]} is one number, and a hand needs two or more; "
            "separate them with spaces or commas, as in 4 9 10 13"
        )
    # Else 1,000 2 3 and a row such as 17,4 9 10 13 would be hands of other numbers.
    if len({frozenset(gap) & frozenset(",;、\t") for gap in _WORD.split(text)[1:-1]}) > 1:
        raise InputError(
            f"{text.strip()[:60]!r} mixes separators, so its numbers are unclear; "
            "use only spaces or only commas"
        )
    return tuple(numbers)


def _read_card(word: str) -> int:
    if word.upper() in _CARDS:
        return _CARDS[word.upper()]
    if whole := re.fullmatch(rf"(-?\d{{1,{_MAX_DIGITS}}})(?:\.0)?", word.replace("−", "-")):
        return int(whole[1])
    raise InputError(
        f"{word[:20]!r} is not a whole number of up to {_MAX_DIGITS} digits or a card (A, J, Q, K)"
    )
