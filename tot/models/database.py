"""The cache's database, which diskcache keeps.

An entry is one line, `["CHECKSUM","KEY",VALUE]`, so a damaged or misplaced one is never served.
"""

import hashlib
import json
import shutil
import sqlite3
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import diskcache

DATABASE = "cache.db"
FILES = (f"{DATABASE}-shm", f"{DATABASE}-wal", DATABASE)
LOCK_TIMEOUT = 10.0

_ABSENT = object()
_CHECKSUM_END = len('["0123456789abcdef",')
# SQLite's errors that say nothing against the database itself.
_OBSTACLES = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full, over its quota or failing",
    sqlite3.SQLITE_READONLY: "it is read-only",
    sqlite3.SQLITE_CANTOPEN: "it is read-only, or its files cannot be opened",
    sqlite3.SQLITE_BUSY: "another process keeps it locked",
    sqlite3.SQLITE_PROTOCOL: "another process keeps it locked",
}

_compact_json = json.JSONEncoder(separators=(",", ":")).encode


def seal(key: str, value: object) -> str:
    """Make the entry for a JSON value."""
    return _with_checksum(f'"{key}",{_compact_json(value)}]\n')


def unseal(entry: str) -> Any:
    """Return the value of an intact entry."""
    return json.loads(entry)[2]


def _with_checksum(rest: str) -> str:
    return f'["{hashlib.sha256(rest.encode()).hexdigest()[:16]}",{rest}'


class BadEntry(Exception):
    """An entry cannot be trusted. The message says why."""


class _TextOnly(diskcache.Disk):  # type: ignore[misc]
    """People share cache folders, so nothing is unpickled and no file that a row names is used."""

    def get(self, key: object, raw: bool) -> object:
        return key

    def fetch(self, mode: int, filename: object, value: object, read: bool) -> object:
        if mode == diskcache.core.MODE_PICKLE:
            raise BadEntry("pickled, which could run code")
        return value

    def remove(self, file_path: object) -> None:
        pass


class Database(diskcache.Cache):  # type: ignore[misc]
    """A folder's entries. Each thread that uses it has a connection of its own to close."""

    def __init__(self, folder: Path) -> None:
        try:
            super().__init__(
                folder,
                timeout=LOCK_TIMEOUT,
                disk=_TextOnly,
                eviction_policy="none",
                cull_limit=0,
                statistics=0,
                disk_min_file_size=2**40,
                sqlite_mmap_size=0,  # a mapped file that shrinks kills the process
                sqlite_cache_size=512,  # pages; the default lets a long-lived process grow by 32 MB
            )
        except BaseException:
            self.close()
            raise

    def entry(self, key: str) -> str | None:
        """Return the entry under `key`, or None. Raises `BadEntry` or `sqlite3.Error`."""
        try:
            entry = self.get(key, default=_ABSENT)
        except sqlite3.OperationalError as error:
            if hasattr(error, "sqlite_errorcode"):
                raise
            entry = None  # it is not UTF-8
        if entry is _ABSENT:
            return None
        rest = entry[_CHECKSUM_END:] if isinstance(entry, str) else ""
        if not rest.startswith(f'"{key}",') or entry != _with_checksum(rest):
            raise BadEntry("damaged")
        return str(entry)

    def write(self, entries: Mapping[str, str], replace: Container[str]) -> dict[str, Any]:
        """Add entries in one transaction. Return the values of those that were there first."""
        found_first = {}
        with self.transact():
            for key, entry in entries.items():
                if self.add(key, entry):
                    continue
                with suppress(BadEntry):
                    if key not in replace and (held := self.entry(key)):
                        found_first[key] = unseal(held)
                        continue
                self.set(key, entry)
        return found_first

    def salvage(self, folder: Path) -> None:
        """Add what the damaged database in `folder` still gives. Its files stay as they are."""
        try:
            with copy_of(folder) as damaged, self.transact():
                for key, entry in damaged._readable_entries():
                    self.add(key, entry)
        except Exception as error:
            if obstacle(error):
                raise

    def _readable_entries(self) -> Iterator[tuple[str, str]]:
        """Go through the keys from both ends, as far as the damage allows."""
        seen = set()
        for reverse in (False, True):
            with suppress(sqlite3.Error):
                for key in self.iterkeys(reverse):
                    if key in seen:
                        break
                    seen.add(key)
                    with suppress(sqlite3.Error, BadEntry):
                        if entry := self.entry(key):
                            yield key, entry


@contextmanager
def copy_of(folder: Path) -> Iterator[Database]:
    """Open a temporary copy, since diskcache writes to whatever it opens."""
    with TemporaryDirectory(prefix="tot-cache-", ignore_cleanup_errors=True) as copy:
        for name in FILES[1:]:
            with suppress(FileNotFoundError):
                shutil.copyfile(folder / name, Path(copy, name))
        with Path(copy, DATABASE).open("ab") as file:  # SQLite reads none of a file cut short
            file.truncate(2 * file.tell())
        with Database(Path(copy)) as database:
            yield database


def obstacle(error: BaseException) -> str | None:
    """Say what stands in the way of a sound database. None means that it is damaged."""
    if isinstance(error, FileExistsError | NotADirectoryError):
        return "a file stands where the folder should be"
    if isinstance(error, OSError):
        return (error.strerror or str(error)).lower()
    # diskcache hides SQLite's error behind its own, or behind that of a needless rollback.
    if error.__context__ and (isinstance(error, diskcache.Timeout) or "rollback" in str(error)):
        return obstacle(error.__context__)
    return _OBSTACLES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
