"""Users' and models' text, made safe to write out or fit to compare."""

import re
import unicodedata

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, such as escapes; tabs and line ends stay."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def encodable(text: str) -> str:
    """Replace half of a surrogate pair, which JSON can carry but no file or terminal takes."""
    return text.encode(errors="replace").decode()


def loosely(answer: object) -> str:
    """Return what is left of an answer without its case, spacing and full stop."""
    return " ".join(unicodedata.normalize("NFC", str(answer).casefold()).split()).rstrip(".")


def snake_case(name: str) -> str:
    """Take `Best-First` for `best_first`."""
    return name.lower().replace("-", "_")
