"""Drafts, and the rule that each paragraph ends with its sentence."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

# Chinese, Japanese and Thai have no spaces, so there each character counts as a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[^\W_\u0e00-\u0e7f\u3040-\u9fff]+")
_LEAD = re.compile(
    r"^[#* ]*+(?:(?:final|revised) )?(?:passage|answer)\**+(?::\**+|[ \t]*+$)",
    re.IGNORECASE | re.MULTILINE,
)
_NUMBERING = re.compile(
    r"[#* ]*+(?:paragraph \d{1,2}\**(?:[.:]|$)|\d{1,2}[.)] )[* ]*", re.IGNORECASE
)
_FURNITURE = re.compile(r"```.*|[-*_= ]+|#{1,6} .*")
_TITLE = re.compile(r"title:.*|\*\*[^*]*\*\*|.*:\**", re.IGNORECASE)


class Draft(NamedTuple):
    """A state of the writing: nothing, a plan, or a plan with its passage."""

    plan: str = ""
    passage: str = ""
    revisions: int = 0


def read_passage(reply: str, sentences: Sequence[str]) -> str:
    """Return a reply's paragraphs with a blank line between them, without titles or labels."""
    leads = list(_LEAD.finditer(reply))
    lines = [
        " ".join(line.split()) for line in reply[leads[-1].end() if leads else 0 :].splitlines()
    ]
    lines = [line[label.end() :] if (label := _NUMBERING.match(line)) else line for line in lines]
    lines = ["" if _FURNITURE.fullmatch(line) else line for line in lines]
    first = next((line for line in lines if line), "")
    if first and _TITLE.fullmatch(first) and not _ends_with(first, sentences[0]):
        lines.remove(first)
    text = "\n".join(lines).strip()
    paragraphs = re.split(r"\n\n+", text)
    if len(paragraphs) == 1 and len(sentences) > 1:
        paragraphs = text.split("\n")
    return "\n\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)


def find_faults(passage: str, sentences: Sequence[str]) -> list[str]:
    """Say in what ways a passage breaks the rule. Case and punctuation do not count."""
    paragraphs = [paragraph for paragraph in passage.split("\n\n") if paragraph.strip()]
    faults = []
    if len(paragraphs) != len(sentences):
        faults.append(f"The number of paragraphs must be {len(sentences)}, not {len(paragraphs)}.")
    for index, sentence in enumerate(sentences):
        if index >= len(paragraphs) or not _ends_with(paragraphs[index], sentence):
            faults.append(f"Paragraph {index + 1} does not end with: {sentence}")
    return faults


def _ends_with(paragraph: str, sentence: str) -> bool:
    ending = _words(sentence)
    return _words(paragraph)[-len(ending) :] == ending


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
