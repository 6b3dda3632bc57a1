"""One folder's database: opening it, writing to it, and rebuilding it when it is damaged."""

import sqlite3
import threading
import time
from collections.abc import Container, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import diskcache

from tot.models.cache import reading
from tot.models.cache.reading import DATABASE, FILES, LOCK_TIMEOUT, BadEntry

DAMAGED, SALVAGED = "damaged-", "salvaged-"
_SALVAGED_AT_ONCE = 1_000


class _TextOnlyDisk(diskcache.Disk):  # type: ignore[misc]
    """Never unpickles, and never touches a file that a row names."""

    def get(self, key: Any, raw: bool) -> Any:
        return key

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> Any:
        return value

    def remove(self, file_path: str) -> None:
        pass


class _Writer(diskcache.Cache):  # type: ignore[misc]
    def __init__(self, directory: Path) -> None:
        try:
            super().__init__(
                str(directory),
                timeout=LOCK_TIMEOUT,
                disk=_TextOnlyDisk,
                eviction_policy="none",
                cull_limit=0,
                disk_min_file_size=2**40,
                sqlite_mmap_size=0,  # a mapped file that shrinks kills the process
                sqlite_cache_size=512,  # pages; the default lets a long-lived process grow by 32 MB
            )
        except BaseException:
            self.close()
            raise


class Store:
    """A database of entries. `read` is for any thread; the rest blocks, and belongs to one."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._reader: sqlite3.Connection | None = None
        self._reading = threading.Lock()
        self._writer: _Writer | None = None
        self._opened: int | None = None

    def open(self, *, create: bool) -> None:
        """Open the database for reading. Without `create`, a missing one is just empty."""
        if create and self._inode() is None:
            self._open_writer()
        else:
            self._open_reader()

    def read(self, key: str) -> str | None:
        """Return the entry under `key`, or None. Raises `BadEntry` or `sqlite3.Error`."""
        with self._reading:
            return reading.read_entry(self._reader, key) if self._reader else None

    def write(
        self, entries: Iterable[tuple[str, str]], *, replace: Container[str] = ()
    ) -> dict[str, str]:
        """Add entries in one transaction. Return any that were there first, which stay."""
        found_first = {}
        writer = self._writer
        if writer is None or self._inode() != self._opened:  # cleared or rebuilt meanwhile
            writer = self._open_writer()
        try:
            with writer.transact():
                for key, entry in entries:
                    if key in replace or (held := self._held(key)) is None:
                        writer.set(key, entry)
                    elif held != entry:
                        found_first[key] = held
        except Exception as error:
            self._close_writer()
            raise _first_cause(error) from None
        return found_first

    def set_aside(self) -> None:
        """Move a damaged database into a folder of its own, unless another process just has."""
        self.close()
        if self._inode() == self._opened:
            aside = self.directory / f"{DAMAGED}{time.time_ns()}"
            aside.mkdir()
            for name in FILES:
                with suppress(FileNotFoundError):
                    (self.directory / name).rename(aside / name)

    def salvage(self) -> None:
        """Copy back what is intact in those folders. After a kill, the next call starts again."""
        for aside in sorted(self.directory.glob(f"{DAMAGED}[0-9]*")):
            entries = reading.salvage(aside)
            while some := list(islice(entries, _SALVAGED_AT_ONCE)):
                self.write(some)
            with suppress(FileNotFoundError):
                aside.rename(aside.with_name(aside.name.replace(DAMAGED, SALVAGED)))

    def close(self) -> None:
        """Close both connections."""
        self._swap_reader(None)
        self._close_writer()

    def _open_writer(self) -> _Writer:
        self._close_writer()
        self.directory.mkdir(parents=True, exist_ok=True)
        self._opened = self._inode()
        self._writer = _Writer(self.directory)
        self._open_reader()  # one that had to do without locks would never see these writes
        return self._writer

    def _open_reader(self) -> None:
        self._opened = self._inode()
        self._swap_reader(None if self._opened is None else reading.connect(self.directory))

    def _swap_reader(self, reader: sqlite3.Connection | None) -> None:
        with self._reading:
            old, self._reader = self._reader, reader
        if old is not None:
            old.close()

    def _close_writer(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()

    def _held(self, key: str) -> str | None:
        try:
            return self.read(key)
        except BadEntry:
            return None

    def _inode(self) -> int | None:
        try:
            return (self.directory / DATABASE).stat().st_ino
        except FileNotFoundError:
            return None


def _first_cause(error: Exception) -> Exception:
    """diskcache hides SQLite's error behind its own Timeout, or behind a failed rollback."""
    hides = isinstance(error, diskcache.Timeout) or "cannot rollback" in str(error)
    return error.__context__ if hides and isinstance(error.__context__, sqlite3.Error) else error
