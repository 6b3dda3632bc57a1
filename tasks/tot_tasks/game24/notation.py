"""Arithmetic as models write it: Unicode signs, LaTeX and Markdown."""

import re
import unicodedata

_SIGNS = str.maketrans(
    {"×": "*", "·": "*", "⋅": "*", "∗": "*", "÷": " / ", "⁄": "/", "∕": "/", "≈": "="}
    | {"−": "-", "–": "-", "—": "-", "[": "(", "]": ")", "$": "", "`": "", "&": "", "~": ""}
)
_COMMANDS = {"times": "*", "cdot": "*", "div": " / ", "approx": "="}
_FRACTION = re.compile(r"\\[dt]?frac ?\{([^{}]*)\} ?\{([^{}]*)\}")
_COMMAND = re.compile(r"\\([a-zA-Z]+|.)")
_LETTER_X = re.compile(r"(?<=[\d)]) ?[xX] ?(?=[-\d(])")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_MAX_NESTING = 10


def plain_arithmetic(text: str) -> str:
    """Rewrite one line with only ASCII `+ - * / ( ) =` and single spaces."""
    text = unicodedata.normalize("NFKC", text).replace("**", "")
    for _ in range(_MAX_NESTING):
        text, found = _FRACTION.subn(_as_division, text)
        if not found:
            break
    text = _COMMAND.sub(lambda command: _COMMANDS.get(command[1], " "), text)
    text = text.translate(_SIGNS).replace("{", " ").replace("}", " ")
    return _LETTER_X.sub(" * ", _THOUSANDS.sub("", " ".join(text.split())))


def _as_division(fraction: re.Match[str]) -> str:
    top, bottom = (part if part.isdigit() else f"({part})" for part in fraction.groups())
    return f"({top}/{bottom})"
