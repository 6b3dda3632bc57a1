"""One spelling for what can be written in Unicode, LaTeX or plain text."""

import re
import unicodedata

from tot.parsing.markup import boxes, without_emphasis

MAX_LENGTH = 400
"""A longer answer is only text."""

_SIGNS = str.maketrans(
    {"−": "-", "–": "-", "⁄": "/", "∕": "/", "×": "*", "·": "*", "⋅": "*", "÷": "/", "’": "'"}
    | {"π": r"\pi ", "∞": r"\infty ", "±": r"\pm ", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne "}
    | {"∪": r"\cup ", "∈": r"\in ", "∅": r"\emptyset ", "、": ",", "。": "."}
)
_SUPERSCRIPT = re.compile("[⁻⁰¹²³⁴-⁹]+")
_VULGAR_FRACTION = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_TEXT = r"\\(?:text(?:bf|it|rm|normal)?|math(?:bf|rm|it)|mbox) ?\{([^{}]*)\}"

# In order: each sees what those above it left.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)(?:\{,\}|,\\! ?|\\,)(?=\d{3})", ","),
        (r"\\(?:left|right|displaystyle|[bB]igg?[lr]?)(?![a-zA-Z])|\\!|(?<!\\)\\[()\[\]]", ""),
        (r"(?<!\\)\\(?:[,;: ]|q?quad\b)|~(?!\d)", " "),
        (r"(?<!\\)\$\$?((?:\\.|[^\\$])++)\$\$?(?!\d)", r"\1"),
        (r"\\([$%])", r"\1"),
        (_TEXT, r" \1"),
        (_TEXT, r" \1"),
        (r"\^ ?(?:\\circ|\{\\circ\})|\\degree\b", "°"),
        (r"(?<=\d)\^\{ ?(st|nd|rd|th)\}", r"\1"),
        (r"\\(?:times|cdot)(?![a-zA-Z])", "*"),
        (r"\\div(?![a-zA-Z])", "/"),
        (r"(?<![\w)}])\*\*(\S[^*]*)\*\*", r"\1"),
        (r" ?\*\* ?", "^"),
        (r"<=|\\leq(?![a-zA-Z])", r"\\le "),
        (r">=|\\geq(?![a-zA-Z])", r"\\ge "),
        (r"(?<![\\a-zA-Z])pi(?![a-zA-Z])", r"\\pi "),
        (r"(?:√|(?<![\\a-zA-Z])sqrt) ?(?:\(((?:[^()]|\([^()]*\))*)\)|(\d+|\w\b))", r"\\sqrt{\1\2}"),
        (r"\\sqrt(?: ?(\d)| ([a-zA-Z]))", r"\\sqrt{\1\2}"),
        (r"\\[dtc]frac", r"\\frac"),
        (r"\\frac ?(\d)", r"\\frac{\1}"),
        (r"(\\frac\{[^{}]*\}) ?(\d)", r"\1{\2}"),
        (r"\^(\d{2,}|-\d+)", r"^{\1}"),
        (r"([_^])\{(\d)\}", r"\1\2"),
        (r"\s+", " "),
        (r"^ | $", ""),
        (r"(?<![. ])[. ]$|(?<=[^\W\d]{3})!$", ""),
        (r"""^["'“‘](.+?)\.?["'”]$""", r"\1"),
    )
]


def plain_notation(answer: str) -> str:
    """Rewrite a short answer without its wrappers, and with one spelling for each symbol."""
    text = without_emphasis(answer.strip().removesuffix("."))
    for box in reversed(list(boxes(text))):
        text = text[: box.start] + box.content + text[box.end :]
    # NFKC alone would turn 2² into 22, and 1½ into 11/2.
    text = _SUPERSCRIPT.sub(r"^{\g<0>}", _VULGAR_FRACTION.sub(" ", text))
    text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text
