"""One folder's database: opening it, writing to it, and rebuilding it when it is damaged."""

import sqlite3
import threading
import time
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import diskcache

from tot.models.cache import reading
from tot.models.cache.reading import DATABASE, FILES, LOCK_TIMEOUT, BadEntry

DAMAGED, SALVAGED = "damaged-", "salvaged-"
_SALVAGED_AT_ONCE = 1_000
_ROWS_A_STATEMENT = 32  # SQLite keeps a compiled statement for each size

_INSERT = "INSERT OR IGNORE INTO Cache (store_time, access_time, raw, mode, key, value) VALUES "
_OVERWRITE = "UPDATE Cache SET mode = 1, filename = NULL, value = ? WHERE key = ? AND raw = 1"


class _Writer(diskcache.Cache):  # type: ignore[misc]
    """diskcache makes the tables. We fill them, so it never unpickles or opens a file."""

    def __init__(self, directory: Path) -> None:
        try:
            super().__init__(
                str(directory),
                timeout=LOCK_TIMEOUT,
                eviction_policy="none",
                cull_limit=0,
                disk_min_file_size=2**40,
                sqlite_mmap_size=0,  # a mapped file that shrinks kills the process
                sqlite_cache_size=512,  # pages; the default lets a long-lived process grow by 32 MB
            )
        except BaseException:
            self.close()
            raise

    def execute(self, statement: str, values: Sequence[object] = ()) -> int:
        """Run a statement, and count the rows that it changed."""
        return int(self._sql(statement, values).rowcount)

    def add_new(self, entries: Mapping[str, str]) -> int:
        """Add the entries whose keys are free, and count them.

        Many share a statement, since after each this thread must wait for the interpreter.
        """
        added, pairs, now = 0, iter(entries.items()), time.time()
        while some := list(islice(pairs, _ROWS_A_STATEMENT)):
            rows = ",".join(["(?1, ?1, 1, 1, ?, ?)"] * len(some))
            added += self.execute(_INSERT + rows, [now, *chain(*some)])
        return added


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

    def has_any_between(self, first: str, last: str) -> bool:
        """Tell whether any key lies in a range. Raises `sqlite3.Error`."""
        with self._reading:
            return bool(self._reader and reading.has_any_between(self._reader, first, last))

    def write(self, entries: Mapping[str, str], *, replace: Container[str] = ()) -> dict[str, str]:
        """Add entries in one transaction. Return any that were there first, which stay."""
        found_first = {}
        writer = self._writer
        if writer is None or self._inode() != self._opened:  # cleared or rebuilt meanwhile
            writer = self._open_writer()
        try:
            writer.execute("BEGIN IMMEDIATE")
            if writer.add_new(entries) < len(entries):
                for key, entry in entries.items():
                    if key in replace or (held := self._held(key)) is None:
                        writer.execute(_OVERWRITE, (entry, key))
                    elif held != entry:
                        found_first[key] = held
            writer.execute("COMMIT")
        except Exception:
            self._close_writer()  # which rolls back
            raise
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
            while some := dict(islice(entries, _SALVAGED_AT_ONCE)):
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
