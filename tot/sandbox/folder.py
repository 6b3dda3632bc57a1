"""The files of a user's folder that a run depends on, and a snapshot of them."""

import hashlib
import os
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Literal, TypeAlias

from tot.base.errors import InputError
from tot.sandbox.credentials import is_secret, masked, secrets_in

MOST_FILES = 20_000
MOST_MEGABYTES = 256
SCRATCH = ".tot-"
"""How the names of our own temporary folders begin."""

_MANY_FILES = 300
# What tools and earlier runs leave behind.
_LEFT_BEHIND = {
    *(".git", ".hg", ".svn", ".jj", ".idea", ".DS_Store", ".ipynb_checkpoints", "__pycache__"),
    *(".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".benchmarks"),
    *(".tox", ".nox", ".coverage", "htmlcov"),
}
_INCLUDE = "is not in the copy; to show it, name it in include= (--include on the command line)."

Item: TypeAlias = tuple[str, Literal["file", "link", "folder", "installed"], int, int]
"""A path from the folder, its kind, its size, and when it last changed."""


def is_environment(path: Path) -> bool:
    """Tell whether a folder is a virtual environment, or one of conda's."""
    return any(os.access(f"{path}/{name}", os.F_OK) for name in ("pyvenv.cfg", "conda-meta"))


def list_folder(folder: Path) -> tuple[Item, ...]:
    """List a folder in a fixed order, without following links. Refuse one that is too large."""
    found: list[Item] = []
    size = 0
    for item in _walk(folder, ""):
        found.append(item)
        size += item[2]
        if len(found) > MOST_FILES or size > MOST_MEGABYTES * 2**20:
            limit = f"{MOST_FILES:,} files" if len(found) > MOST_FILES else f"{MOST_MEGABYTES} MB"
            raise InputError(
                f"{folder} holds more than {limit} (reached at {item[0]}), which is too much to "
                "copy; use a folder with only what the command needs"
            )
    return tuple(found)


def _walk(folder: Path, prefix: str) -> Iterator[Item]:
    for entry in sorted(os.scandir(folder), key=attrgetter("name")):
        if entry.name in _LEFT_BEHIND or entry.name.startswith(SCRATCH):
            continue
        name = prefix + entry.name
        with suppress(FileNotFoundError, PermissionError):  # the command could not read it either
            if entry.is_symlink() or entry.is_file():
                status = entry.stat(follow_symlinks=False)
                kind: Literal["link", "file"] = "link" if entry.is_symlink() else "file"
                yield name, kind, status.st_size, status.st_ctime_ns
            elif entry.name == "node_modules" or is_environment(Path(entry)):
                yield name, "installed", 0, 0
            elif entry.is_dir():
                yield name, "folder", 0, 0
                yield from _walk(Path(entry), f"{name}/")


class Snapshot:
    """A private copy of a folder without its files of secrets, on disk while this object lives.

    Attributes:
        path: Where it is.
        installed: The folder's environments, which are not copied.
        secrets: The passwords and keys that its files still hold.
        left_out: A sentence on each secret, and each link that leads out of the folder.
    """

    def __init__(self, folder: Path, items: Sequence[Item], include: Collection[Path]) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=SCRATCH)).resolve()
        # This shell outlives even a kill of ours, and then removes the copy.
        command = ["/bin/sh", "-c", 'read line; command -p rm -rf "$0"', str(self.path)]
        cleaner = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        weakref.finalize(self, cleaner.communicate, b"\n")
        self.is_large = len(items) > _MANY_FILES
        self.installed = [folder / name for name, kind, *_ in items if kind == "installed"]
        self.left_out: list[str] = []
        self._folder, self._include = folder, include
        self._files: list[str] = []
        self.secrets: set[bytes] = set()
        for name, kind, *_ in items:
            # What lies in a folder that was left out has no place to go.
            with suppress(FileNotFoundError, PermissionError):
                self._add(name, kind)

    def _add(self, name: str, kind: str) -> None:
        source, target = self._folder / name, self.path / name
        if kind != "installed" and is_secret(source, name) and source not in self._include:
            self.left_out.append(f"{name} may hold secrets, so it {_INCLUDE}")
        elif kind == "folder":
            target.mkdir()
        elif kind == "link":
            target.symlink_to(source.readlink())
            self._files.append(name)
            is_inside = Path(os.path.realpath(source)).is_relative_to(self._folder)
            if not (is_inside or source in self._include or is_environment(source)):
                self.left_out.append(f"{name} is a link out of the folder; its target {_INCLUDE}")
        elif kind == "file":
            shutil.copy2(source, target)
            self._files.append(name)
            self.secrets.update(secrets_in(target, name))

    def read(self, pattern: str) -> dict[str, bytes]:
        """Return the files that match a glob, masked. Links are passed over."""
        paths = (each for each in sorted(self.path.glob(pattern)) if each.resolve() == each)
        return {
            path.relative_to(self.path).as_posix(): masked(path.read_bytes(), self.secrets)
            for path in paths
            if path.is_file()
        }

    def digest(self, exclude: Iterable[Path], packages: Iterable[str]) -> str:
        """Hash the names and contents of the files, and the names of installed packages."""
        whole = hashlib.sha256(os.fsencode("/".join(packages)))
        excluded = tuple(f"{path}/" for path in exclude)
        for name in self._files:
            if not f"{self._folder}/{name}/".startswith(excluded):
                path = self.path / name
                content = bytes(path.readlink()) if path.is_symlink() else path.read_bytes()
                whole.update(os.fsencode(name) + b"\0" + hashlib.sha256(content).digest())
        return whole.hexdigest()


_latest_snapshot = lru_cache(maxsize=1)(Snapshot)


def take_snapshot(folder: Path, items: tuple[Item, ...], include: frozenset[Path]) -> Snapshot:
    """Copy a folder's items. The copy of a large one is used again until one of them changes."""
    return (_latest_snapshot if len(items) > _MANY_FILES else Snapshot)(folder, items, include)
