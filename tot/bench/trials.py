"""Trials, and the JSON Lines file that keeps them."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from tot.base.errors import InputError
from tot.core.usage import Usage

FORMAT_VERSION = 1
TRIALS_FILE = "trials.jsonl"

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
