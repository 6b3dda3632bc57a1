"""The user's file: finding it in its folder, and writing the result beside it, never over it."""

import codecs
import difflib
import io
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat, PositiveInt, PrivateAttr

from tot import Domain, InputError
from tot.reading import read_bytes, read_text
from tot.sandbox import Workspace


class FolderDomain(Domain):
    """A domain that changes one file, and runs each version in a copy of the user's folder."""

    folder: Path = Path()
    """The project of --start, which is copied for each run; runs begin in it (default: here)."""
    out: Path | None = None
    """Where to write the new file and its diff (default: a new temporary folder)."""
    run_seconds: PositiveFloat = 60
    """The time that one run in that copy may take."""
    run_megabytes: PositiveInt = 2048
    """The memory that one run in that copy may take."""
    sandbox: bool = True
    """Run in bubblewrap. With --no-sandbox, model-written code can do all that you can."""

    _written: Sequence[Path] = PrivateAttr(())

    def model_post_init(self, context: Any) -> None:
        """Note what the command line itself writes, which is no part of the project."""
        self._written = (context or {}).get("written", ())

    def _workspace(self) -> Workspace:
        limits: dict[str, Any] = {"seconds": self.run_seconds, "megabytes": self.run_megabytes}
        return Workspace(self.folder, sandbox=self.sandbox, **limits)

    def _digest(self, start: Path) -> str:
        """Hash all that decides a run. First refuse an `out` that could not take the result."""
        name = name_in(self.folder, start)
        if out := self.out and self.out.expanduser():
            if (out / Path(name).name).resolve() == (self.folder.expanduser() / name).resolve():
                raise InputError(f"--out {self.out} would replace {name}; name another folder")
            if out.is_file():
                raise InputError(f"--out must name a folder, and {self.out} is a file")
        written = [*self._written, *filter(None, [self.out]), Path("tot-bench")]
        return self._workspace().digest([path.expanduser().absolute() for path in written])

    def _write(self, start: Path, text: str) -> dict[str, str]:
        """Write the file's new text and its diff into `out`, or into a new temporary folder."""
        name = name_in(self.folder, start)
        new, diff = _compare(self.folder, name, text)
        try:
            file = Path(self.out or tempfile.mkdtemp(prefix="tot-")).expanduser() / Path(name).name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(new)
            (patch := file.with_name(f"{file.name}.diff")).write_bytes(diff)
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}"
            raise InputError(f"cannot write the result to {cause}") from None
        return {"diff": diff.decode(errors="replace"), "file": str(file), "diff_file": str(patch)}


def name_in(folder: Path, file: Path) -> str:
    """Return a file's path from the folder that is copied. It may be given from here or there."""
    folder, file = folder.expanduser().resolve(), file.expanduser()
    places = [
        each for each in (file.resolve(), (folder / file).resolve()) if each.is_relative_to(folder)
    ]
    if not places:
        raise InputError(f"{file} is outside {folder}; name the project's folder with --folder")
    return max(places, key=os.path.exists).relative_to(folder).as_posix()


def changes(folder: Path, name: str, text: str) -> str:
    """Return the diff from a file to its new text."""
    return _compare(folder, name, text)[1].decode(errors="replace")


def _compare(folder: Path, name: str, text: str) -> tuple[bytes, bytes]:
    """Return a file's new bytes, and the diff that `git apply` takes."""
    source = folder.expanduser() / name
    old = read_bytes(source)
    new = old if text == read_text(source) else _saved_like(old, text)
    lines = difflib.diff_bytes(
        difflib.unified_diff,
        io.BytesIO(old).readlines(),
        io.BytesIO(new).readlines(),
        f"a/{name}".encode(),
        f"b/{name}".encode(),
    )
    unended = b"\n\\ No newline at end of file\n"
    return new, b"".join(line if line.endswith(b"\n") else line + unended for line in lines)


def _saved_like(old: bytes, text: str) -> bytes:
    """Keep the old file's line endings and BOM, so that the diff shows only real changes."""
    text = text.replace("\n", "\r\n") if b"\r\n" in old else text
    return codecs.BOM_UTF8 * old.startswith(codecs.BOM_UTF8) + text.encode(errors="replace")
