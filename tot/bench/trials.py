"""Trials, and the JSON Lines file that keeps them."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import filelock
from pydantic import BaseModel, ConfigDict, ValidationError

from tot.base.errors import InputError
from tot.core.usage import Usage

FORMAT_VERSION = 1
TRIALS_FILE = "trials.jsonl"
EARLIER_FILE = "earlier.jsonl"

RULES = 2
"""Raise it when replies are read, voted on or graded differently. Reports then say so."""

_LONGEST_LINE = 2**24


class Trial(BaseModel):
    """One method on one problem with one seed: a line of the trials file."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    format: Literal[1]
    """The version of this record's layout."""
    key: str
    """A hash of everything that decides the outcome."""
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
    """Some call failed in a way that may pass, so a rerun runs this trial again."""
    expected: Any = None
    """The answer key, if there is one."""
    notes: list[str] = []
    """As in `Result`."""
    rules: int = 0
    """The edition of the library's rules for reading, voting and grading that it ran under."""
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


def is_finished(trial: Trial) -> bool:
    """Tell whether a rerun keeps a trial. The first release did not record why a call failed."""
    return trial.error is None and not trial.outage and not (trial.failed_calls and not trial.rules)


def read_trials(path: str | os.PathLike[str]) -> Iterator[Trial]:
    """Read a trials file, or a sweep's folder, a line at a time. A torn last line is skipped."""
    file = Path(path) / TRIALS_FILE if Path(path).is_dir() else Path(path)
    for line, trial in _scan(file):
        if isinstance(trial, Trial):
            yield trial
        elif line.endswith("\n") or not line.startswith("{"):
            raise trial


def sound_trials(folder: Path) -> Iterator[Trial]:
    """Read what can be read of a folder's trials, if it has any."""
    if (file := folder / TRIALS_FILE).exists():
        yield from (trial for _, trial in _scan(file) if isinstance(trial, Trial))


def _scan(file: Path) -> Iterator[tuple[str, Trial | InputError]]:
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


def sift_trials(folder: Path, keep: Callable[[Trial], Trial | None]) -> None:
    """Leave in the trials file only what `keep` returns. The rest moves to the earlier file."""
    file, fresh = folder / TRIALS_FILE, folder / f"{TRIALS_FILE}.new"
    if not file.exists():
        return
    with fresh.open("w", encoding="utf-8") as current:
        for line, trial in _scan(file):
            if isinstance(trial, Trial) and (kept := keep(trial)):
                current.write(kept.model_dump_json() + "\n")
            else:
                _append(folder / EARLIER_FILE, line.rstrip("\n"))
        current.flush()
        os.fsync(current.fileno())
    fresh.replace(file)


def append_trial(folder: Path, trial: Trial) -> None:
    """Add a trial to the file at once, so that no kill can lose it."""
    _append(folder / TRIALS_FILE, trial.model_dump_json())


def _append(file: Path, line: str) -> None:
    with file.open("a", encoding="utf-8") as text:
        text.write(line + "\n")


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """Keep other sweeps out of a folder."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another sweep is running in {folder}; use another folder") from None
    except OSError as error:
        raise InputError(f"cannot keep trials in {folder}: {error.strerror}") from None
    with lock:
        yield
