"""Texts in prompts and replies: files, fences, sentences and lines."""

import re
from collections.abc import Mapping

from tot.parsing.markup import fenced_blocks

# A sentence's number and an abbreviation are matched first, so that their full stops end nothing.
_SENTENCE_END = re.compile(
    r"""(?:^|(?<=[.!?] ))[ *#(]*\d+\.|\b(?:Mrs?|Ms|Dr|Prof|St|vs|e\.g|i\.e)\."""
    r"""|((?<=[\w)*%"”’'])[.!?]++(?:["”’')*]++(?! [a-z]))?(?=\s|\Z)|[。！？])""",
    re.MULTILINE,
)
_NUMBERED = re.compile(r"(\d+)\. ")
_ENDED = re.compile(r"""[.!?…。！？]["”’')]*\Z""")
_PREAMBLE = re.compile(
    r"\A(?:sure|certainly|(?:[^\n]*[.!] )?here(?: is|'s| are))\b[^\n]*:\s*(?:\n|\Z)", re.IGNORECASE
)
_CODE_SPAN = re.compile(r"\s*`([^`\n]+)`\s*")
_FILE_HEADER = re.compile(r"(?:\A|\n)==> (.+) <==\n")
_PLAIN_LANGUAGES = ("", "text", "txt", "plaintext", "markdown", "md", "prompt")


def join_files(files: Mapping[str, str]) -> str:
    """Make one text of several files, each under a line `==> NAME <==`. One file is its text."""
    if len(files) == 1:
        return next(iter(files.values()))
    return "\n".join(f"==> {name} <==\n{text}" for name, text in files.items())


def split_files(text: str) -> dict[str, str]:
    """Undo `join_files`. A text that is not several files has the name ""."""
    before, *parts = _FILE_HEADER.split(text)
    if before or len(parts) < 4:
        return {"": text}
    return dict(zip(parts[::2], parts[1::2], strict=True))


def plain(text: str) -> str:
    """Return a text with the line endings that models write."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def shortened(text: str, most: int) -> str:
    """Keep both ends: a report begins with its summary, and a traceback ends with its error."""
    return text if len(text) <= most else f"{text[: most // 2]}\n[...]\n{text[-most // 2 :]}"


def indent_of(text: str) -> str:
    """Return the white space before a text's first word."""
    first = next((line for line in text.split("\n") if line.strip()), "")
    return first[: len(first) - len(first.lstrip())]


def is_prose(text: str) -> bool:
    """Tell sentences from a program, a list or a formula."""
    return 2 * len(_sentence_ends(text)) > _lines(text)


def count_steps(text: str) -> int:
    """Count the sentences of prose, or the lines of any other text."""
    return len(_sentence_ends(text)) if is_prose(text) else _lines(text)


def _sentence_ends(text: str) -> list[int]:
    return [found.end() for found in _SENTENCE_END.finditer(text) if found[1]]


def _lines(text: str) -> int:
    return sum(bool(line.strip()) for line in text.split("\n"))


def finished_part(text: str) -> str:
    """Take off the sentence or the line that a token limit cut short."""
    return text[: _sentence_ends(text)[-1]] if is_prose(text) else text.rpartition("\n")[0]


def first_sentence(text: str, *, is_cut: bool) -> str:
    """Return a reply's first sentence, with the full stop at which a server ended it."""
    text = text.rstrip()
    if not (is_cut or _ENDED.search(text)):
        text += "."
    ends = _sentence_ends(text)
    return text[: ends[0]] if ends else "" if is_cut else text


def next_number(text: str) -> str:
    """Return how the next line begins, if the last is a whole sentence with a number."""
    last = text.rpartition("\n")[2]
    numbered = _NUMBERED.match(last)
    return f"\n{int(numbered[1]) + 1}." if numbered and _sentence_ends(last) else ""


def joined(text: str, step: str, *, by_line: bool) -> str:
    """Add a line or a sentence to a text."""
    if not text:
        return step.strip()
    if by_line or (next_number(text) and _NUMBERED.match(step)):
        return text + "\n" + step.lstrip("\n")
    is_attached = step[:1].isspace() or step[:1] in "”’" or text.endswith("。")
    return text + step if is_attached else f"{text} {step}"


def fenced(text: str) -> str:
    """Put a fence around a text, longer than any in it."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text.rstrip()}\n{fence}"


def read_text(reply: str, like: str) -> str:
    """Return the text in a reply: its longest fenced block, or else all but an opening remark.

    A block may also be an example inside the text. The text that it is to be `like` tells which.
    """
    reply = _PREAMBLE.sub("", reply.lstrip("\n"))
    if (span := _CODE_SPAN.fullmatch(reply)) and not _CODE_SPAN.fullmatch(like):
        return span[1]
    found = list(fenced_blocks(reply, nested=True))
    if (longest := max(found, key=lambda block: len(block.content), default=None)) is None:
        return reply
    opening, _, rest = reply[found[0].start :].partition("\n")
    if "```" in longest.content or opening.lstrip().startswith("````"):
        return longest.content.removesuffix("\n")
    if "```" in like:
        is_wrapped = not found[0].start and not like.lstrip().startswith(f"{opening}\n")
        return (rest.rpartition("\n```")[0] or rest) if is_wrapped else reply
    is_example = longest.language not in _PLAIN_LANGUAGES and not is_prose(longest.content)
    is_like_prose = _ENDED.search(like.rstrip()) and is_prose(like)
    return reply if longest.start and is_example and is_like_prose else longest.content
