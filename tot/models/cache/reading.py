"""Reading diskcache's table directly.

diskcache writes whenever it opens, so it cannot serve a read-only folder or a full disk. It also
unpickles what it finds, and people share cache folders.
"""

import mmap
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from tot.models.cache.entries import ENTRY, is_intact

DATABASE = "cache.db"
LOG = f"{DATABASE}-wal"
FILES = (f"{DATABASE}-shm", LOG, DATABASE)
LOCK_TIMEOUT = 10.0

_PICKLED = 4  # diskcache's storage mode
_MOST_UNREADABLE_ROWS = 100_000


class BadEntry(Exception):
    """An entry cannot be trusted. The message says why."""


def is_damage(error: BaseException) -> bool:
    """Tell whether an error means a corrupt database, as opposed to a full or locked one."""
    code = getattr(error, "sqlite_errorcode", None)
    if code is None:
        # diskcache trips over garbled settings, and sqlite3 over garbled text.
        return isinstance(error, sqlite3.Error | ValueError | TypeError | LookupError)
    return code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def connect(directory: Path) -> sqlite3.Connection:
    """Open a folder's database for reading, from any thread."""
    try:
        return _connect(directory, "mode=rw")
    except sqlite3.OperationalError:
        # There is no room or no right to make SQLite's shared-memory file, so do without locks.
        if not (directory / LOG).exists():
            return _connect(directory, "immutable=1&mode=ro")
        return _connect(directory, "mode=ro&vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE")


def sqlite_uri(path: PurePath) -> str:
    """Like `as_uri`, but with a Windows share's server in the path: SQLite refuses any host."""
    location = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{location}" if location.startswith("/") else f"file:///{location}"


def _connect(directory: Path, options: str, *pragmas: str) -> sqlite3.Connection:
    uri = f"{sqlite_uri((directory / DATABASE).absolute())}?{options}"
    connection = sqlite3.connect(uri, uri=True, timeout=LOCK_TIMEOUT, check_same_thread=False)
    connection.text_factory = lambda data: data.decode(errors="replace")
    try:
        for statement in (*pragmas, "SELECT count(*) FROM sqlite_master"):
            connection.execute(statement).fetchall()
    except BaseException:
        connection.close()
        raise
    return connection


def select(connection: sqlite3.Connection, query: str, *values: object) -> list[Any]:
    """Run a query on the table of entries, which whoever makes the database may not have added."""
    try:
        return connection.execute(query, values).fetchall()
    except sqlite3.OperationalError as error:
        if str(error).startswith("no such table"):
            return []
        raise


def read_entry(connection: sqlite3.Connection, key: str) -> str | None:
    """Return the entry under `key`, or None. Raises `BadEntry` or `sqlite3.Error`."""
    rows = select(connection, "SELECT mode, value FROM Cache WHERE key = ? AND raw = 1", key)
    if not rows:
        return None
    mode, entry = rows[0]
    if mode == _PICKLED:
        raise BadEntry("pickled, which could run code")
    if not isinstance(entry, str) or not is_intact(key, entry):
        raise BadEntry("damaged")
    return entry


def has_any_between(connection: sqlite3.Connection, first: str, last: str) -> bool:
    """Tell whether any key lies in a range, its ends included. Raises `sqlite3.Error`."""
    query = "SELECT 1 FROM Cache WHERE key BETWEEN ? AND ? LIMIT 1"
    return bool(select(connection, query, first, last))


def salvage(directory: Path) -> Iterator[tuple[str, str]]:
    """Yield every intact entry of a damaged database, with its key. Some may come twice."""
    for source in (_rows(directory), _scan(directory / LOG), _scan(directory / DATABASE)):
        yield from ((key, entry) for key, entry in source if is_intact(key, entry))


def _rows(directory: Path) -> Iterator[tuple[str, str]]:
    """Step over the broken pages. Only this way finds the entries that span several pages."""
    query = "SELECT rowid, key, value FROM Cache WHERE rowid > ? ORDER BY rowid LIMIT 1"
    lenient = "PRAGMA writable_schema = ON"  # or SQLite refuses a file that is cut short
    with (
        suppress(sqlite3.Error, ValueError),
        closing(_connect(directory, "mode=ro", lenient)) as db,
    ):
        position = unreadable = 0
        while unreadable < _MOST_UNREADABLE_ROWS:
            try:
                row = db.execute(query, (position,)).fetchone()
            except sqlite3.DatabaseError:
                position, unreadable = position + 1, unreadable + 1
                continue
            if row is None:
                return
            position = max(position + 1, row[0])
            if isinstance(row[1], str) and isinstance(row[2], str):
                yield row[1], row[2]


def _scan(path: Path) -> Iterator[tuple[str, str]]:
    """Find entries in a file's bytes. With its first page damaged, SQLite would read none."""
    with (
        suppress(OSError, ValueError),  # missing or empty
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        position = 0
        while match := ENTRY.search(data, position):
            position = match.end()
            yield match[1].decode(), match[0].decode()
