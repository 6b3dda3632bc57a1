"""A judge's verdict, vote or score. A labelled line decides; other forms count only without one."""

import re
import unicodedata
from collections.abc import Iterable

_MARKUP = re.compile(r"\\(?:boxed|text(?:bf)?|math(?:bf|rm))\b|\\[()\[\]]|[*_`#${}\"“”]")
_REACH = 200  # no form is longer

_CLAUSE = r"(?:^|(?<=[^\w\s-]) ?|(?<=- ))"
_QUALIFIERS = r"(?:(?:so|and|thus|the|my|our|final|overall) ){0,3}"
_OPENERS = r"[ (\[<']{0,4}"
_NEGATION = re.compile(r"n't\b|\b(?:no|not|cannot|never|nobody|nothing|hardly|doubt|if|whether)\b")
_CLAUSE_BREAK = re.compile(r"[.,;:!?\n(—–。→]|[-=]>| - |(?<!not)(?<!n't) (?:so|thus|hence) ")
_STATES = re.compile(r"(?:\b(?:is|are|am|seems|looks)|'s|'m) $")

_NUMBER = r"(\d{1,4}(?:\.\d{1,3})?)(?![.,]?\d)"
_ALTERNATIVE = r"(?! ?(?:[-–/&]|or|and|to) ?(?:choice |option )?\d)"
_BALLOT_ITEM = r"(?:choice|option|one|plan|passage|candidate)"
_VOTE = rf"{_OPENERS}(?:(?:{_BALLOT_ITEM}|number|no\.) ?)?{_OPENERS}{_NUMBER}{_ALTERNATIVE}"
_VOTE_SENTENCES = (
    rf"\b(?:the|my) (?:best(?: {_BALLOT_ITEM})?|winner|choice|vote) (?:is|would be)\s{_VOTE}",
    rf"{_CLAUSE}best {_BALLOT_ITEM}(?: is| ?[-–—=])? {_VOTE}",
    rf"\b{_BALLOT_ITEM} {_NUMBER} is (?:\w+ly )?(?:the )?(?:best|strongest)\b",
    rf"\bi(?: would|'d)? (?:pick|choose|select|vote for) {_VOTE}",
)


def read_verdict(text: str, labels: Iterable[str]) -> str | None:
    """Return the one of `labels` that a reply gives as its verdict, or None.

    A line such as `Verdict: likely` decides. Without one, the label must stand on its own or
    close the reply. A label that is only a word in the explanation is not read.
    """
    by_word = {_plain(label): label for label in labels}
    words = "|".join(map(re.escape, sorted(by_word, key=len, reverse=True)))
    label = rf"(?<!\w)({words})(?!\w)"
    text = _plain(text)
    if (line := _labelled(text, "verdict")) is not None:
        word = _opening(line, label) or _closing(line, label) or _only_mention(line, label)
    else:
        line = _labelled(text, "verdict|answer|judge?ment|conclusion|rating", anywhere=True)
        word = _opening(line or "", label) or _standing_alone(text, label) or _closing(text, label)
    return None if word is None else by_word.get(word)


def read_choice(text: str, count: int) -> int | None:
    """Return the number, from 1 to `count`, that a reply votes for, or None.

    A line such as `Best choice: 2` decides. Without one, it takes a sentence that names the best,
    or a choice alone on the last line.
    """
    text = _plain(text)
    line = _labelled(text, rf"best(?: {_BALLOT_ITEM})?")
    if line is not None:
        vote = re.match(_VOTE, line) or _last(line, *_VOTE_SENTENCES)
    else:
        vote = (
            _last(text, *_VOTE_SENTENCES)
            or re.match(_VOTE, _labelled(text, "winner|answer|vote|verdict|choice") or "")
            or re.fullmatch(rf"(?:the answer is )?{_VOTE}\W*", text.rpartition("\n")[2])
        )
    return int(vote[1]) if vote and vote[1].isdecimal() and 1 <= int(vote[1]) <= count else None


def read_score(text: str, lowest: float = 1, highest: float = 10) -> float | None:
    """Return the score, from `lowest` to `highest`, that a reply gives, or None.

    A line such as `Score: 8` decides. Without one, it takes "the score is 8", a single "8 out of
    10", or a number alone on the last line.
    """
    text = _plain(text)
    out_of = r" ?(?:/|out of) ?"
    scale = rf"{out_of}{highest:g}(?!\d)"
    score = rf"{_OPENERS}{_NUMBER}(?:{scale}|(?!{out_of}\d| ?%){_ALTERNATIVE})"
    line = _labelled(text, "score") or _labelled(text, "score|rating", anywhere=True)
    if line is not None:
        given = re.match(score, line)
    else:
        shares = list(re.finditer(rf"(?<![\d.]){_NUMBER}{scale}", text))
        given = (
            _last(text, rf"\b(?:score|rating) is {score}")
            or (shares[0] if len({share[1] for share in shares}) == 1 else None)
            or re.fullmatch(rf"{score}\W*", text.rpartition("\n")[2])
        )
    return float(given[1]) if given and lowest <= float(given[1]) <= highest else None


def _plain(text: str) -> str:
    """Lower-case a text, and strip its markup and blank lines."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    lines = _MARKUP.sub("", text).splitlines()
    return "\n".join(" ".join(words) for line in lines if (words := line.split()))


def _labelled(text: str, names: str, *, anywhere: bool = False) -> str | None:
    """Return the line after the last label. Unless `anywhere`, a label must begin its clause."""
    start = r"\b" if anywhere else _CLAUSE + _QUALIFIERS
    label = rf"{start}(?:{names})(?: \([^()\n]{{1,30}}\))?(?: is)? ?:\s?"
    heading = rf"^{_QUALIFIERS}(?:{names})\n"
    match = _last(text, label, heading)
    return match and text[match.end() : match.end() + _REACH].partition("\n")[0]


def _last(text: str, *patterns: str) -> re.Match[str] | None:
    found = (match for each in patterns for match in re.finditer(each, text, re.MULTILINE))
    return max(found, key=lambda match: match.start(), default=None)


def _opening(line: str, label: str) -> str | None:
    """Return the label that a line starts with, unless it goes on to offer another."""
    match = re.match(rf"{_OPENERS}(?>{label})(?!\?|(?:[ ,/|]|or ){{1,4}}{label})", line)
    return match and match[1]


def _only_mention(line: str, label: str) -> str | None:
    """Return the one label in a declaration such as "the first passage"."""
    sentence = line.partition(". ")[0]
    found = set(re.findall(label, sentence))
    is_plain = len(found) == 1 and not _NEGATION.search(sentence) and "?" not in sentence
    # Much more than a few words is an explanation.
    return str(found.pop()) if is_plain and re.match(rf"(?:the|an?) {label}", sentence) else None


def _standing_alone(text: str, label: str) -> str | None:
    """Return the last label that is a sentence or a line by itself, or that opens the reply."""
    if (closing := _closing(text, label, alone=True)) is not None:
        return closing
    match = _last(
        text,
        rf"(?:^|(?<=[.!?] )|\bverdict is ){_OPENERS}{label}[)\]>']{{0,2}}(?:\.(?!\w)|!?$)",
        # "Sure! Let me see" is politeness.
        rf"\A(?!sure[,!]){label}(?:[,;!]| [-–—(])(?! ?{label})",
    )
    return match and match[1]


def _closing(text: str, label: str, *, alone: bool = False) -> str | None:
    """Return the label that a text ends on: as a clause of its own, or as in "it is likely"."""
    tail = text[-_REACH:]
    match = re.search(rf"{label}[^\w?]*\Z", tail)
    if match is None or re.search(rf"{label}(?:[ ,/|]|or ){{1,4}}\Z", tail[: match.start()]):
        return None
    clause = _CLAUSE_BREAK.split(tail[: match.start()])[-1]
    if clause.strip(" [<'-") in ("", "so", "thus", "hence", "therefore"):
        return match[1]
    return (
        match[1] if not alone and _STATES.search(clause) and not _NEGATION.search(clause) else None
    )
