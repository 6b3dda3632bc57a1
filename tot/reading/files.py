"""From a path to bytes, from bytes to text, and from text to JSON, all within limits."""

import gzip
import json
import re
import zlib
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from tot.base.errors import InputError
from tot.parsing.markup import unfenced
from tot.reading.limits import MAX_BYTES, MAX_LINES, MAX_VALUES, require_at_most

FilePath: TypeAlias = str | PathLike[str]

_UNICODE = (
    "utf-8",
    "utf-8-sig",
    *(f"utf-{n}{end}" for n in (16, 32) for end in ("", "-le", "-be")),
)
_CODE_PAGES = ("cp1252", "gb18030")  # with more to choose from, short Western texts are misread
_LETTER = re.compile(r"[^\W\0-¿]")  # beyond ASCII
# What other alphabets turn into: a run of accents, rare letters, and signs inside a word.
_UNWESTERN = re.compile(r"[À-ÿ]{3}|[ðýþõûÐÝŠšŽžŸ]|[a-zA-Z][^\0-\x7fÀ-ÿ’–—…´\xa0][a-zA-Z]")


def read_bytes(path: FilePath) -> bytes:
    """Return a file's bytes, if it is within the limit on size. A `.gz` file is unpacked."""
    try:
        with (gzip.open if Path(path).suffix.lower() == ".gz" else open)(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)  # a pipe or a device has no size to ask for
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None
    require_at_most(MAX_BYTES, len(data), "bytes", path)
    return data


def read_text(path: FilePath) -> str:
    """Return a file's text, with no BOM and with `\\n` for line ends."""
    return decode(read_bytes(path), path)


def decode(data: bytes, source: object) -> str:
    """Do the work of `read_text`; `source` names the bytes in errors."""
    text = _as_text(data)
    if text is None or "\0" in text:
        raise InputError(f"{source} is not text in an encoding that we read; save it as UTF-8")
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    require_at_most(MAX_LINES, text.count("\n"), "lines", source)
    return text.replace("\ufeff", "")  # files that were joined have one in the middle too


def _as_text(data: bytes) -> str | None:
    import chardet

    found = chardet.detect(data, include_encodings=_UNICODE + _CODE_PAGES, max_bytes=MAX_BYTES)
    encoding = found["encoding"] or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        return None
    if encoding.lower().startswith("utf") or not (_LETTER.search(text) or _UNWESTERN.search(text)):
        return text
    # Almost any bytes decode in a code page, so no other one may fit them clearly better.
    sample = b"\n".join(line for line in data.splitlines() if not line.isascii())
    guesses = chardet.detect_all(sample, ignore_threshold=True)
    least = guesses[0]["confidence"] * (0.9 if _UNWESTERN.search(text) else 0.45)
    for guess in guesses:
        is_close = guess["confidence"] >= least
        if is_close and data.decode(guess["encoding"] or "utf-8", "replace") == text:
            return text
    return None


def read_json(path: FilePath) -> Any:
    """Return the value in a JSON file."""
    return parse_json(unfenced(read_text(path)), path)


def parse_json(text: str, source: object, first_line: int = 1) -> Any:
    """Do the work of `read_json` on a text that starts on `first_line` of `source`."""
    require_at_most(MAX_VALUES, sum(map(text.count, ",[{")), "values", source)
    where = f"{source}" if "\n" in text.strip() else f"{source}, line {first_line}"
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}, line {first_line + error.lineno - 1}: not valid JSON at column "
            f"{error.colno}: {error.msg.removesuffix(' at')}"
        ) from None
    except ValueError:
        raise InputError(f"{where}: a number has too many digits") from None
    except RecursionError:
        raise InputError(f"{where}: the JSON is nested more than Python can read") from None
    # A file's entries stand at its top, or in one of its fields.
    for each in (value, *(value.values() if isinstance(value, dict) else ())):
        if isinstance(each, list | dict):
            require_at_most(MAX_LINES, len(each), "entries", source)
    return value
