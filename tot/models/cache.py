"""The reply cache: JSON values under hash keys, on disk, never evicted."""

import hashlib
import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import platformdirs

from tot.base.errors import InputError
from tot.base.threads import Signal
from tot.models.database import DATABASE, FILES, BadEntry, Database, copy_of, obstacle, seal, unseal

FORMAT_VERSION = 1
_SECONDS_BETWEEN_FAILED_WRITES = 1.0

_sorted_json = json.JSONEncoder(sort_keys=True).encode


def cache_key(*parts: object) -> str:
    """Hash JSON values, with the format version."""
    return hashlib.sha256(_sorted_json([FORMAT_VERSION, *parts]).encode()).hexdigest()


class Cache:
    """One cache folder, as one event loop uses it. A fault of the disk becomes a note.

    Reads are quick enough for the loop. The rest has its own thread, which finishes what it was
    given, however the task that gave it is cancelled.

    Attributes:
        notes: The faults met so far, worded for the user.
        found_first: The values that another process had stored under keys that were put.
    """

    def __init__(self, directory: Path, *, create: bool = True) -> None:
        self.directory = directory
        self.notes: tuple[str, ...] = ()
        self.found_first: dict[str, Any] = {}
        self._database: Database | None = None
        self._read_by_loop: Database | None = None
        self._inode: int | None = None  # of the file that was opened
        self._is_writable = False
        self._exits = ExitStack()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="tot-cache")
        self._lock = threading.Lock()
        self._unwritten: dict[str, str] = {}
        self._replacing: set[str] = set()
        self._next_write: Signal | None = None
        self._write_after = 0.0
        self._rebuilt = False
        self._opening = self._start(lambda: self._open(create))

    async def opened(self) -> None:
        """Wait until `get` can be used."""
        await self._opening.wait()

    def get(self, key: str) -> Any:
        """Return the JSON value under `key`, or None. Damage is repaired by the next write."""
        try:
            if (entry := self._unwritten.get(key)) is None:
                database = self._read_from(self._database)
                entry = None if database is None else database.entry(key)
        except BadEntry as why:
            self._note(f"An entry of the cache in {self.directory} was refused: it is {why}.")
        except (sqlite3.Error, ValueError) as error:
            self._note(f"The cache database in {self.directory} cannot be read: {_cause(error)}.")
        else:
            return None if entry is None else unseal(entry)
        return None

    def put(self, values: Mapping[str, Any], *, replace: bool = False) -> Signal:
        """Start to store JSON values. The signal comes when they are on disk, or cannot be."""
        entries = {key: seal(key, value) for key, value in values.items()}
        with self._lock:
            self._unwritten.update(entries)
            self._replacing.update(entries if replace else ())
            # Everything that arrives during one transaction shares the next.
            self._next_write = self._next_write or self._start(self._write)
            return self._next_write

    def close(self) -> Signal:
        """Start to write what is left and to close. The signal comes when that is done."""
        self._read_from(None)
        closed = self._start(self._close)
        self._thread.shutdown(wait=False)
        return closed

    def _read_from(self, database: Database | None) -> Database | None:
        """Close the loop's connection to any other database, which no other thread can do."""
        if self._read_by_loop is not None and self._read_by_loop is not database:
            self._read_by_loop.close()
        self._read_by_loop = database
        return database

    def _start(self, work: Callable[[], None]) -> Signal:
        done = Signal()
        self._thread.submit(work).add_done_callback(lambda _: done.set())
        return done

    def _open(self, create: bool) -> None:
        try:
            if create or _own_files(self.directory):
                self._connect(make_private=create or _inode(self.directory) is None)
        except Exception as error:
            if not obstacle(error):
                self._rebuild(_cause(error))
                return
            try:
                self._database = self._exits.enter_context(copy_of(self.directory))
            except Exception:
                self._note(f"The cache in {self.directory} cannot be opened: {_cause(error)}.")

    def _connect(self, *, make_private: bool = True) -> Database:
        if make_private:
            _make_private(self.directory)
        self._is_writable, self._inode = False, _inode(self.directory)
        self._disconnect()
        self._database = database = Database(self.directory)
        self._is_writable = True
        # A folder keeps this name until its entries are back, in case the process is killed.
        for aside in self.directory.glob("damaged-[0-9]*"):
            database.salvage(aside)
            with suppress(FileNotFoundError):
                aside.rename(aside.with_name(aside.name.replace("damaged", "salvaged")))
        return database

    def _write(self) -> None:
        with self._lock:
            self._next_write = None
            if not self._unwritten or time.monotonic() < self._write_after:
                return
            batch = dict(self._unwritten)
        try:
            self.found_first.update(self._writable().write(batch, self._replacing))
        except Exception as error:
            self._disconnect()
            if not (self._rebuilt or obstacle(error)):
                self._rebuild(_cause(error))
                self._write()
                return
            self._write_after = time.monotonic() + _SECONDS_BETWEEN_FAILED_WRITES
            self._note(
                f"The cache in {self.directory} cannot be written: {_cause(error)}. Until it can, "
                "new replies are only in memory, and a rerun would pay for them again. Fix that, "
                "or choose another cache_dir (--cache-dir)."
            )
            return
        with self._lock:
            for key, entry in batch.items():
                if self._unwritten[key] is entry:
                    del self._unwritten[key]

    def _writable(self) -> Database:
        """Connect again if the file could not be written, or has been cleared or set aside."""
        if self._database is None or not self._is_writable or _inode(self.directory) != self._inode:
            return self._connect()
        return self._database

    def _rebuild(self, cause: str) -> None:
        """Set the damaged file aside, unless another process just has, and start a new one."""
        self._rebuilt = True
        damaged = f"The cache database in {self.directory} is damaged: {cause}."
        try:
            self._disconnect()
            if _inode(self.directory) == self._inode:
                (aside := self.directory / f"damaged-{time.time_ns()}").mkdir(mode=0o700)
                for name in FILES:
                    with suppress(FileNotFoundError):
                        (self.directory / name).rename(aside / name)
            self._connect()
            self._note(f"{damaged} It was set aside there, and what could be read was kept.")
        except Exception as error:
            self._note(f"{damaged} It cannot be rebuilt: {_cause(error)}.")

    def _close(self) -> None:
        with self._exits:
            self._write_after = 0.0
            self._write()
            with suppress(Exception):  # a nearly full disk may have room for some of them
                for key, entry in self._unwritten.items():
                    self._writable().write({key: entry}, self._replacing)
            self._disconnect()

    def _disconnect(self) -> None:
        """Close this thread's connection. diskcache opens another when it needs one."""
        if self._database is not None:
            self._database.close()

    def _note(self, text: str) -> None:
        with self._lock:
            if text not in self.notes:
                self.notes += (text,)


def _inode(folder: Path) -> int | None:
    try:
        return (folder / DATABASE).stat().st_ino
    except FileNotFoundError:
        return None


def _make_private(folder: Path) -> None:
    """Create a cache that only its owner can read. A mode that someone has chosen stays."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if _inode(folder) is None:
        (folder / DATABASE).touch(0o600)  # SQLite gives its other files the same mode
    for file in _own_files(folder):
        with suppress(OSError):
            if file.stat().st_mode & 0o777 == 0o644:  # SQLite's default
                file.chmod(0o600)


def _own_files(folder: Path) -> list[Path]:
    aside = [*folder.glob("damaged-[0-9]*"), *folder.glob("salvaged-[0-9]*")]
    return [file for each in (*aside, folder) for name in FILES if (file := each / name).exists()]


def _cause(error: BaseException) -> str:
    return obstacle(error) or str(error)


@dataclass(frozen=True, slots=True)
class CacheInfo:
    """What a cache folder holds.

    Attributes:
        directory: The folder.
        entries: How many samples, tool results and facts about servers;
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
        size = sum(file.stat().st_size for file in _own_files(folder))
        if _inode(folder) is None:
            return CacheInfo(folder, 0, size)
    except OSError as error:
        raise InputError(f"cannot read the cache in {folder}: {error.strerror}") from None
    for opening in (Database, copy_of):
        try:
            with opening(folder) as database:
                return CacheInfo(folder, len(database), size)
        except Exception as error:
            problem = _cause(error)
    return CacheInfo(folder, None, size, problem)


def clear_cache(directory: str | PathLike[str] | None = None) -> CacheInfo:
    """Delete a cache, and return what it held. Other files in its folder stay."""
    held = describe_cache(directory)
    try:
        for file in _own_files(held.directory):
            file.unlink(missing_ok=True)
            if file.parent != held.directory and not any(file.parent.iterdir()):
                file.parent.rmdir()
    except OSError as error:
        raise InputError(f"cannot clear the cache in {held.directory}: {error.strerror}") from None
    return held
