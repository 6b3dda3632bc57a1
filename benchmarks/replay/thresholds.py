"""Whether a threshold keeps its promise, on recorded answers to CRUXEval (arXiv:2401.03065).

A sweep runs the default vote on each model's recorded answers, graded as their authors graded
them. Then the 400 problems are split in half, 200 times. The report of one half gives a threshold,
and the other half shows whether the answers that it passes are as accurate as it promised.
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.replay import Figures
from tot import Domain, FunctionModel, Grade, Model, Problem, Request, Task, answer_task
from tot.bench import Report, Sweep, Trial, read_trials
from tot.reading import read_text

MODELS = ("deepseek-instruct-1.3b", "gpt-3.5", "gpt-4")
ACCURACIES = (0.7, 0.8, 0.9)
SPLITS = 200


class Recorded(Domain):
    """A problem is its id, and its key is the recorded answers that are right."""

    def task(self, input: Any) -> Task[Any]:
        """The answers are Python literals, so they are compared as exact text."""
        return answer_task(input, output=str)

    async def grade(self, problem: Problem, answer: str, model: Model) -> Grade:
        """Take the authors' grade."""
        return Grade(json.loads(answer) in problem.expected)


async def sweep(rows: Sequence[Any], name: str, folder: Path) -> list[Trial]:
    """Run the default vote on one model's answers, in their recorded order."""
    answers = {row["id"]: row["samples"][name] for row in rows}

    async def reply(request: Request) -> str:
        return json.dumps({"value": answers[request.prompt.split()[-1]][request.index][0]})

    problems = [
        Problem(id, id=id, expected=[answer for answer, is_right in given if is_right])
        for id, given in answers.items()
    ]
    model = FunctionModel(reply, name=name, cache=False)
    report = await Sweep(
        Recorded(), ["default"], model=model, problems=problems, folder=folder
    ).run()
    print(f"{name}, all problems:\n\n{report}\n\n{report.promise('default')}\n", file=sys.stderr)
    return sorted(read_trials(folder), key=lambda trial: trial.problem)


def split(trials: Sequence[Trial], seed: int, file: Path) -> tuple[Report, list[Trial]]:
    """Return the report of one half, and the other half."""
    shuffled, half = Random(seed).sample(trials, len(trials)), len(trials) // 2
    lines = (trial.model_dump_json() + "\n" for trial in shuffled[:half])
    file.write_text("".join(lines), encoding="utf-8")
    return Report.load(file), shuffled[half:]


def check(splits: Sequence[tuple[Report, list[Trial]]], accuracy: float) -> dict[str, float]:
    """Count the splits that get a threshold, and those whose other half then falls short."""
    answered, right = [], []
    for report, others in splits:
        if (threshold := report.threshold("default", accuracy)) is not None:
            passed = [bool(each.correct) for each in others if (each.share or 0) >= threshold]
            answered.append(len(passed) / len(others))
            right.append(fmean(passed))
    figures: dict[str, float] = {
        "promised": len(right),
        "broken": sum(each < accuracy for each in right),
    }
    if right:
        figures |= {"answered_%": 100 * fmean(answered), "right_%": 100 * fmean(right)}
    return figures


async def replay(data: Path) -> Figures:
    """Try each accuracy on each model."""
    lines = read_text(data / "cruxeval" / "answers_first400.jsonl").strip().split("\n")
    rows = list(map(json.loads, lines))
    figures: Figures = {}
    with TemporaryDirectory() as folder:
        for name in MODELS:
            trials = await sweep(rows, name, Path(folder, name))
            splits = [split(trials, seed, Path(folder, "half.jsonl")) for seed in range(SPLITS)]
            for accuracy in ACCURACIES:
                figures[f"{name}, {accuracy:.0%}"] = check(splits, accuracy)
    return figures
