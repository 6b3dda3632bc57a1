"""The user's file: finding it in its folder, and writing the result beside it, never over it."""

import codecs
import difflib
import io
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import PositiveFloat, PositiveInt, PrivateAttr

from tot import Domain, InputError, Problem, check_destination, write_output
from tot.reading import read_bytes, read_text
from tot.sandbox import Workspace


class FolderDomain(Domain):
    """A domain that changes one file, and runs each version in a copy of the user's folder."""

    start: Path | None = None
    """A file of your project to change."""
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
    include: tuple[Path, ...] = ()
    """A file of secrets, such as .env, that runs need. By default those are not copied."""

    _written: Sequence[Path] = PrivateAttr(())

    def model_post_init(self, context: Any) -> None:
        """Note what the command line itself writes, which is no part of the project."""
        self._written = (context or {}).get("written", ())

    def _workspace(self) -> Workspace:
        limits: dict[str, Any] = {"seconds": self.run_seconds, "megabytes": self.run_megabytes}
        return Workspace(self.folder, sandbox=self.sandbox, include=self.include, **limits)

    def read(self, path: Path) -> Iterable[Problem | InputError]:
        """Read a file of problems. Each has a folder of its own in `out`."""
        problems = super().read(path)
        return [each if isinstance(each, InputError) else self._checked(each) for each in problems]

    def _checked(self, problem: Problem) -> Problem:
        """Refuse an `out` that could not take the problem's result."""
        if self.out and self.start:
            source = self.folder.expanduser() / name_in(self.folder, self.start)
            for path in self._destinations(self.out, problem):
                if path.resolve() == source.resolve():
                    raise InputError(
                        f"--out {self.out} would replace {source}; name another folder"
                    )
                check_destination(path)
        return problem

    def _destinations(self, out: Path, problem: Problem) -> tuple[Path, Path]:
        assert self.start
        subfolder = quote(problem.id, safe=" #").replace(".", "%2E")
        file = out.expanduser() / subfolder / Path(name_in(self.folder, self.start)).name
        return file, file.with_name(f"{file.name}.diff")

    def _digest(self) -> str:
        """Hash all that decides a run."""
        self._checked(Problem(None))
        written = [*self._written, *filter(None, [self.out]), Path("tot-bench")]
        return self._workspace().digest([path.expanduser().absolute() for path in written])

    def _write(self, problem: Problem, text: str) -> dict[str, str]:
        """Write the file's new text and its diff into `out`, or into a new temporary folder."""
        assert self.start
        new, diff = _compare(self.folder, name_in(self.folder, self.start), text)
        file, patch = self._destinations(self.out or Path(tempfile.mkdtemp(prefix="tot-")), problem)
        write_output(file, new)
        write_output(patch, diff)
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
