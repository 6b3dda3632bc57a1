"""Telling free text, which no two samples are expected to share, from names and codes."""

from collections import Counter
from collections.abc import Collection, Sequence

_SENTENCE_WORDS = 4
_LONGEST_PHRASE_WORDS = 6
_LONGEST_PARTICLE = 3  # such as "of", "the" and "van", which names have too
_LONGEST_NAME = 80
_CHARACTERS_A_WORD = 5  # in a script without spaces
_FULL_STOPS = (".", "!", "?", "\u3002", "\uff01", "\uff1f")


def is_free_text(values: Sequence[object], labels: Collection[str]) -> bool:
    """Tell whether most of a field's values are sentences, or phrases that no two samples share.

    A short phrase that most samples repeat is a value, as a diagnosis or a product's name is.
    """
    texts = [each for each in values if isinstance(each, str)]
    if not texts or len(texts) < len(values):
        return False
    [(commonest, count)] = Counter(texts).most_common(1)
    if 2 * count > len(texts) > 1 and _is_phrase(commonest):
        return False
    least = 2 if count == 1 and len(texts) > 2 else _SENTENCE_WORDS
    return 2 * sum(is_sentence(each, labels, least) for each in texts) > len(texts)


def is_sentence(value: object, labels: Collection[str], least: int = _SENTENCE_WORDS) -> bool:
    """Tell a sentence from a name, an address or a code, which has few words in lower case."""
    if not isinstance(value, str) or value in labels:
        return False
    words, has_stop = value.split(), value.endswith(_FULL_STOPS)
    if len(words) < least:
        unspaced = sum(char > "\u0e00" for char in value)
        return unspaced > _CHARACTERS_A_WORD * (1 if has_stop else least)
    lower = [word for word in words if word[0].isalpha() and not word[0].isupper()]
    is_prose = has_stop or any(len(word) > _LONGEST_PARTICLE for word in lower)
    return (is_prose and 3 * len(lower) >= len(words)) or len(value) > _LONGEST_NAME


def _is_phrase(text: str) -> bool:
    is_short = len(text.split()) <= _LONGEST_PHRASE_WORDS and len(text) <= _LONGEST_NAME
    return is_short and not text.endswith(_FULL_STOPS)
