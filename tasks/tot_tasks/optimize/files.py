"""The user's file: finding it in its folder, and writing the result beside it, never over it."""

import codecs
import difflib
import tempfile
from pathlib import Path

from tot import InputError
from tot.reading import read_bytes, read_text


def name_in(folder: Path, file: Path) -> str:
    """Return a file's path from the folder that is copied for each run."""
    folder, file = folder.expanduser().resolve(), file.expanduser().resolve()
    if not file.is_relative_to(folder):
        raise InputError(f"{file} is outside {folder}; name the project's folder with --folder")
    return file.relative_to(folder).as_posix()


def require_room(out: Path | None, folder: Path, name: str) -> None:
    """Refuse, before any call, a folder for results that would replace the user's file."""
    if out is None:
        return
    if (out.expanduser() / Path(name).name).resolve() == (folder.expanduser() / name).resolve():
        raise InputError(f"--out {out} would replace {name}; name another folder")
    if out.expanduser().is_file():
        raise InputError(f"--out must name a folder, and {out} is a file")


def write_result(folder: Path, name: str, text: str, out: Path | None) -> dict[str, str]:
    """Write a file's new text and its diff into `out`, or into a new temporary folder."""
    source = folder.expanduser() / name
    old = read_bytes(source)
    new = old if text == read_text(source) else _saved_like(old, text)
    lines = difflib.diff_bytes(
        difflib.unified_diff,
        old.splitlines(keepends=True),
        new.splitlines(keepends=True),
        f"a/{name}".encode(),
        f"b/{name}".encode(),
    )
    unended = b"\n\\ No newline at end of file\n"
    diff = b"".join(line if line.endswith(b"\n") else line + unended for line in lines)
    try:
        file = Path(out or tempfile.mkdtemp(prefix="tot-")).expanduser() / source.name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(new)
        (diff_file := file.with_name(f"{file.name}.diff")).write_bytes(diff)
    except OSError as error:
        raise InputError(f"cannot write the result to {error.filename}: {error.strerror}") from None
    return {"diff": diff.decode(errors="replace"), "file": str(file), "diff_file": str(diff_file)}


def _saved_like(old: bytes, text: str) -> bytes:
    """Keep the old file's line endings and BOM, so that the diff shows only real changes."""
    text = text.replace("\n", "\r\n") if b"\r\n" in old else text
    return codecs.BOM_UTF8 * old.startswith(codecs.BOM_UTF8) + text.encode(errors="replace")
