"""The user's files as one text for the search, and that text as bytes and a diff."""

import difflib
import io
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from tot import InputError
from tot.optimize import join_files, split_files
from tot.reading import read_bytes, read_text
from tot.sandbox import Workspace

_BOM = "\ufeff"
_CODECS = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "cp1252", "gb18030")
_DECLARED_CODEC = re.compile(rb"(?:.*\n)?[ \t]*#.*?coding[:=][ \t]*([-\w.]+)")
_LONGEST_CONTEXT = 200_000


class Sources:
    """The files that a search may change, as it found them.

    Attributes:
        originals: Each file's bytes, by its path from the folder.
        text: The start of the search, with the files' own line ends.
    """

    def __init__(self, folder: Path, files: Iterable[Path]) -> None:
        self.originals: dict[str, bytes] = {}
        self._formats: dict[str, tuple[str, str]] = {}
        texts = {}
        for name in (name_in(folder, file) for file in files):
            path = folder.expanduser() / name
            data = self.originals[name] = read_bytes(path)
            codec = _codec_of(path, data)
            text = data.decode(codec)
            self._formats[name] = codec, _BOM if text.startswith(_BOM) else ""
            texts[name] = text.removeprefix(_BOM)
        if not texts:
            raise InputError("start must name at least one file")
        self.text = join_files(texts)
        if self.texts(self.text) != texts:
            raise InputError("a file with a line such as `==> NAME <==` can only be changed alone")

    def texts(self, text: str) -> dict[str, str]:
        """Return each file's part of a candidate."""
        return split_files(text) if len(self.originals) > 1 else dict.fromkeys(self.originals, text)

    def encode(self, text: str) -> dict[str, bytes]:
        """Return the bytes that are both measured and delivered, in each file's own encoding."""
        parts = self.texts(text)
        return {
            name: (bom + parts[name]).encode(codec) for name, (codec, bom) in self._formats.items()
        }

    def diff(self, text: str) -> bytes:
        """Return the one diff that `git apply` takes in the folder."""
        lines: list[bytes] = []
        for name, new in self.encode(text).items():
            before, after = (io.BytesIO(each).readlines() for each in (self.originals[name], new))
            paths = os.fsencode(f"a/{name}"), os.fsencode(f"b/{name}")
            lines += difflib.diff_bytes(difflib.unified_diff, before, after, *paths)
        unended = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)

    def with_context(self, goal: str, workspace: Workspace, patterns: Sequence[str]) -> str:
        """Add to a goal the other files that match `patterns`, for the model to read."""
        assert workspace.folder
        files: dict[str, bytes] = {}
        for pattern in patterns:
            name = name_in(workspace.folder, Path(pattern))
            is_folder = (workspace.folder / name).is_dir()
            if not (found := workspace.read(f"{name}/**/*" if is_folder else name)):
                raise InputError(f"the context {pattern} matches no file that the model may read")
            files |= found
        shown = "".join(
            f"\n\n==> {name} <==\n{data.decode(errors='replace').rstrip()}"
            for name, data in files.items()
            if name not in self.originals and b"\0" not in data
        )
        if len(shown) > _LONGEST_CONTEXT:
            raise InputError(f"the context may have at most {_LONGEST_CONTEXT:,} characters")
        return f"{goal}\n\nYou may read these files, but not change them.{shown}" if shown else goal


def name_in(folder: Path, file: Path) -> str:
    """Return a file's path from the folder that is copied. It may be given from there or here."""
    folder, file = folder.expanduser().resolve(), file.expanduser()
    places = [
        each for each in ((folder / file).resolve(), file.resolve()) if each.is_relative_to(folder)
    ]
    if not places:
        raise InputError(f"{file} is outside {folder}; name the project's folder with --folder")
    return next(filter(Path.exists, reversed(places)), places[0]).relative_to(folder).as_posix()


def _codec_of(path: Path, data: bytes) -> str:
    """Return the encoding that a file declares or is read in, if it gives the same bytes back."""
    if declared := _DECLARED_CODEC.match(data):
        with suppress(ValueError, LookupError):
            if data.decode(codec := declared[1].decode()).encode(codec) == data:
                return codec
    words = read_text(path).split()
    for codec in _CODECS:
        with suppress(ValueError):
            text = data.decode(codec)
            if (
                text.encode(codec) == data
                and text.replace(_BOM, "").rstrip("\x1a").split() == words
            ):
                return codec
    raise InputError(f"{path} could not be written back as it is; save it as UTF-8")
