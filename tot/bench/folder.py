"""A sweep's folder: its trials, those of earlier runs, and what all runs have paid.

A stored trial never stands in for a new one, since nothing can tell whether the task has changed.
Every run makes all its trials, and the reply cache makes those free that were made before.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Literal

import filelock
from pydantic import BaseModel, ValidationError

from tot.base.errors import InputError
from tot.base.files import write_whole
from tot.bench.trials import TRIALS_FILE, Trial, scan_trials
from tot.core.budget import Budget
from tot.core.usage import Usage
from tot.engine.cap import SpendCap, Spending
from tot.engine.ledger import Amount

EARLIER_FILE = "earlier.jsonl"
SPEND_FILE = "spent.json"

_RECORD_BYTES = 512


class Spent(BaseModel, extra="forbid"):
    """What all runs in one folder have sent.

    Attributes:
        billed: The calls that were answered.
        unsure: The most dollars that calls without an answer can have cost: those in flight,
            those that a finished search cancelled, and those that a kill cut off.
    """

    format: Literal[1]
    billed: Usage = Usage()
    unsure: float = 0.0

    @classmethod
    def of(cls, spending: Spending) -> Spent:
        """Make the record of a cap's account."""
        return cls(format=1, billed=spending.billed, unsure=spending.unsure.nanodollars / 1e9)

    @classmethod
    def load(cls, folder: Path) -> Spent | None:
        """Read a folder's record, if it has one."""
        file = folder / SPEND_FILE
        try:
            return cls.model_validate_json(text) if (text := file.read_bytes()) else None
        except FileNotFoundError:
            return None
        except (OSError, ValidationError):
            raise InputError(f"{file} is no sweep's count of spending; move it away") from None


class TrialLog:
    """Writes one run's trials. The first of them sends the last run's to the earlier file."""

    def __init__(self, folder: Path) -> None:
        self._file, self._earlier = folder / TRIALS_FILE, folder / EARLIER_FILE
        self._known: set[int] = set()
        self._timings: dict[int, tuple[float, bool]] = {}
        self._written: set[int] = set()
        for file in (self._earlier, self._file):
            is_ours = set()
            for line, trial in scan_trials(file) if file.exists() else ():
                is_ours.add(isinstance(trial, Trial) or line.startswith('{"format":1,"key"'))
                if isinstance(trial, Trial):
                    self._known.add(_place(trial))
                    self._timings[_outcome(trial)] = trial.seconds, trial.warm
            if is_ours == {False}:
                raise InputError(f"{file} holds no trials of a sweep; use another folder")

    def had(self, trial: Trial) -> bool:
        """Tell whether an earlier run made a trial of this method, problem and seed."""
        return _place(trial) in self._known

    def add(self, trial: Trial) -> Trial:
        """Write a trial at once, and return it. A replay keeps the time of its first run."""
        if not self._written and self._file.exists():
            with self._earlier.open("a", encoding="utf-8") as earlier:
                earlier.writelines(line.rstrip("\n") + "\n" for line, _ in scan_trials(self._file))
                earlier.flush()
                os.fsync(earlier.fileno())
            self._file.unlink()
        self._written.add(outcome := _outcome(trial))
        if trial.warm and outcome in self._timings:
            seconds, warm = self._timings[outcome]
            trial = trial.model_copy(update={"seconds": seconds, "warm": warm})
        with self._file.open("a", encoding="utf-8") as text:
            text.write(trial.model_dump_json() + "\n")
        return trial

    def close(self) -> None:
        """Leave in the earlier file only what this run did not repeat."""
        if not self._earlier.exists():
            return
        lines = [
            line
            for line, trial in scan_trials(self._earlier)
            if not isinstance(trial, Trial) or _outcome(trial) not in self._written
        ]
        if lines:
            write_whole(self._earlier, "".join(lines))
        else:
            self._earlier.unlink()


def _place(trial: Trial) -> int:
    return hash((trial.method, trial.problem, trial.seed))


def _outcome(trial: Trial) -> int:
    return hash(trial.model_dump_json(exclude={"key", "position", "seconds", "warm", "rules"}))


@contextmanager
def open_folder(folder: Path, dollars: float | None) -> Iterator[tuple[TrialLog, SpendCap]]:
    """Keep other sweeps out of a folder. Give its log, and a cap that counts on from its sum."""

    @contextmanager
    def account() -> Iterator[Spending]:
        yield spending
        # One small write in place: quick enough for every call, and whole after any kill.
        record = Spent.of(spending).model_dump_json().ljust(_RECORD_BYTES - 1)
        with suppress(OSError):  # a full disk must not cost the reply that has just come
            file.seek(0)
            file.write(record.encode() + b"\n")

    with ExitStack() as exits:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            exits.enter_context(filelock.FileLock(folder / ".lock").acquire(blocking=False))
        except filelock.Timeout:
            raise InputError(f"another sweep is running in {folder}; use another folder") from None
        except OSError as error:
            raise InputError(f"cannot keep trials in {folder}: {error.strerror}") from None
        log = TrialLog(folder)
        exits.callback(log.close)
        spent = Spent.load(folder) or Spent(format=1)
        if dollars is not None and spent.billed.cost is None:
            raise InputError(
                f"earlier runs in {folder} used a model with no price, so what they spent is "
                f"unknown. Use another folder, or delete {SPEND_FILE} there to count from 0."
            )
        spending = Spending(spent.billed, Amount(nanodollars=round(spent.unsure * 1e9)))
        (folder / SPEND_FILE).touch()
        file = exits.enter_context(FileIO(folder / SPEND_FILE, "r+"))
        yield log, SpendCap(Budget(dollars=dollars), account)
