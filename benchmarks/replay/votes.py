"""Self-consistency on the recorded answers of reasoning models (Komiyama et al., Best-of-Infinity).

A row holds 80 or more answers of one model to one problem, and no text. The model here gives them
in a seeded order, and the product's own baselines ask, read, pool and stop.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

from benchmarks.replay import Figures
from tot import Completion, Model, Reply, Request, baseline, solve
from tot.parsing import same_answer

TESTS = {"AIME 2024": "aime2024", "MATH-500": "math500"}
MOST_SAMPLES = 40
LEVELS = (0.8, 0.9, 0.95, 0.99)
# About as many searches for each test: it has 330 or 1,500 rows.
_ORDERS = {"aime2024": 5, "math500": 1}


class Recording(NamedTuple):
    """One model's answers to one problem, in one order. None casts no vote."""

    key: str
    answers: list[str | None]


class RecordedModel(Model):
    """Gives answer number `request.index` of a recording."""

    def __init__(self, recording: Recording) -> None:
        super().__init__("recording", cache=False)
        self._answers = recording.answers

    async def complete(self, request: Request) -> Reply:
        """Return the next answers, each on a labelled line."""
        answers = self._answers[request.index : request.index + request.n]
        return Reply([Completion("" if each is None else f"Answer: {each}") for each in answers])


def recordings(data: Path, test: str, orders: int) -> Iterator[Recording]:
    """Yield every row of a test in so many seeded orders."""
    if not (files := sorted((data / "votes").glob(f"analysis_{test}_*.jsonl"))):
        raise FileNotFoundError(2, "missing", str(data / "votes"))
    for file in files:
        for row in map(json.loads, file.read_text(encoding="utf-8").splitlines()):
            given = [
                None if a in (None, "unextractable") else str(a) for a, _ in row["all_answers"]
            ]
            for order in range(orders):
                dice = Random(f"{file.name} {row['problem_num']} {order}")
                yield Recording(str(row["gold_answer"]), dice.sample(given, len(given)))


async def vote(rows: list[Recording], **settings: Any) -> dict[str, float]:
    """Run one kind of vote on every recording. Every sample asked for counts, read or not."""
    task = baseline("A recorded problem.", "self_consistency", **settings)
    right, samples, rounds = [], [], []
    for row in rows:
        result = await solve(task, model=RecordedModel(row))
        right.append(result.answer is not None and same_answer(result.answer, row.key))
        samples.append(sum(call.request.n for call in result.calls))
        rounds.append(len(result.calls))
    return {"right_%": 100 * fmean(right), "samples": fmean(samples), "rounds": fmean(rounds)}


async def replay(data: Path) -> Figures:
    """Compare early stopping at each level with a fixed vote that costs the same."""
    figures: Figures = {}
    for title, test in TESTS.items():
        rows = list(recordings(data, test, _ORDERS[test]))
        for k in (1, MOST_SAMPLES):
            figures[f"{title}: k={k}"] = await vote(rows, k=k)
        for until in LEVELS:
            early = await vote(rows, k=MOST_SAMPLES, until=until)
            fixed = await vote(rows, k=round(early["samples"]))
            early |= {"fixed_k": fixed["samples"], "fixed_right_%": fixed["right_%"]}
            figures[f"{title}: k={MOST_SAMPLES} until={until}"] = early
    return figures
