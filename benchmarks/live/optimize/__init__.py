"""The tree against independent drafts at equal output tokens, on four kinds of job.

Prompts and settings were chosen on problems 1000 and up. The reported ones start at 0.
"""

import math
import sys
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from benchmarks.live.common import require_replies
from benchmarks.live.optimize.jobs import JOBS, Job
from benchmarks.replay import Figures
from tot import Budget, Model, Result, Usage, baseline, events, solve
from tot.base.concurrency import gather
from tot.base.stats import student_t

PROBLEMS = 12
CALLS = {"story": 5, "acrostic": 5, "schedule": 3, "patterns": 9}
"""The tree's budget. For a text that grows, it is one draft and then a call for each step."""

_AT_ONCE = 3


class Pair(NamedTuple):
    """One problem's tree, and the best of its first draft, of its first two, and so on."""

    tree: Result
    drafts: list[Result]


async def run_job(
    name: str, numbers: Sequence[int], model: Model, *, all_tokens: bool = False
) -> list[Pair]:
    """Search each problem, and then draft until at least as many output tokens are used.

    With `all_tokens`, prompt tokens count too.
    """
    tokens_of = attrgetter("usage.tokens" if all_tokens else "usage.completion_tokens")

    async def run(number: int) -> Pair:
        job = JOBS[name](number)
        tree = await solve(job.task(), model=model, budget=Budget(calls=CALLS[name]), seed=number)
        drafts = await _drafts_of(job, tokens_of(tree), tokens_of, model, number)
        for method, result in ("tree", tree), ("best_of_k", drafts[-1]):
            require_replies(result, f"{name} {number}")
            print(f"{name} {number}, {method}: {result.value}\n{result.answer}\n", file=sys.stderr)
        return Pair(tree, drafts)

    return await gather(run, numbers, limit=_AT_ONCE)


async def _drafts_of(
    job: Job, tokens: int, tokens_of: Callable[[Result], int], model: Model, seed: int
) -> list[Result]:
    async def best_of(k: int) -> Result:
        return await solve(baseline(job.task(), "best_of_k", k=k), model=model, seed=seed)

    assert job.max_tokens
    k = used = 0
    while used < tokens:
        # Earlier drafts come from the cache. Only the last new one can pass the tree's tokens.
        k += max(1, (tokens - used) // job.max_tokens)
        result = await best_of(k)
        used = tokens if result.stop_reason == "solved" else tokens_of(result)
    return [await best_of(size) for size in range(1, k + 1)]


def figures(name: str, pairs: Sequence[Pair]) -> Figures:
    """Give the methods' means, and the tree's paired gain, which is positive where it is ahead."""
    methods = {
        "tree": [pair.tree for pair in pairs],
        "best_of_k": [pair.drafts[-1] for pair in pairs],
        "one draft": [pair.drafts[0] for pair in pairs],
    }
    values = {method: list(map(value_of, results)) for method, results in methods.items()}
    table = {
        f"{name}, {method}": row(values[method], [result.usage for result in results])
        for method, results in methods.items()
    }
    table[f"{name}, tree"] |= paired_gain(name, values["tree"], values["best_of_k"])
    return table


def row(values: Sequence[float], usages: Sequence[Usage]) -> dict[str, float]:
    """Give one method's means over its problems."""
    return {
        "problems": len(values),
        "value": fmean(values),
        "samples": fmean(usage.completions for usage in usages),
        "prompt_tokens": fmean(usage.prompt_tokens for usage in usages),
        "output_tokens": fmean(usage.completion_tokens for usage in usages),
    }


def value_of(result: Result) -> float:
    """Return a result's value. Only prose has no start, and with no text it scores nothing."""
    return result.value or 0.0


def paired_gain(name: str, ours: Sequence[float], theirs: Sequence[float]) -> dict[str, float]:
    """Return how much better `ours` are, with a 95% interval by Student's t."""
    sign = -1 if JOBS[name](0).minimize else 1
    gains = [sign * (a - b) for a, b in zip(ours, theirs, strict=True)]
    if len(gains) < 2:
        return {"gain": fmean(gains)}
    mean, half = fmean(gains), student_t(len(gains) - 1) * stdev(gains) / math.sqrt(len(gains))
    return {"gain": mean, "gain_low": mean - half, "gain_high": mean + half}


def plot(runs: dict[str, list[Pair]], title: str, path: Path) -> None:
    """Draw each job's mean best value against the output tokens used so far."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.4 * len(runs), 3.2), layout="constrained")
    figure.suptitle(title)
    for axes, (name, pairs) in zip(
        figure.subplots(ncols=len(runs), squeeze=False)[0], runs.items(), strict=True
    ):
        minimize = JOBS[name](0).minimize
        best = min if minimize else max
        curves = {
            "tree": [_tree_curve(pair.tree) for pair in pairs],
            "best of k": [_drafts_curve(pair.drafts) for pair in pairs],
        }
        tokens = range(0, max(pair.drafts[-1].usage.completion_tokens for pair in pairs) + 10, 10)
        for method, found in curves.items():
            means = [
                fmean(best((v for at, v in each if at <= limit), default=0) for each in found)
                for limit in tokens
            ]
            axes.plot(tokens, means, label=method)
        better = "lower" if minimize else "higher"
        axes.set(title=name, xlabel="output tokens", ylabel=f"best value ({better} is better)")
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def _drafts_curve(drafts: Sequence[Result]) -> list[tuple[int, float]]:
    start = drafts[0].nodes[0].metric or 0.0
    return [(0, start), *((best.usage.completion_tokens, value_of(best)) for best in drafts)]


def _tree_curve(result: Result) -> list[tuple[int, float]]:
    """Pair each value with the tokens up to the end of its call. An expansion is one call."""
    calls = {node: iter(node.calls) for node in result.nodes}
    used, found = 0, [(0, result.nodes[0].metric)]
    for event in result.events:
        if isinstance(event, events.Expanded) and (call := next(calls[event.node], None)):
            used += call.usage.completion_tokens
        elif isinstance(event, events.Added):
            found.append((used, event.node.metric))
    return [(tokens, value) for tokens, value in found if value is not None]
