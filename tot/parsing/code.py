"""The program in a reply."""

import re
import textwrap

from tot.parsing.markup import fenced_blocks

_PYTHON = ("", "py", "py3", "python", "python3")


def read_code(text: str, name: str | None = None) -> str:
    """Return the code in a reply: a fenced block, or all of a reply that has none.

    A block marked as Python, or not marked, goes before one in another language. Of several, it
    is the last that defines or assigns `name`, so that a correction wins and a usage example does
    not; otherwise the first. The code is dedented, and a block left open runs to the end.
    """
    text = text.replace("\r\n", "\n")
    fenced = list(fenced_blocks(text))
    filled = [block for block in fenced if block.content.strip()]
    blocks = [block.content for block in filled if block.language in _PYTHON]
    # A reply that goes on from a fence in the prompt has only the closing one.
    unfenced = text[: fenced[0].start] if fenced else text
    blocks = blocks or [block.content for block in filled] or [unfenced]
    if name is not None:
        word = re.escape(name)
        defines = re.compile(
            rf"\b(?:def|class) {word}\b|(?<![\w.]){word}(?:[:,][^=\n]{{1,80}})? ?=(?!=)"
        )
        blocks = [code for code in reversed(blocks) if defines.search(code)] or blocks
    return textwrap.dedent(blocks[0]).strip("\n").rstrip()
