"""What counts against the cap, in a file that processes share and that outlasts them."""

import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Literal

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import TypeAdapter

from tot.base.errors import InputError
from tot.core.budget import Budget
from tot.core.usage import Usage
from tot.engine.cap import SpendCap, Spending
from tot.engine.ledger import NOTHING, Amount

_ROLL_CALL_SECONDS = 0.5


@dataclass(slots=True)
class _CapRow:
    """The file's one row. `in_flight` is by seat, and is a part of `unsure`."""

    format: Literal[1] = 1
    billed: Usage = field(default_factory=Usage)
    unsure: Amount = NOTHING
    in_flight: dict[int, Amount] = field(default_factory=dict)


_CAP_ROW = TypeAdapter(_CapRow)


def spend_cap(limit: Budget, file: str | PathLike[str] | None) -> SpendCap:
    """Return a cap that counts on from what a file holds; with no file, from 0 and in memory."""
    cap = SpendCap(limit, None if file is None else SharedAccount(Path(file)))
    if limit.dollars is not None and cap.total.cost is None:
        raise InputError(
            f"{file} counts calls to a model with no price, so what they cost is unknown. "
            "Use another file, or cap tokens."
        )
    return cap


class SharedAccount:
    """The account of a `SpendCap`, in SQLite. A change takes too little time to leave the loop.

    Each process takes a seat, which is a lock that the system frees when the process dies. The
    others then stop waiting for its calls, which stay counted at their worst case.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._threads = threading.Lock()
        self._next_roll_call = 0.0
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            weakref.finalize(self, self._database.close)
            with FileLock(f"{path}.lock"):  # SQLite does not wait its turn to change the mode
                self._prepare()
            self._seat, self._seat_lock = next(self._free_seats())
            with self() as spending:
                spending.in_flight = NOTHING  # the seat's last holder is dead
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"cannot keep the cap in {path}: {error}") from None

    @contextmanager
    def __call__(self) -> Iterator[Spending]:
        """Lend out the spending for one change, or raise `OSError`."""
        try:
            with self._threads, self._database as database:
                database.execute("BEGIN IMMEDIATE")
                (before,) = database.execute("SELECT record FROM spending").fetchone() or [b""]
                record = _CAP_ROW.validate_json(before)
                self._forget_the_dead(record.in_flight)
                own = record.in_flight.pop(self._seat, NOTHING)
                elsewhere = Amount(*map(sum, zip(*record.in_flight.values(), strict=True)))
                yield (spending := Spending(record.billed, record.unsure, own, elsewhere))
                record.billed, record.unsure = spending.billed, spending.unsure
                record.in_flight[self._seat] = spending.in_flight
                database.execute("UPDATE spending SET record = ?", [_CAP_ROW.dump_json(record)])
        except ValueError:
            raise OSError("its record is damaged, or of a later release") from None
        except sqlite3.Error as error:
            raise OSError(str(error)) from None

    def _prepare(self) -> None:
        tables = {name for (name,) in self._database.execute("SELECT name FROM sqlite_master")}
        if tables - {"spending"}:
            raise OSError("it is another program's database")
        # A commit survives the process. Only a power cut can lose the last ones.
        self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        self._database.execute("CREATE TABLE IF NOT EXISTS spending AS SELECT '{}' AS record")

    def _lock_of(self, seat: int) -> BaseFileLock:
        return FileLock(f"{self._path}.{seat}.lock", blocking=False, thread_local=False)

    def _free_seats(self) -> Iterator[tuple[int, BaseFileLock]]:
        for seat in count():
            with suppress(Timeout):
                (lock := self._lock_of(seat)).acquire()
                yield seat, lock

    def _forget_the_dead(self, in_flight: dict[int, Amount]) -> None:
        if time.monotonic() >= self._next_roll_call:
            self._next_roll_call = time.monotonic() + _ROLL_CALL_SECONDS
            for seat in in_flight.keys() - {self._seat}:
                with suppress(Timeout), self._lock_of(seat):
                    del in_flight[seat]
