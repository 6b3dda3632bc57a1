"""From a path to bytes, and from bytes to text."""

from os import PathLike
from pathlib import Path
from typing import TypeAlias

from tot.errors import InputError
from tot.reading.limits import MAX_BYTES, MAX_LINES, require_at_most

FilePath: TypeAlias = str | PathLike[str]


def read_bytes(path: FilePath) -> bytes:
    """Return a file's bytes, if it is within the limit on size."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)  # a pipe or a device has no size to ask for
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    require_at_most(MAX_BYTES, len(data), "bytes", path)
    return data


def read_text(path: FilePath) -> str:
    """Return a file's text, whatever its encoding, with no BOM and with `\\n` for line ends."""
    return decode(read_bytes(path), path)


def decode(data: bytes, source: object) -> str:
    """Do the work of `read_text`; `source` names the bytes in errors."""
    from charset_normalizer import from_bytes

    match = from_bytes(data, preemptive_behaviour=False).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{source} is not text in a known encoding; save it as UTF-8")
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    require_at_most(MAX_LINES, text.count("\n"), "lines", source)
    return text.replace("\ufeff", "")  # files that were joined have one in the middle too
