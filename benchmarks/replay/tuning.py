"""Racing against GEPA, on 100 recorded prompts for SST-2 (Yang et al., on OPT-2.7B).

The writer offers the prompts in a seeded order, whatever it is shown, so this measures only how
evaluations are shared out. A search gets 400 sentences, and its winner is graded on the others.
"""

import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

from benchmarks.replay import Figures
from benchmarks.tuning import read_data, run_gepa
from tot import Budget, FunctionModel, optimize_task, solve
from tot.base.stats import mean_interval

SEEDS = range(40)
BUDGETS = (1_000, 2_000)

_SENTENCES = 400
_GEPA_BUDGETS = (*BUDGETS, 4_000)
_GEPA_VALIDATION = (25, 50, 100)


class Draw(NamedTuple):
    """One seed's prompts, in the writer's order, and its split of the sentences."""

    marks: Mapping[str, str]
    prompts: Sequence[str]
    given: Sequence[int]
    unseen: Sequence[int]

    @classmethod
    def of(cls, marks: Mapping[str, str], seed: int) -> "Draw":
        """Shuffle both. The first prompt is the start."""
        random, count = Random(seed), len(next(iter(marks.values())))
        sentences = random.sample(range(count), count)
        prompts = random.sample(list(marks), len(marks))
        return cls(marks, prompts, sentences[:_SENTENCES], sentences[_SENTENCES:])

    def accuracy(self, prompt: str) -> float:
        """Return a prompt's accuracy on the sentences that no search was given, in percent."""
        return 100 * fmean(int(self.marks[prompt][each]) for each in self.unseen)


async def replay(data: Path, seeds: Sequence[int] = SEEDS) -> Figures:
    """Give the winners' mean accuracy on unseen sentences, for each method and budget."""
    recorded = read_data(data, "sst2_matrix.json")["prompts"]
    marks = {f"prompt {number}": each["correct"] for number, each in enumerate(recorded)}
    draws = {seed: Draw.of(marks, seed) for seed in seeds}
    table: Figures = {}
    for holdout in 0, 0.25:
        for budget in BUDGETS:
            runs = [await race(draw, seed, budget, holdout) for seed, draw in draws.items()]
            table[f"tot, holdout={holdout}, {budget} evaluations"] = _means(runs)
    if not find_spec("gepa"):
        print("GEPA is left out: pip install gepa==0.1.4", file=sys.stderr)
        return table
    for budget in _GEPA_BUDGETS:
        rows = [
            _means([_gepa(draw, seed, budget, size) for seed, draw in draws.items()])
            | {"validation": size}
            for size in _GEPA_VALIDATION
        ]
        table[f"GEPA, {budget} evaluations"] = max(rows, key=lambda row: row["held_out_%"])
    return table


async def race(draw: Draw, seed: int, budget: int, holdout: float) -> dict[str, float]:
    """Run `optimize_task` once."""

    async def mark(prompt: str, sentence: int) -> int:
        return int(draw.marks[prompt][sentence])

    writer = FunctionModel(lambda request: draw.prompts[(1 + request.index) % len(draw.prompts)])
    task = optimize_task("A prompt.", mark, draw.prompts[0], examples=draw.given, holdout=holdout)
    result = await solve(task, model=writer, budget=Budget(evaluations=budget), seed=seed)
    assert result.answer is not None
    row = {"held_out_%": draw.accuracy(result.answer), "candidates": len(result.nodes)}
    if result.gain is not None:
        truth = (row["held_out_%"] - draw.accuracy(draw.prompts[0])) / 100
        row["interval_holds_%"] = 100 * (result.gain.low <= truth <= result.gain.high)
    return row


def _gepa(draw: Draw, seed: int, budget: int, validation: int) -> dict[str, float]:
    offers = cycle([*draw.prompts[1:], draw.prompts[0]])
    best, written = run_gepa(
        draw.prompts[0],
        [(str(sentence), "1") for sentence in draw.given],
        lambda messages: draw.marks[messages[0]["content"]][int(messages[1]["content"])],
        str.__eq__,
        lambda _: f"```\n{next(offers)}\n```",
        validation=validation,
        evaluations=budget,
        seed=seed,
    )
    return {"held_out_%": draw.accuracy(best), "candidates": min(1 + written, len(draw.prompts))}


def _means(runs: Sequence[Mapping[str, float]]) -> dict[str, float]:
    _, low, high = mean_interval([run["held_out_%"] for run in runs])
    return {name: fmean(run[name] for run in runs) for name in runs[0]} | {"low": low, "high": high}
