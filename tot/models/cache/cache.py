"""The cache as an event loop uses it. No fault of the disk is raised: each becomes a note."""

import sqlite3
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tot.base.threads import Signal
from tot.models.cache.entries import seal, unseal
from tot.models.cache.reading import BadEntry, is_damage
from tot.models.cache.store import Store

_SECONDS_BETWEEN_FAILED_WRITES = 1.0


class Write(NamedTuple):
    """One transaction, which several callers may share.

    Attributes:
        done: Comes when the values are on disk, or cannot be.
        found_first: By then, the values that another process had stored under those keys.
    """

    done: Signal
    found_first: dict[str, Any]


class Cache:
    """One cache folder. Reads are quick enough for the event loop; the rest has its own thread.

    That thread finishes what it was given, however the task that gave it is cancelled.

    Attributes:
        notes: The faults met so far, worded for the user.
    """

    def __init__(self, directory: Path, *, create: bool = True) -> None:
        self.directory = directory
        self.notes: tuple[str, ...] = ()
        self._store = Store(directory)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="tot-cache")
        self._lock = threading.Lock()
        self._unwritten: dict[str, str] = {}
        self._replacing: set[str] = set()
        self._next_write: Write | None = None
        self._write_after = 0.0
        self._rebuilding: Signal | None = None
        self._rebuilt = False
        self._opening = self._start(lambda: self._open(create))

    async def opened(self) -> None:
        """Wait until `get` can be used."""
        await self._opening.wait()

    async def get(self, key: str) -> Any:
        """Return the JSON value under `key`, or None. This waits only for a rebuild."""
        try:
            entry = self._unwritten.get(key) or self._store.read(key)
        except BadEntry as why:
            self._note(f"An entry of the cache in {self.directory} was refused: it is {why}.")
            return None
        except (sqlite3.Error, ValueError) as error:
            if self._rebuilt or not is_damage(error):
                self._note(f"The cache in {self.directory} cannot be read: {_cause(error)}.")
                return None
            cause, entry = _cause(error), None
            self._rebuilding = self._rebuilding or self._start(lambda: self._rebuild(cause))
        if entry is None and (rebuilding := self._rebuilding):
            await rebuilding.wait()
            self._rebuilding = None
            return await self.get(key)
        return None if entry is None else unseal(entry)

    def may_hold(self, keys: Sequence[str]) -> bool:
        """Tell with one read whether `get` could find any of some keys that sort together."""
        if self._rebuilding or any(map(self._unwritten.__contains__, keys)):
            return True
        try:
            return self._store.has_any_between(min(keys), max(keys))
        except (sqlite3.Error, ValueError):
            return True  # `get` deals with the fault

    def put(self, values: Mapping[str, Any], *, replace: bool = False) -> Write:
        """Start to store JSON values."""
        entries = {key: seal(key, value) for key, value in values.items()}
        with self._lock:
            self._unwritten.update(entries)
            self._replacing.update(entries if replace else ())
            # Everything that arrives during one transaction shares the next.
            if self._next_write is None:
                found: dict[str, Any] = {}
                self._next_write = Write(self._start(lambda: self._write(found)), found)
            return self._next_write

    def close(self) -> Signal:
        """Start to write what is left and to close. The signal comes when that is done."""
        closed = self._start(self._close)
        self._thread.shutdown(wait=False)
        return closed

    def _start(self, work: Callable[[], None]) -> Signal:
        done = Signal()
        self._thread.submit(work).add_done_callback(lambda _: done.set())
        return done

    def _open(self, create: bool) -> None:
        try:
            self._store.open(create=create)
            self._store.salvage()
        except Exception as error:
            if is_damage(error):
                self._rebuild(_cause(error))
            else:
                self._note(f"The cache in {self.directory} cannot be opened: {_cause(error)}.")

    def _write(self, found_first: dict[str, Any]) -> None:
        with self._lock:
            self._next_write = None
            if not self._unwritten or time.monotonic() < self._write_after:
                return
            batch = dict(self._unwritten)
        try:
            held = self._store.write(batch, replace=self._replacing)
        except Exception as error:
            if is_damage(error) and not self._rebuilt:
                self._rebuild(_cause(error))
                self._write(found_first)
                return
            self._write_after = time.monotonic() + _SECONDS_BETWEEN_FAILED_WRITES
            self._note(
                f"The cache in {self.directory} cannot be written: {_cause(error)}. Until it can, "
                "new replies are only in memory, and a rerun would pay for them again. Mend that, "
                "or choose another cache_dir (--cache-dir)."
            )
            return
        found_first.update((key, unseal(entry)) for key, entry in held.items())
        with self._lock:
            for key, entry in batch.items():
                if self._unwritten[key] is entry:
                    del self._unwritten[key]

    def _rebuild(self, cause: str) -> None:
        if self._rebuilt:
            return
        damaged = f"The cache database in {self.directory} is damaged: {cause}."
        try:
            self._store.set_aside()
            self._store.open(create=True)
            self._store.salvage()
            self._note(f"{damaged} It was set aside there, and its intact entries were kept.")
        except Exception as error:
            self._note(f"{damaged} It cannot be rebuilt: {_cause(error)}.")
            with suppress(sqlite3.Error, OSError, ValueError):  # part of it may still be readable
                self._store.open(create=False)
        self._rebuilt = True

    def _close(self) -> None:
        self._write_after = 0.0
        self._write({})
        with suppress(Exception):  # a nearly full disk may have room for some of them
            for entry in self._unwritten.items():
                self._store.write(dict([entry]), replace=self._replacing)
        self._store.close()

    def _note(self, text: str) -> None:
        with self._lock:
            if text not in self.notes:
                self.notes += (text,)


def _cause(error: Exception) -> str:
    if isinstance(error, FileExistsError | NotADirectoryError):
        return "a file stands where the folder should be"
    if isinstance(error, OSError):
        return (error.strerror or str(error)).lower()
    return {
        sqlite3.SQLITE_FULL: "the disk is full",
        sqlite3.SQLITE_IOERR: "the disk is full, over its quota or failing",
        sqlite3.SQLITE_READONLY: "it is read-only",
        sqlite3.SQLITE_CANTOPEN: "it is read-only, or its files cannot be opened",
        sqlite3.SQLITE_BUSY: "another process keeps it locked",
    }.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, str(error))
