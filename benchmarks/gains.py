"""`python -m benchmarks.gains`: is `result.gain` true? Simulated, so each true gain is known.

A scripted model writes numbered candidates. Either none is better than the start, or every tenth
is better by 5% or by 30%. A gain is claimed when its interval lies above 0.
"""

import argparse
import json
from collections.abc import Awaitable, Callable
from functools import partial
from random import Random
from statistics import fmean

import anyio

from benchmarks.replay import Figures, as_table
from tot import Budget, FunctionModel, Result, optimize_task, solve

RUNS = 200
GAINS = (0, 0.05, 0.3)

_MILLISECONDS, _OUTLIERS = 100, 0.02
_ACCURACY, _EXAMPLES, _EVALUATIONS = 0.6, 600, 1_200

Job = Callable[[float, int], Awaitable[tuple[Result, float]]]
"""From the better candidates' relative gain and a seed to a result, and its answer's true gain."""


def _gain_of(text: str | None, gain: float) -> float:
    return gain if str(text).endswith("7") else 0


def _writer() -> FunctionModel:
    return FunctionModel(lambda request: f"version {request.index}")


async def timings(noise: float, gain: float, seed: int) -> tuple[Result, float]:
    """Time 20 candidates with lognormal noise. One timing in fifty takes twice as long."""
    random = Random(seed)

    async def milliseconds(text: str) -> float:
        luck = random.lognormvariate(-(noise**2) / 2, noise) * (1 + (random.random() < _OUTLIERS))
        return _MILLISECONDS * (1 - _gain_of(text, gain)) * luck / (1 + _OUTLIERS)

    task = optimize_task("Faster.", milliseconds, "start", minimize=True, workers=1)
    result = await solve(task, model=_writer(), budget=Budget(calls=20), seed=seed)
    return result, _MILLISECONDS * _gain_of(result.answer, gain)


async def examples(gain: float, seed: int) -> tuple[Result, float]:
    """Mark candidates right or wrong. Half of the time, it is the example alone that decides."""

    async def is_right(text: str, example: int) -> bool:
        own = Random(f"{seed} {text} {example}")
        luck = Random(f"{seed} {example}") if own.random() < 0.5 else own
        return luck.random() < _ACCURACY * (1 + _gain_of(text, gain))

    task = optimize_task("Right.", is_right, "start", examples=range(_EXAMPLES))
    result = await solve(task, model=_writer(), budget=Budget(evaluations=_EVALUATIONS), seed=seed)
    return result, _ACCURACY * _gain_of(result.answer, gain)


JOBS: dict[str, Job] = {
    "timings, 5% noise": partial(timings, 0.05),
    "timings, 20% noise": partial(timings, 0.2),
    "examples": examples,
}


async def figures(job: Job, gain: float, runs: int) -> dict[str, float]:
    """Give the shares of the runs that claim a gain, find the true one, and cover the truth."""
    rows = []
    for seed in range(runs):
        result, truth = await job(gain, seed)
        assert result.gain is not None
        rows.append(
            {
                "claimed_%": 100 * (result.gain.low > 0),
                "found_%": 100 * (result.gain.low > 0 and truth > 0),
                "interval_holds_%": 100 * (result.gain.low <= truth <= result.gain.high),
                "evaluations": result.evaluations,
            }
        )
    return {name: fmean(row[name] for row in rows) for name in rows[0]}


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gains", description=__doc__)
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    table: Figures = {
        f"{name}, true gain {gain:.0%}": anyio.run(figures, job, gain, args.runs)
        for name, job in JOBS.items()
        for gain in GAINS
    }
    print(json.dumps(table, indent=2) if args.json else f"Simulated:\n\n{as_table(table)}")


if __name__ == "__main__":
    main()
