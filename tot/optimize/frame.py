"""What every candidate keeps of the start: the lines that are not marked, and its line endings."""

import re
import textwrap
from collections import Counter
from difflib import SequenceMatcher

from tot.base.errors import InputError
from tot.optimize.texts import indent_of, join_files, plain, split_files

# The second spelling is OpenEvolve's, so that its users' files work as they are.
_MARK = re.compile(r"^[^\w\n]*(?:EDIT|EVOLVE-BLOCK)-(START|END)\b.*\n?", re.MULTILINE)
_LINE_END = re.compile(r"\r\n|\r|\n")


class Frame:
    """The parts of the start that may not change.

    Attributes:
        start: The text.
        gaps: How many stretches of lines lie between EDIT-START and EDIT-END.
    """

    def __init__(self, start: str | None) -> None:
        self.start = start or ""
        self._files = split_files(self.start)
        self.gaps = sum(len(_parts(plain(text))) // 2 for text in self._files.values())

    def fit(self, text: str) -> str | None:
        """Return the candidate that a model's text stands for, or None if it fits no gap."""
        files = split_files(text) if len(self._files) > 1 else {"": text}
        fitted = {}
        for name, start in self._files.items():
            if name not in files or (new := _fit(plain(start), files[name])) is None:
                return None
            fitted[name] = _with_line_ends(new, start)
        return join_files(fitted) or None


def _fit(start: str, text: str) -> str | None:
    if len(parts := _parts(start)) > 1:
        if (fillings := _fillings(text, parts)) is None:
            return None
        parts[1::2] = fillings
        return "".join(parts)
    if _trimmed(text) == _trimmed(start):
        return start
    # A fence hides the blank lines and the spaces at a text's two ends.
    before, after = start[: len(start) - len(start.lstrip("\n"))], start[len(start.rstrip()) :]
    is_last_kept = _trimmed(text).endswith(start.rstrip().rpartition("\n")[2])
    return before + _trimmed(text) + (after if is_last_kept else after.lstrip(" \t"))


def _fillings(text: str, parts: list[str]) -> list[str] | None:
    if (given := _split(text)) and len(given) == len(parts):
        return given[1::2]
    if len(parts) > 3:
        return None
    # The model gave only the marked lines, or all lines without one mark or both.
    for mark in _MARK.finditer(text):
        text = text.partition(mark[0])[2 if mark[1] == "START" else 0]
    lines = text.split("\n")
    filled = [number for number, line in enumerate(lines) if line.strip()]
    before, own, after, given = (_bare_lines(each) for each in (*parts, text))
    if after and given[-len(after) :] == after:
        del lines[filled[-len(after)] :]
    if before and given[: len(before)] == before:
        del lines[: filled[len(before) - 1] + 1]
    text = "\n".join(lines)
    pasted = [x for x in {*before, *after} & {*_bare_lines(text)} - {*own} if re.search(r"\w", x)]
    if len(pasted) > 1 or any(line.startswith(("def ", "class ")) for line in pasted):
        return None
    return [textwrap.indent(textwrap.dedent(_trimmed(text)), indent_of(parts[1])) + "\n"]


def _bare_lines(text: str) -> list[str]:
    return [line.strip() for line in _MARK.sub("", text).split("\n") if line.strip()]


def _with_line_ends(text: str, start: str) -> str:
    """Give each line of the start the end that it had, and new lines the commonest."""
    ends = _LINE_END.findall(start)
    usual = max(counts := Counter(ends), key=counts.__getitem__, default="\n")
    if len(counts) < 2:
        return text.replace("\n", usual)
    *lines, last = text.split("\n")
    new_ends = [usual] * len(lines)
    for _, a, b, c, d in SequenceMatcher(None, _LINE_END.split(start)[:-1], lines).get_opcodes():
        if b - a == d - c:
            new_ends[c:d] = ends[a:b]
    return "".join(line + end for line, end in zip(lines, new_ends, strict=True)) + last


def _trimmed(text: str) -> str:
    return text.lstrip("\n").rstrip()


def _parts(start: str) -> list[str]:
    if (parts := _split(start)) is None:
        raise InputError("each EDIT-START line of the start needs an EDIT-END line after it")
    return parts


def _split(text: str) -> list[str] | None:
    """Cut a text into fixed and free parts, in turn; None if its marks do not come in pairs."""
    marks = list(_MARK.finditer(text))
    if [mark[1] for mark in marks] != ["START", "END"] * (len(marks) // 2):
        return None
    cuts = [mark.end() if mark[1] == "START" else mark.start() for mark in marks]
    return [text[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
