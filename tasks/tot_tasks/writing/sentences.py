"""Finding the sentences in what a user typed."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from unicodedata import normalize

from tot import InputError

MAX_SENTENCES = 50

_CLOSERS = "\"'”’»)\\]」』）"
_END = re.compile(
    rf"(?<![.!?…])(?P<stop>[.!?…]++)[{_CLOSERS}]*+(?: |$)|[。！？।]++(?P<closer>[”’」』）]*+) ?"
)
_ENDED = re.compile(rf"[.!?…。！？।][{_CLOSERS}]{{0,3}}$")
_QUOTED = re.compile(r'"[^"]*+"|“[^“”]*+”|「[^「」]*+」|\([^()]*+\)')
_MARKER = re.compile(r"(?:[-*•]|\(?\d{1,2}[.)]) ")
_INLINE_NUMBER = re.compile(r"(?:^| )\d{1,2}[.)] ")
# A title or an initial leads into a name. Other abbreviations end a sentence before a capital.
_TITLE = re.compile(
    r"(?<![\w'’.])(?:(?i:mr|mrs|ms|mx|dr|prof|rev|capt|lt|sgt|mt|vs|cf|e\.g|i\.e)"
    r"|St|Gen|Col|Sen|Gov|(?:[A-Z]\.)*[A-HJ-Z])$"
)
_ABBREVIATION = re.compile(
    r"(?<![\w'’])(?:(?:\w\.)+\w|etc|inc|ltd|co|jr|sr|no|fig|vol|approx|ave|ft|lbs?|oz"
    r"|jan|feb|aug|sept?|oct|nov|dec)$",
    re.IGNORECASE,
)
_STARTERS = re.compile(r"(?:The|It|He|She|We|They|You|I|A|An|This|That|Then|But|There)\b(?!\.)")


def read_sentences(given: str | Iterable[str]) -> tuple[str, ...]:
    """Read running text, one sentence a line, or a list, whose items are kept whole."""
    if isinstance(given, str):
        sentences = _from_text(given)
    else:
        items = list(given) if isinstance(given, Iterable) else [given]
        if strange := [item for item in items if not isinstance(item, str)]:
            raise InputError(f"a sentence must be text, not {strange[0]!r:.40}")
        sentences = _tidy(items)
    if not sentences:
        raise InputError("no sentences were given")
    if len(sentences) > MAX_SENTENCES:
        raise InputError(f"a passage takes at most {MAX_SENTENCES} sentences, not {len(sentences)}")
    if wordless := [text for text in sentences if not any(map(str.isalpha, text))]:
        raise InputError(f"{wordless[0][:40]!r} has no words to end a paragraph with")
    return tuple(sentences)


def _tidy(lines: Iterable[str]) -> list[str]:
    """Drop blank lines, fences and extra spaces."""
    tidy = (normalize("NFC", " ".join(line.replace("\ufeff", "").split())) for line in lines)
    return [line for line in tidy if line and not line.startswith("```")]


def is_ended(text: str) -> bool:
    """Tell whether a text stops as a sentence does."""
    return _ENDED.search(text[-4:]) is not None


def is_wrapped(lines: Sequence[str]) -> bool:
    """Tell whether lines are running text that was broken in the middle of a sentence."""
    broken = any(not is_ended(line) and after[0].islower() for line, after in pairwise(lines))
    return broken and is_ended(lines[-1])


def split_sentences(text: str) -> list[str]:
    """Split running text. A quotation stays in one piece, and so does `Dr. Lee paid $3.50.`"""
    text = " ".join(text.split())
    # Stops inside a quotation are hidden, but for the one that closes it.
    masked = _QUOTED.sub(lambda quote: re.sub(r"[.!?…。！？](?=..)", "_", quote[0]), text)
    cuts = [end.end() for end in _END.finditer(masked) if _ends_sentence(end, text)]
    pieces = (text[start:stop].strip() for start, stop in pairwise([0, *cuts, len(text)]))
    return [piece for piece in pieces if piece]


def _ends_sentence(end: re.Match[str], text: str) -> bool:
    before, after = text[max(end.start() - 12, 0) : end.start()], text[end.end() : end.end() + 12]
    if end["stop"] is None:
        return not (end["closer"] and re.match(r"と|って|\w{1,3}[说說问問喊]道?[。，]", after))
    if after.startswith("."):  # a spaced ellipsis
        return False
    is_bare_stop = end[0].strip() == "."
    if is_bare_stop and (title := _TITLE.search(before)):
        may_end = title[0] == "St" or title[0].isupper()  # "Main St.", "plan B.", "the U.S."
        return may_end and _STARTERS.match(after) is not None
    if is_bare_stop and _ABBREVIATION.search(before):
        return after[:1].isupper()
    # In `"Why?" she asked` the sentence goes on; after a bare stop, someone just typed no capital.
    return is_bare_stop or end[0].strip() in "!?" or not after[:1].islower()


def _from_text(text: str) -> list[str]:
    lines = _tidy(text.splitlines())
    if len(lines) == 1 and lines[0].startswith(("1. ", "1) ")):
        lines = [f"- {item}" for item in _tidy(_INLINE_NUMBER.split(lines[0]))]
    if len(lines) > 1 and lines[0].endswith(":"):  # a heading
        del lines[0]
    markers = [_MARKER.match(line) for line in lines]
    if all(markers):
        return [line[marker.end() :] for line, marker in zip(lines, markers, strict=True) if marker]
    if is_wrapped(lines):
        return split_sentences(" ".join(lines))
    split = list(map(split_sentences, lines))
    # One sentence a line is taken at its word: that is how to overrule the splitter.
    if 2 * sum(len(sentences) == 1 for sentences in split) > len(lines):
        return lines
    return [sentence for sentences in split for sentence in sentences]
