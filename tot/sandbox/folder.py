"""The files of a user's folder that a run depends on."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tot.base.errors import InputError

MOST_FILES = 20_000
MOST_MEGABYTES = 256

# What tools and earlier runs leave behind.
_LEFT_BEHIND = {
    *(".git", ".hg", ".svn", ".jj", ".idea", ".DS_Store", ".ipynb_checkpoints", "__pycache__"),
    *(".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".benchmarks"),
    *(".tox", ".nox", ".coverage", "htmlcov"),
}


class Item(NamedTuple):
    """A file, a link or a folder. With `installed`, it holds packages, and is not looked into."""

    path: Path
    status: os.stat_result
    installed: bool = False


def is_environment(path: Path) -> bool:
    """Tell whether a folder is a virtual environment, or one of conda's."""
    return any(os.access(path / name, os.F_OK) for name in ("pyvenv.cfg", "conda-meta"))


def entries(folder: Path, exclude: Collection[Path] = ()) -> list[Item]:
    """List a folder in a fixed order, without following links. Refuse one that is too large."""
    found: list[Item] = []
    size = 0
    for entry in _walk(folder, exclude):
        found.append(entry)
        size += entry.status.st_size if stat.S_ISREG(entry.status.st_mode) else 0
        if len(found) > MOST_FILES or size > MOST_MEGABYTES * 2**20:
            limit = f"{MOST_FILES:,} files" if len(found) > MOST_FILES else f"{MOST_MEGABYTES} MB"
            raise InputError(
                f"{folder} holds more than {limit} (reached at {entry.path.relative_to(folder)}), "
                "and every run copies it; use a folder with only what the command needs"
            )
    return found


def _walk(folder: Path, exclude: Collection[Path]) -> Iterator[Item]:
    for path in sorted(folder.iterdir()):
        if path.name in _LEFT_BEHIND or path in exclude:
            continue
        with suppress(FileNotFoundError, PermissionError):  # the command could not read it either
            status = path.lstat()
            is_folder = stat.S_ISDIR(status.st_mode)
            if is_folder and (path.name == "node_modules" or is_environment(path)):
                yield Item(path, status, installed=True)
            elif is_folder:
                yield Item(path, status)
                yield from _walk(path, exclude)
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield Item(path, status)


def contents(entry: Item) -> Iterator[bytes]:
    """Yield a file in pieces, or where a link points. Anything else is one empty piece."""
    with suppress(FileNotFoundError, PermissionError):
        if stat.S_ISREG(entry.status.st_mode):
            with entry.path.open("rb") as file:
                yield file.read(2**20)
                yield from iter(lambda: file.read(2**20), b"")
        else:
            yield bytes(entry.path.readlink()) if stat.S_ISLNK(entry.status.st_mode) else b""


def digest(folder: Path, found: Iterable[Item], packages: Iterable[str]) -> str:
    """Hash the names and contents of a folder's files, and the names of installed packages."""
    whole = hashlib.sha256(os.fsencode("/".join(packages)))
    for entry in found:
        if not (stat.S_ISDIR(entry.status.st_mode) or is_environment(entry.path)):
            content = hashlib.sha256()
            for piece in contents(entry):
                content.update(piece)
            whole.update(bytes(entry.path.relative_to(folder)) + b"\0" + content.digest())
    return whole.hexdigest()
