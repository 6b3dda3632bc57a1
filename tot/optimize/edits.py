"""Changing a long text by search-and-replace blocks, as models really write them."""

import re
import textwrap
from collections.abc import Sequence
from difflib import SequenceMatcher

HOW_TO_EDIT = """\
Reply with one or more edits in this form. Copy the old lines exactly, and enough of them to be \
found in only one place.
<<<<<<< SEARCH
old lines
=======
new lines
>>>>>>> REPLACE"""

_OPENING = re.compile(r"^[ \t]*<{3,} ?SEARCH\b.*\n", re.MULTILINE | re.IGNORECASE)
_DIVIDER = re.compile(r"^[ \t]*={7}[ \t]*$\n?", re.MULTILINE)
_ANY_DIVIDER = re.compile(r"^[ \t]*={3,}[ \t]*$\n?", re.MULTILINE)
_CLOSING = re.compile(r"^[ \t]*>{3,} ?REPLACE\b", re.MULTILINE | re.IGNORECASE)
_LEAST_SIMILAR = 0.9


def has_edits(reply: str) -> bool:
    """Tell whether a reply tries to edit, rather than to give a whole text."""
    return bool(_OPENING.search(reply))


def apply_edits(text: str, reply: str) -> str | None:
    """Return `text` after a reply's edits; None if any of them has no one place."""
    lines = text.split("\n")
    for block in _OPENING.split(reply)[1:]:
        body, *closed = _CLOSING.split(block, maxsplit=1)
        divider = _DIVIDER.search(body) or _ANY_DIVIDER.search(body)
        if not (closed and divider):
            return None
        old, new = body[: divider.start()].strip("\n"), body[divider.end() :].strip("\n")
        if not old.strip() or (edited := _replace(lines, old, new)) is None:
            return None
        lines = edited
    return "\n".join(lines)


def indent_of(text: str) -> str:
    """Return the white space before a text's first word."""
    first = next((line for line in text.split("\n") if line.strip()), "")
    return first[: len(first) - len(first.lstrip())]


def _replace(lines: list[str], old: str, new: str) -> list[str] | None:
    """Look for the same lines; then for them with other spacing; then inside a line; then alike."""
    wanted = old.split("\n")
    place = _only_place(lines, wanted) or _only_place(_squeezed(lines), _squeezed(wanted))
    if place is None and (text := "\n".join(lines)).count(old):
        return text.replace(old, new).split("\n") if text.count(old) == 1 else None
    if (place := place or _most_similar(_squeezed(lines), _squeezed(wanted))) is None:
        return None
    has, given = indent_of("\n".join(lines[place])), indent_of(old)
    if has != given and indent_of(new) != has:  # the model shifted all its lines
        new = textwrap.indent(re.sub(f"(?m)^{given}", "", new), has)
    return [*lines[: place.start], *(new.split("\n") if new else ()), *lines[place.stop :]]


def _squeezed(lines: Sequence[str]) -> list[str]:
    return ["".join(line.split()) for line in lines]


def _windows(lines: Sequence[str], size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(len(lines) - size + 1)]


def _only_place(lines: list[str], wanted: list[str]) -> slice | None:
    found = [place for place in _windows(lines, len(wanted)) if lines[place] == wanted]
    return found[0] if len(found) == 1 else None


def _most_similar(lines: list[str], wanted: list[str]) -> slice | None:
    """Allow for a slip in copying, or for blank lines that were left out."""
    filled = [number for number, line in enumerate(lines) if line]
    texts, wanted = [lines[number] for number in filled], list(filter(None, wanted))
    matcher, known = SequenceMatcher(b="\n".join(wanted), autojunk=False), set(wanted)
    ratios = []
    for place in _windows(texts, len(wanted)):
        # Comparing characters is slow, so most lines must be equal first.
        if 2 * sum(line in known for line in texts[place]) >= len(wanted) - 1:
            matcher.set_seq1("\n".join(texts[place]))
            if matcher.quick_ratio() >= _LEAST_SIMILAR:
                ratios.append((matcher.ratio(), place.start, place.stop))
    (best, start, stop), (second, *_), *_ = *sorted(ratios, reverse=True), (0, 0, 0), (0, 0, 0)
    is_found = best >= _LEAST_SIMILAR and best > second
    return slice(filled[start], filled[stop - 1] + 1) if is_found else None
