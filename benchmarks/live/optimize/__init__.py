"""The tree against independent drafts at equal cost, on six kinds of job.

Prompts and settings were chosen on problems 1000 and up. The reported ones start at 0.
"""

import sys
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from benchmarks.live.common import run_trials
from benchmarks.live.optimize.jobs import JOBS
from benchmarks.replay import Figures
from tot import Model, Task, Usage
from tot.base.stats import mean_interval
from tot.bench import Trial

PROBLEMS = 12
CALLS = {"story": 5, "acrostic": 5, "short_words": 5, "worksheet": 7, "schedule": 3, "patterns": 9}
"""The tree's budget. For a text that grows, it is one draft and then a call for each step."""

_AT_ONCE = 2


async def run_job(
    name: str, numbers: Sequence[int], model: Model
) -> tuple[list[Trial], list[Trial]]:
    """Return the tree's trials, and those of best-of-k with as many tokens in all."""

    def task(seed: int) -> Task[Any]:
        return JOBS[name](seed).task()

    method = f"default calls={CALLS[name]}"
    options = {"model": model, "seeds": numbers, "equal_cost": True, "jobs": _AT_ONCE}
    trees, drafts = (await run_trials(task, [method], **options)).values()
    for trial in sorted(trees + drafts, key=lambda each: each.seed):
        heading = f"{name} {trial.seed}, {trial.method}: {trial.value}"
        print(f"{heading}\n{trial.answer}\n", file=sys.stderr)
    return trees, drafts


def figures(name: str, trees: Sequence[Trial], drafts: Sequence[Trial]) -> Figures:
    """Give the methods' means, and the tree's paired gain, which is positive where it is ahead."""
    ours, theirs = list(map(value_of, trees)), list(map(value_of, drafts))
    gain = paired_gain(name, ours, theirs)
    return {
        f"{name}, tree": row(ours, [trial.usage for trial in trees]) | gain,
        f"{name}, best_of_k": row(theirs, [trial.usage for trial in drafts]),
    }


def row(values: Sequence[float], usages: Sequence[Usage]) -> dict[str, float]:
    """Give one method's means over its problems."""
    return {
        "problems": len(values),
        "value": fmean(values),
        "samples": fmean(usage.completions for usage in usages),
        "prompt_tokens": fmean(usage.prompt_tokens for usage in usages),
        "output_tokens": fmean(usage.completion_tokens for usage in usages),
    }


def value_of(trial: Trial) -> float:
    """Return a trial's value. Only prose has no start, and with no text it scores nothing."""
    return trial.value or 0.0


def paired_gain(name: str, ours: Sequence[float], theirs: Sequence[float]) -> dict[str, float]:
    """Return how much better `ours` are, with a 95% interval by Student's t."""
    sign = -1 if JOBS[name](0).minimize else 1
    gain = mean_interval([sign * (a - b) for a, b in zip(ours, theirs, strict=True)])
    if len(ours) < 2:
        return {"gain": gain.value}
    return {"gain": gain.value, "gain_low": gain.low, "gain_high": gain.high}
