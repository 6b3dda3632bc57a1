"""The files that commands leave for the user. Only one that we wrote is ever replaced.

A file is ours while it holds the bytes that we wrote to its path. Each such pair has an empty
marker in the user's state folder, so this works for any format and leaves nothing in a project.
"""

import csv
import hashlib
import io
import os
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import platformdirs

from tot.base.errors import InputError
from tot.base.files import write_whole
from tot.base.text import printable

_FORMULA = re.compile(r"\s*+(?![-+][\d.,]*\d(?:[eE][-+]?\d+)?%?\Z)[-+=@－＋＝＠]")


def check_destination(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise `InputError` if `write_output` would refuse `path`, or if it is one of `inputs`."""
    try:
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        if any(os.path.realpath(path) == os.path.realpath(each) for each in inputs):
            raise InputError(f"cannot write {path}: the command also uses it for something else")
        if path.is_file() and path.stat().st_size and not _marker_of(path).exists():
            raise InputError(
                f"{path} exists, and tot did not write it as it is now; "
                "remove it, or choose another name"
            )
        if path.is_file():
            path.open("a").close()
        if path.is_file() or not path.exists():  # a pipe or a device needs no folder
            folder = next(each for each in Path(os.path.realpath(path)).parents if each.exists())
            tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def write_output(path: Path, content: str | bytes) -> None:
    """Write a file whole. Raise `InputError` rather than replace one that is, or became, a user's.

    Call `check_destination` before any work is paid for.
    """
    check_destination(path)
    data = content.encode() if isinstance(content, str) else content
    old = _marker_of(path) if path.is_file() else None
    new = _marker(path, hashlib.sha256(data).digest())
    with suppress(OSError):  # without its marker, the file only counts as the user's
        new.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        new.touch()
    write_whole(path, data)
    if old and old != new:
        with suppress(OSError):
            old.unlink()


def csv_text(rows: Iterable[Iterable[str]]) -> str:
    """Return rows as CSV. A cell that a spreadsheet would run as a formula gets an apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text)
    for row in rows:
        writer.writerow(
            f"'{cell}" if _FORMULA.match(cell) else cell for cell in map(printable, row)
        )
    return text.getvalue()


def _marker_of(path: Path) -> Path:
    with path.open("rb") as file:
        return _marker(path, hashlib.file_digest(file, "sha256").digest())


def _marker(path: Path, digest: bytes) -> Path:
    name = hashlib.sha256(digest + os.fsencode(os.path.realpath(path))).hexdigest()
    return platformdirs.user_state_path("tot") / "written" / name
