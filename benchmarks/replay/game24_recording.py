"""GPT-4's replies in the paper's Game of 24 run, pooled by the numbers left."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias

from tot_tasks.game24.rules import Numbers

State: TypeAlias = tuple[float, ...]
"""Numbers left, sorted and to two decimals, which is how GPT-4 wrote its fractions."""

_LOGS = "tree-of-thought-llm/logs/game24/gpt-4_0.7_{}_start900_end1000.json"
_RUNS = {
    "tot": "propose1_value3_greedy5",
    "io": "naive_standard_sample_100",
    "cot": "naive_cot_sample_100",
}
_VERDICTS_A_STATE = 3
NO_VERDICT = "unreadable"


def read_log(data: Path, run: str) -> list[dict[str, Any]]:
    """Return the log of the run `"tot"`, `"io"` or `"cot"`: one entry a hand."""
    log: list[dict[str, Any]] = json.loads((data / _LOGS.format(_RUNS[run])).read_bytes())
    return log


def read_prompt(prompt: str) -> tuple[bool, Numbers]:
    """Tell whether one of the task's prompts asks for a verdict, and which state it is about."""
    label, _, numbers = prompt.rpartition("\n")[2].partition(": ")
    return label == "Numbers to judge", tuple(map(Fraction, numbers.split()))


def state_of(numbers: str | Iterable[Fraction]) -> State:
    """Name a state. Text that is not a list of numbers gives the empty state."""
    words = re.findall(r"[^\s,~≈]+", numbers) if isinstance(numbers, str) else numbers
    try:
        return tuple(sorted(round(float(Fraction(word)), 2) for word in words))
    except (ValueError, ZeroDivisionError):
        return ()


def numbers_left(path: str, hand: str) -> str:
    """Return what the last line of a path claims is left, which is all that GPT-4 saw."""
    last_line = path.strip().rpartition("\n")[2] or hand
    return last_line.rpartition("left: ")[2].partition(")")[0]


def verdicts_in(value: float) -> list[str]:
    """Undo the log's sum of three verdicts: sure 20, likely 1, impossible 0.001, else 0."""
    whole, impossible = divmod(round(value * 1000), 1000)
    sure, likely = divmod(whole, 20)
    verdicts = ["sure"] * sure + ["likely"] * likely + ["impossible"] * impossible
    return verdicts + [NO_VERDICT] * (_VERDICTS_A_STATE - len(verdicts))


@dataclass(frozen=True)
class Recording:
    """What GPT-4 said about each state.

    Attributes:
        hands: The 100 hands, in order.
        proposals: Each state's replies, in the order of the run.
        verdicts: Each state's verdicts, three for each way in which its numbers were written.
    """

    hands: list[str]
    proposals: dict[State, list[str]]
    verdicts: dict[State, list[str]]

    @classmethod
    def read(cls, data: Path) -> Recording:
        """Read the run's first three steps. Its fourth only worded the answer."""
        log = read_log(data, "tot")
        proposals: dict[State, list[str]] = defaultdict(list)
        values: dict[str, float] = {}
        for step in (step for game in log for step in game["steps"][:3]):
            for parent, reply in _replies(step):
                proposals[state_of(numbers_left(parent, step["x"]))].append(reply)
            for path, value in zip(step["new_ys"], step["values"], strict=True):
                # The run cached values by this text, and logged a repeated candidate as 0.
                values.setdefault(numbers_left(path, step["x"]), value)
        verdicts: dict[State, list[str]] = defaultdict(list)
        for written, value in values.items():
            verdicts[state_of(written)] += verdicts_in(value)
        return cls([game["steps"][0]["x"] for game in log], dict(proposals), dict(verdicts))


def _replies(step: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Put a level's candidates together again into each parent's reply."""

    def parent_of(path: str) -> str:
        return "".join(path.splitlines(keepends=True)[:-1])

    for parent, paths in groupby(step["new_ys"], parent_of):
        yield parent, "".join(path.removeprefix(parent) for path in paths)
