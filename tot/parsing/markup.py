"""The Markdown and LaTeX that replies are wrapped in: boxes, fences, emphasis and lists."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_BRACES = re.compile(r"\\(?:boxed|fbox) ?\{|\\.|[{}]")
# Backticks in the rest of the line would make it inline code.
_FENCE = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)[ \t]*+([^`\s]*+)[^`\n]*+$", re.MULTILINE)
_EMPHASIS = re.compile(r"(\*{1,3}|`)(?![\s*])((?:(?!\1).)++)(?<!\s)\1", re.DOTALL)
_NUMBERING = r"(?:\(?\d{1,3}[.)]|(?:step|option) ?\d{1,3} ?[:.)])"
_MARKER = re.compile(
    rf"[-*+]\s+|•\s*|\*\*{_NUMBERING}\*\*\s*|\*\*(?:step |option )?\d{{1,3}}\*\*[:.)]\s*"
    # With no space after it, only a word shows that "1." is not the start of 1.5.
    rf"|{_NUMBERING}(?:\s+|(?=(?:\*\*)?[^\W\d_]))",
    re.IGNORECASE,
)


class Span(NamedTuple):
    """A box or a fenced block: where it is, marks included, and what it holds."""

    start: int
    end: int
    content: str
    language: str = ""


def boxes(text: str) -> Iterator[Span]:
    r"""Yield each outermost `\boxed{...}` that is closed and not empty."""
    opening, depth = None, 0
    for token in _BRACES.finditer(text):
        is_box = token[0].startswith(("\\boxed", "\\fbox"))
        if opening is None:
            opening, depth = token if is_box else None, 1
            continue
        depth += (is_box or token[0] == "{") - (token[0] == "}")
        if not depth:
            if content := text[opening.end() : token.start()].strip():
                yield Span(opening.start(), token.end(), content)
            opening = None


def fenced_blocks(text: str, *, nested: bool = False) -> Iterator[Span]:
    """Yield each fenced block. One that is left open runs to the end.

    With `nested`, a fence that names a language opens a block within the block.
    """
    fences = _FENCE.finditer(text)
    for opening in fences:
        closing, depth = None, 1
        for fence in fences:
            if fence[1].startswith(opening[1]):
                depth += nested if fence[2] else -1
            if not depth:
                closing = fence
                break
        stop, end = closing.span() if closing else (len(text), len(text))
        yield Span(opening.start(), end, text[opening.end() + 1 : stop], opening[2].lower())


def unfenced(text: str) -> str:
    """Take off a fence that is around all of a text. The lines keep their numbers."""
    if not text.lstrip().startswith(("```", "~~~")):
        return text
    block = next(fenced_blocks(text), None)
    if block is None or text[: block.start].strip() or text[block.end :].strip():
        return text
    return "\n" * (text.count("\n", 0, block.start) + 1) + block.content


def without_emphasis(text: str) -> str:
    """Take off bold, italics or backticks that are around all of a text."""
    match = _EMPHASIS.fullmatch(text)
    return match[2] if match else text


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
