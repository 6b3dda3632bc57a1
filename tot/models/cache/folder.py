"""A cache folder as a whole: where it is, what it holds, and emptying it."""

import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import platformdirs

from tot.base.errors import InputError
from tot.models.cache.reading import DATABASE, FILES, connect, select
from tot.models.cache.store import DAMAGED, SALVAGED


@dataclass(frozen=True, slots=True)
class CacheInfo:
    """What a cache folder holds.

    Attributes:
        directory: The folder.
        entries: How many samples, tool results and servers' learned quirks;
            None if the database cannot be read.
        bytes: The size of its files.
        problem: Why it cannot be read.
    """

    directory: Path
    entries: int | None
    bytes: int
    problem: str | None = None


def cache_folder(directory: str | PathLike[str] | None = None) -> Path:
    """Return the full path of `directory`; by default `TOT_CACHE_DIR`, else the user's cache."""
    chosen = directory or os.environ.get("TOT_CACHE_DIR")
    if not chosen:
        return platformdirs.user_cache_path("tot") / "replies"
    return Path(os.path.expandvars(chosen)).expanduser().absolute()  # as diskcache would


def describe_cache(directory: str | PathLike[str] | None = None) -> CacheInfo:
    """Measure a cache folder, by default the usual one. A missing one is empty."""
    folder = cache_folder(directory)
    try:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, not a cache folder")
        files = [place / name for place in (folder, *_set_aside(folder)) for name in FILES]
        size = sum(file.stat().st_size for file in files if file.exists())
        if not (folder / DATABASE).exists():
            return CacheInfo(folder, 0, size)
    except OSError as error:
        raise InputError(f"cannot read the cache in {folder}: {error.strerror}") from None
    try:
        with closing(connect(folder)) as connection:
            rows = select(connection, "SELECT count(*) FROM Cache")
    except (sqlite3.Error, UnicodeError) as error:
        return CacheInfo(folder, None, size, str(error))
    return CacheInfo(folder, rows[0][0] if rows else 0, size)


def clear_cache(directory: str | PathLike[str] | None = None) -> CacheInfo:
    """Delete a cache, and return what it held. Other files in its folder stay."""
    held = describe_cache(directory)
    try:
        for aside in _set_aside(held.directory):
            shutil.rmtree(aside)
        for name in FILES:
            (held.directory / name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot clear the cache in {held.directory}: {error.strerror}") from None
    return held


def _set_aside(folder: Path) -> list[Path]:
    patterns = (f"{prefix}[0-9]*/{DATABASE}" for prefix in (DAMAGED, SALVAGED))
    return [database.parent for pattern in patterns for database in folder.glob(pattern)]
