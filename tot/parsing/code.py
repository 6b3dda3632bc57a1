"""The program in a reply."""

import re
import textwrap
from collections.abc import Iterator

# Backticks in the rest of the line would make it inline code.
FENCE = re.compile(r"[ \t]*(`{3,}|~{3,})[ \t]*([^`\s]*)[^`]*")
_PYTHON = ("", "py", "py3", "python", "python3")


def read_code(text: str, name: str | None = None) -> str:
    """Return the code in a reply: a fenced block, or all of a reply that has none.

    A block marked as Python, or not marked, goes before one in another language. Of several, it
    is the last that defines or assigns `name`, so that a correction wins and a usage example does
    not; otherwise the first. The code is dedented, and a block left open runs to the end.
    """
    found = [(language, code) for language, code in _blocks(text) if code.strip()]
    blocks = [code for language, code in found if language in _PYTHON]
    blocks = blocks or [code for _, code in found]
    if not blocks:
        # A reply that goes on from a fence in the prompt has only the closing one.
        blocks = ["\n".join(line for line in text.splitlines() if not FENCE.fullmatch(line))]
    if name is not None:
        word = re.escape(name)
        defines = re.compile(
            rf"\b(?:def|class) {word}\b|(?<![\w.]){word}(?:[:,][^=\n]{{1,80}})? ?=(?!=)"
        )
        blocks = [code for code in reversed(blocks) if defines.search(code)] or blocks
    return textwrap.dedent(blocks[0]).strip("\n").rstrip()


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    """Yield each fenced block's language and code."""
    opening, lines = None, list[str]()
    for line in re.split(r"\r?\n", text):
        fence = FENCE.fullmatch(line)
        if opening is None:
            opening, lines = fence, []
        elif fence and fence[1].startswith(opening[1]) and not fence[2]:
            yield opening[2].lower(), "\n".join(lines)
            opening = None
        else:
            lines.append(line)
    if opening is not None:
        yield opening[2].lower(), "\n".join(lines)
