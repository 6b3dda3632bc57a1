"""Texts in prompts and replies: fences, sentences and lines."""

import re

from tot.parsing.markup import fenced_blocks

_SENTENCE_END = re.compile(r"""\w\w[.!?]+["”’']?(?=\s|\Z)|[。！？]""")
_ENDED = re.compile(r"""[.!?…。！？]["”’')]*\Z""")
_PREAMBLE = re.compile(r"\A(?:sure|certainly|here(?: is|'s| are))\b[^\n]*:\s*\n", re.IGNORECASE)
_CODE_SPAN = re.compile(r"\s*`([^`\n]+)`\s*")


def is_prose(text: str) -> bool:
    """Tell sentences from a program, a list or a formula."""
    return 2 * len(_SENTENCE_END.findall(text)) > _lines(text)


def count_steps(text: str) -> int:
    """Count the sentences of prose, or the lines of any other text."""
    return len(_SENTENCE_END.findall(text)) if is_prose(text) else _lines(text)


def _lines(text: str) -> int:
    return sum(bool(line.strip()) for line in text.split("\n"))


def finished_part(text: str) -> str:
    """Take off the sentence or the line that a token limit cut short."""
    if is_prose(text):
        return text[: max(end.end() for end in _SENTENCE_END.finditer(text))]
    return text.rpartition("\n")[0]


def fenced(text: str) -> str:
    """Put a fence around a text, longer than any in it."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text.rstrip()}\n{fence}"


def read_text(reply: str, like: str) -> str:
    """Return the text in a reply: its longest fenced block, or else all but an opening remark.

    If the text that it is to be `like` has fences of its own, only one around everything counts.
    """
    reply = _PREAMBLE.sub("", reply.lstrip("\n"))
    if (span := _CODE_SPAN.fullmatch(reply)) and not _CODE_SPAN.fullmatch(like):
        return span[1]
    if "```" not in like:
        return max((block.content for block in fenced_blocks(reply)), key=len, default=reply)
    first, *inner = reply.strip().split("\n")
    is_wrapped = first.startswith("```") and inner and not like.lstrip().startswith(first + "\n")
    last = max((n for n, line in enumerate(inner) if line.startswith("```")), default=None)
    return "\n".join(inner[:last]) if is_wrapped else reply


def with_full_stop(sentence: str) -> str:
    """Put back the full stop at which the server ended a reply."""
    sentence = sentence.rstrip()
    return sentence if not sentence or _ENDED.search(sentence) else f"{sentence}."


def joined(text: str, step: str, *, by_line: bool) -> str:
    """Add a line or a sentence to a text. A model may have written the text again before it."""
    if not (text := text.rstrip()):
        return step.strip()
    if step.lstrip().startswith(text.lstrip()):
        return step
    if by_line:
        return text + "\n" + step.lstrip("\n")
    is_in_number = text[-2:-1].isdigit() and step[:1].isdigit()
    is_attached = step[:1].isspace() or step[:1] in '"”’' or is_in_number or text.endswith("。")
    return text + step if is_attached else f"{text} {step}"
