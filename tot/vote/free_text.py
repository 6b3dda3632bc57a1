"""Telling free text, which no two samples are expected to share, from values.

Two sentences that differ may be two wordings or two facts, and only their field's name or their
length tells which. In doubt they are facts, so that a dispute lowers the share.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise

from tot.vote.attempts import is_long

_REASONING = re.compile("reasoning|rationale|thought|thinking|explanation|justification|analysis")
_PROSE = re.compile(
    "summary|descri|reason|comment|note|overview|abstract|feedback|critique|evidence|steps|points"
)
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_NEGATION = re.compile(r"n't\b|\b(?:no|not|never|cannot|without)\b", re.IGNORECASE)
_SENTENCE_WORDS = 4
_LONGEST_PHRASE_WORDS = 6
_LONGEST_PARTICLE = 3  # such as "of", "the" and "van", which names have too
_LONGEST_NAME = 80
_CHARACTERS_A_WORD = 5  # in a script without spaces
_FULL_STOPS = (".", "!", "?", "\u3002", "\uff01", "\uff1f")


def is_free_text(path: str, values: Sequence[object], labels: Collection[str]) -> bool:
    """Tell whether the values of the field at `path` are only different wordings."""
    texts = [each for each in values if isinstance(each, str) and each not in labels]
    if not texts or len(texts) < len(values):
        return False
    name = path.rstrip(".0123456789").rpartition(".")[2].casefold()
    if _REASONING.search(name):
        return True
    [(commonest, count)] = Counter(texts).most_common(1)
    if 2 * count > len(texts) > 1 and _is_phrase(commonest):
        return False
    if 2 * sum(is_sentence(each, labels) for each in texts) <= len(texts):
        return False
    is_named, are_long = bool(_PROSE.search(name)), 2 * sum(map(is_long, texts)) > len(texts)
    return (is_named and are_long) or ((is_named or are_long) and not _contradict(texts))


def _contradict(texts: Sequence[str]) -> bool:
    """Tell whether two texts each have a number that the other lacks, or only some deny."""
    numbers = sorted((set(_NUMBER.findall(text)) for text in texts), key=len)
    denials = {bool(_NEGATION.search(text)) for text in texts}
    return len(denials) > 1 or any(fewer - more for fewer, more in pairwise(numbers))


def is_sentence(value: object, labels: Collection[str]) -> bool:
    """Tell a sentence from a name, an address or a code, which has few words in lower case."""
    if not isinstance(value, str) or value in labels:
        return False
    words, has_stop = value.split(), value.endswith(_FULL_STOPS)
    if len(words) < _SENTENCE_WORDS:
        unspaced = sum(char > "\u0e00" for char in value)
        return unspaced > _CHARACTERS_A_WORD * (1 if has_stop else _SENTENCE_WORDS)
    lower = [word for word in words if word[0].isalpha() and not word[0].isupper()]
    is_prose = has_stop or any(len(word) > _LONGEST_PARTICLE for word in lower)
    return (is_prose and 3 * len(lower) >= len(words)) or len(value) > _LONGEST_NAME


def _is_phrase(text: str) -> bool:
    is_short = len(text.split()) <= _LONGEST_PHRASE_WORDS and len(text) <= _LONGEST_NAME
    return is_short and not text.endswith(_FULL_STOPS)
