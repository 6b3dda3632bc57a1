"""The items of a list."""

import re

from tot.parsing.markup import without_emphasis

_NUMBERING = r"(?:\(?\d{1,3}[.)]|(?:step|option) ?\d{1,3} ?[:.)])"
_MARKER = re.compile(
    rf"[-*+]\s+|•\s*|\*\*{_NUMBERING}\*\*\s*|\*\*(?:step |option )?\d{{1,3}}\*\*[:.)]\s*"
    # With no space after it, only a word shows that "1." is not the start of 1.5.
    rf"|{_NUMBERING}(?:\s+|(?=(?:\*\*)?[^\W\d_]))",
    re.IGNORECASE,
)


def read_lines(text: str) -> list[str]:
    """Return a reply's items, one a line, without list markers, fences or a preamble."""
    paragraphs: list[list[tuple[str, bool]]] = [[]]
    for line in (without_emphasis(each.strip()) for each in text.splitlines()):
        marker = _MARKER.match(line)
        item = without_emphasis(line[marker.end() :]) if marker else line
        is_lead_in = item.rstrip("*").endswith(":")
        if not line:
            paragraphs.append([])
        elif item and not is_lead_in and not line.startswith(("```", "---", "# ", "## ", "### ")):
            paragraphs[-1].append((item, marker is not None))
    # Where there is a list, a sentence that stands apart from it is chatter.
    has_list = any(listed for paragraph in paragraphs for _, listed in paragraph)
    return [
        item
        for paragraph in paragraphs
        for item, listed in paragraph
        if listed or not has_list or len(paragraph) > 1 or not item.endswith((".", "!", "?"))
    ]
