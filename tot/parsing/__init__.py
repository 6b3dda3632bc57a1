"""Reading what models write. Every reader takes time in line with the length of its text."""

import re
from collections.abc import Iterable

from tot.parsing.answers import read_answer
from tot.parsing.code import read_code
from tot.parsing.sameness import same_answer

__all__ = ["read_answer", "read_choice", "read_code", "read_lines", "read_verdict", "same_answer"]

_NO_EMPHASIS = str.maketrans("", "", "*_`")
_MARKER = re.compile(r"(?:[-*•+]|\(?\d{1,3}[.)]|(?:step|option) ?\d{1,3} ?[:.)])\s+", re.IGNORECASE)
_NEGATION = re.compile(
    r"(?:\bnot|n['’]t|\bnever|\bcannot|\bhardly)(?: (?:be|so|too|very|quite|\w+ly)){0,2} $"
)
_VERDICT_LEAD = re.compile(r"\b(?:verdict|answer|judge?ment|conclusion|rating) ?(?::|is\b)")
_CHOICE = re.compile(
    r"\b(?:best|winner|answer|vote|pick|choose|select)\b"
    r"(?: (?:choice|option|one|plan|passage|is|for|would be|number)\b| ?[:=\-–—]){0,5}"
    r" ?[#(\[{<\"']{0,2}(\d{1,4})(?!\d|\.\d)"
)
_CHOICE_FIRST = re.compile(r"\b(?:choice|option) #?(\d{1,4}) is (?:\w+ ){0,2}(?:best|strongest)\b")
_MENTION = re.compile(r"(?:^|\b(?:choice|option) #?)(\d{1,4})(?!\d|\.\d)")


def read_lines(text: str) -> list[str]:
    """Return a reply's items, one a line, without list markers, fences or a preamble."""
    paragraphs: list[list[tuple[str, bool]]] = [[]]
    for line in map(str.strip, text.splitlines()):
        marker = _MARKER.match(line)
        item = line[marker.end() :] if marker else line
        if not line:
            paragraphs.append([])
        elif not line.startswith(("```", "---", "# ", "## ", "### ")) and not _is_lead_in(item):
            paragraphs[-1].append((item, marker is not None))
    # Where there is a list, a sentence that stands apart from it is chatter.
    has_list = any(listed for paragraph in paragraphs for _, listed in paragraph)
    return [
        item
        for paragraph in paragraphs
        for item, listed in paragraph
        if listed or not has_list or len(paragraph) > 1 or not item.endswith((".", "!", "?"))
    ]


def _is_lead_in(line: str) -> bool:
    return line.rstrip("*").endswith(":")


def read_verdict(text: str, labels: Iterable[str]) -> str | None:
    """Return the label that a reply ends on, or declares, passing over negated ones."""
    by_word = {_plain(label): label for label in labels}
    words = "|".join(map(re.escape, sorted(by_word, key=len, reverse=True)))
    text = _plain(text)
    found = [
        match
        for match in re.finditer(rf"(?<!\w)(?:{words})(?!\w)", text)
        if not _NEGATION.search(text[max(match.start() - 40, 0) : match.start()])
    ]
    # "Sure! Let me think..." is politeness, when more follows that is no verdict.
    if found and found[0].start() == 0 and re.match(r"sure[,!] (?:let|i |i'|here)", text):
        del found[0]
    if not found:
        return None
    leads = [lead.end() for lead in _VERDICT_LEAD.finditer(text)]
    declared = [match for match in found if leads and 0 <= match.start() - leads[-1] <= 3]
    return by_word[(declared or found)[-1].group()]


def read_choice(text: str, count: int) -> int | None:
    """Return the number, from 1 to `count`, that a reply votes for."""
    text = _plain(text)
    named = [*_CHOICE.finditer(text), *_CHOICE_FIRST.finditer(text)]
    if named:
        choice = int(max(named, key=lambda match: match.start())[1])
    elif len(mentioned := set(_MENTION.findall(text))) == 1:
        choice = int(mentioned.pop())
    else:
        return None
    return choice if 1 <= choice <= count else None


def _plain(text: str) -> str:
    """Lower-case a reply and strip its emphasis. Lines stay apart, so negation stops at one."""
    text = text.casefold().translate(_NO_EMPHASIS)
    lines = (" ".join(words) for line in text.splitlines() if (words := line.split()))
    return " . ".join(lines).replace(": . ", ": ")
