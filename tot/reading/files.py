"""From a path to bytes, and from bytes to text."""

import gzip
import re
import zlib
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from tot.base.errors import InputError
from tot.reading.limits import MAX_BYTES, MAX_LINES, require_at_most

FilePath: TypeAlias = str | PathLike[str]

_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1252", "gb18030"),  # with more to choose from, short Western texts are misread
)
_FENCE = re.compile(r"\s*+```[\w-]*+ *+(?=\n)")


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
    import chardet

    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=MAX_BYTES)
    not_text = InputError(f"{source} is not text in an encoding that we read; save it as UTF-8")
    try:
        text = data.decode(found["encoding"] or "utf-8")
    except UnicodeDecodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    require_at_most(MAX_LINES, text.count("\n"), "lines", source)
    return text.replace("\ufeff", "")  # files that were joined have one in the middle too


def unfenced(text: str) -> str:
    """Blank a Markdown fence around a whole text, as chats leave one. Lines keep their numbers."""
    opening = _FENCE.match(text)
    if opening is None or not text.rstrip().endswith("\n```"):
        return text
    return "\n" * opening[0].count("\n") + text[opening.end() :].rstrip().removesuffix("```")
