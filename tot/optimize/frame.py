"""What every candidate keeps of the start: the lines that are not marked, and its line endings."""

import re
import textwrap

from tot.base.errors import InputError
from tot.optimize.edits import indent_of

# The second spelling is OpenEvolve's, so that its users' files work as they are.
_MARK = re.compile(r"^[^\w\n]*(?:EDIT|EVOLVE-BLOCK)-(START|END)\b.*\n?", re.MULTILINE)


class Frame:
    """The parts of the start that may not change.

    Attributes:
        gaps: How many stretches of lines lie between EDIT-START and EDIT-END.
    """

    def __init__(self, start: str | None) -> None:
        start = start or ""
        self._newline = "\r\n" if "\r\n" in start else "\n"
        self._start, text = start, plain(start)
        if (parts := _split(text)) is None:
            raise InputError("each EDIT-START line of the start needs an EDIT-END line after it")
        self._fixed, self._first_fillings = parts[::2], parts[1::2]
        self._ending = "\n" * text.endswith("\n")
        self.gaps = len(self._first_fillings)

    def fit(self, text: str) -> str | None:
        """Return the candidate that a model's text stands for, or None if it fits no gap."""
        if self.gaps:
            if (fillings := self._fillings(text)) is None:
                return None
            pairs = zip(self._fixed, [*fillings, ""], strict=True)
            text = "".join(fixed + filling for fixed, filling in pairs)
        if _trimmed(text) == _trimmed(plain(self._start)):
            return self._start or None
        return (_trimmed(text) + self._ending).replace("\n", self._newline)

    def _fillings(self, text: str) -> list[str] | None:
        parts = _split(text)
        if parts and len(parts[1::2]) == self.gaps:
            return parts[1::2]
        if self.gaps > 1:
            return None
        # The model gave only the marked lines, or all lines without the marks.
        before, after = (_trimmed(_MARK.sub("", fixed)) for fixed in self._fixed)
        text = _trimmed(_trimmed(_MARK.sub("", text)).removeprefix(before).removesuffix(after))
        return [textwrap.indent(textwrap.dedent(text), indent_of(self._first_fillings[0])) + "\n"]


def plain(text: str) -> str:
    """Return a text with the line endings that models write."""
    return text.replace("\r\n", "\n")


def _trimmed(text: str) -> str:
    return text.lstrip("\n").rstrip()


def _split(text: str) -> list[str] | None:
    """Cut a text into fixed and free parts, in turn; None if its marks do not come in pairs."""
    marks = list(_MARK.finditer(text))
    if [mark[1] for mark in marks] != ["START", "END"] * (len(marks) // 2):
        return None
    cuts = [mark.end() if mark[1] == "START" else mark.start() for mark in marks]
    return [text[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
