"""A sweep's folder: its trials, those of earlier runs, and what all runs have paid.

A stored trial never stands in for a new one, since nothing can tell whether the task has changed.
Every run makes all its trials, and the reply cache makes those free that were made before.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any, Literal

import filelock
from pydantic import BaseModel, ConfigDict, ValidationError

from tot.base.errors import InputError
from tot.base.files import write_whole
from tot.core.budget import Budget
from tot.core.usage import Usage
from tot.engine.cap import SpendCap, Spending
from tot.engine.ledger import Amount

FORMAT_VERSION = 1
TRIALS_FILE = "trials.jsonl"
EARLIER_FILE = "earlier.jsonl"
SPEND_FILE = "spent.json"

_RECORD_BYTES = 512
_LONGEST_LINE = 2**24


class Trial(BaseModel):
    """One method on one problem with one seed: a line of the trials file."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    format: Literal[1]
    """The version of this record's layout."""
    key: str
    """Tells it from the other trials of its sweep."""
    method: str
    """The method's label."""
    position: int = 0
    """The method's place in the table."""
    is_baseline: bool = False
    """Whether the method answers without a tree."""
    model: str
    """The model's name."""
    problem: str
    """The problem's id."""
    seed: int
    """The seed."""
    correct: bool | None
    """Whether the one answer returned is right; None after an error."""
    error: str | None = None
    """Why the trial failed. It then counts neither as right nor as wrong."""
    title: str = ""
    """The problem in a line."""
    answer: str | None = None
    """The one answer returned."""
    any_correct: bool = False
    """Whether any candidate is right."""
    scores: dict[str, float] = {}
    """The grader's finer measures."""
    failed_step: int | None = None
    """The step at which the search lost its last chance, where the task can tell."""
    stop_reason: str | None = None
    """As in `Result`."""
    usage: Usage = Usage()
    """What the search used, as if nothing had been cached, and without its grading."""
    seconds: float = 0.0
    """How long the search took."""
    warm: bool = False
    """Some replies came from the cache, so `seconds` is less than a first run would take."""
    unparsed: int = 0
    """Replies that were empty, or that nothing could be read from."""
    failed_calls: int = 0
    """Calls that failed for good, each at the cost of one branch."""
    outage: bool = False
    """Some call failed in a way that may pass, so a rerun may come out differently."""
    expected: Any = None
    """The answer key, if there is one."""
    notes: list[str] = []
    """As in `Result`."""
    rules: int = 0
    """In some stored trials, the edition of the grading rules. Nothing depends on it."""
    share: float | None = None
    """As in `Result`: the winner's share of the vote, if there was one."""
    shares: dict[str, float] = {}
    """As in `Result`: each field's share, for a typed answer."""
    escalates_to: str | None = None
    """The name of the model that the method's `escalate` gives."""
    escalated: bool = False
    """Whether a cascade's second model gave the answer."""
    value: float | None = None
    """As in `Result`: the answer's metric, if the task has one."""
    evaluations: int = 0
    """As in `Result`."""
    equal_cost_of: str | None = None
    """The label of the search whose cost this method was given, on this problem and seed."""


def read_trials(path: str | os.PathLike[str]) -> Iterator[Trial]:
    """Read a trials file, or a sweep's folder, a line at a time. A torn last line is skipped."""
    file = Path(path) / TRIALS_FILE if Path(path).is_dir() else Path(path)
    for line, trial in scan_trials(file):
        if isinstance(trial, Trial):
            yield trial
        elif line.endswith("\n") or not line.startswith("{"):
            raise trial


def scan_trials(file: Path) -> Iterator[tuple[str, Trial | InputError]]:
    """Give each line of a file with its trial, or with what is wrong with it."""
    try:
        with file.open("rb") as start:
            encoding = json.detect_encoding(start.read(4))
        with file.open(encoding=encoding, errors="replace") as text:
            for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
                if line.strip():
                    yield line, _parse(line, f"{file}, line {number}")
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None


def _parse(line: str, where: str) -> Trial | InputError:
    try:
        return Trial.model_validate_json(line)
    except ValidationError as error:
        fault = error.errors()[0]
    if fault["loc"] == ("format",) and isinstance(fault["input"], int):
        raise InputError(
            f"{where} has format {fault['input']}, and this version of tot reads up to "
            f"{FORMAT_VERSION}. Upgrade tot, or use another folder."
        )
    cause = ": ".join([*map(str, fault["loc"]), fault["msg"]])
    return InputError(f"{where} is not a trial: {cause}")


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
                    self._known.add(hash((trial.method, trial.problem, trial.seed)))
                    self._timings[_outcome(trial)] = trial.seconds, trial.warm
            if is_ours == {False}:
                raise InputError(f"{file} holds no trials of a sweep; use another folder")

    def had(self, method: str, problem: str, seed: int) -> bool:
        """Tell whether an earlier run made a trial of this method, problem and seed."""
        return hash((method, problem, seed)) in self._known

    def add(self, trial: Trial) -> None:
        """Write a trial at once. A replay keeps the time of its first run."""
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
