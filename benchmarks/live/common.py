"""What the live benchmarks share: running a method over problems, and its figures."""

import sys
from collections.abc import Awaitable, Callable, Sequence
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeAlias, TypeVar

from benchmarks.replay import Figures
from tot import Model, Problem, Result, Usage
from tot.base.concurrency import gather
from tot.base.stats import accuracy, difference
from tot.bench import Method, Sweep, Trial, read_trials
from tot.problems.domain import Domain

T = TypeVar("T")

# A server reads its weights once for a whole batch, so a few problems at a time would be slower.
_PROBLEMS_AT_ONCE = 12


class Outcome(NamedTuple):
    """How one method did on one problem. `usage` is as if nothing had been cached."""

    right: float  # a share, where the problem was repeated
    usage: Usage


Outcomes: TypeAlias = dict[str, list[Outcome]]
"""Each method's outcomes, on the same problems in the same order. A method may stop short."""


async def run_method(
    name: str,
    attempt: Callable[[T], Awaitable[Outcome]],
    problems: Sequence[T],
    at_once: int = _PROBLEMS_AT_ONCE,
) -> list[Outcome]:
    """Run `attempt` on every problem, and report progress."""
    done: list[float] = []

    async def one(problem: T) -> Outcome:
        outcome = await attempt(problem)
        done.append(outcome.right)
        print(f"{name}: {sum(done)} right of {len(done)}/{len(problems)}", file=sys.stderr)
        return outcome

    return await gather(one, problems, limit=at_once)


async def run_trials(
    domain: Any, methods: Sequence[Method | str], **options: Any
) -> dict[str, list[Trial]]:
    """Run a `Sweep` with these options, print its verdicts, and return each method's trials."""
    jobs = options.pop("jobs", _PROBLEMS_AT_ONCE)
    with TemporaryDirectory() as folder:
        sweep = Sweep(domain, methods, folder=folder, **options)
        report = await sweep.run(jobs=jobs, progress=True)
        trials = sorted(read_trials(folder), key=lambda trial: (trial.position, trial.problem))
    by_method: dict[str, list[Trial]] = {}
    for trial in trials:
        if trial.error or trial.failed_calls:
            raise RuntimeError(f"{trial.method} failed on {trial.problem}; run again.\n{report}")
        by_method.setdefault(trial.method, []).append(trial)
    for verdict in report.verdicts:
        print(verdict, file=sys.stderr)
    return by_method


async def run_sweep(domain: Any, methods: Sequence[Method | str], **options: Any) -> Outcomes:
    """Run a `Sweep`, and keep what is needed for its accuracy."""
    return {
        method: [Outcome(bool(trial.correct), trial.usage) for trial in trials]
        for method, trials in (await run_trials(domain, methods, **options)).items()
    }


def require_replies(result: Result, problem: str) -> None:
    """Raise if a call failed, as that would make the figure wrong."""
    if errors := [call.error for call in result.calls if call.error]:
        raise RuntimeError(f"a call failed on problem {problem}; run again. {errors[0]}")


async def graded(domain: Domain, problem: Problem, result: Result, model: Model) -> Outcome:
    """Grade a search's one answer."""
    require_replies(result, problem.id)
    answer = result.answer
    right = answer is not None and (await domain.grade(problem, answer, model)).correct
    return Outcome(right, result.usage)


def figures(outcomes: Outcomes) -> Figures:
    """Give each method's accuracy, its paired difference from the first, and its mean tokens."""
    baseline = [float(outcome.right) for outcome in next(iter(outcomes.values()))]
    table: Figures = {}
    for method, own in outcomes.items():
        rights = [float(outcome.right) for outcome in own]
        share = accuracy(rights, len(own))
        row = {"problems": len(own), "right_%": 100 * share.value}
        row |= {"low": 100 * share.low, "high": 100 * share.high}
        if table and len(own) > 1:
            gain = difference(rights, baseline[: len(own)], (len(own), len(own)))
            row |= {
                "gain": 100 * gain.value,
                "gain_low": 100 * gain.low,
                "gain_high": 100 * gain.high,
            }
        table[method] = row | {
            "samples": fmean(outcome.usage.completions for outcome in own),
            "prompt_tokens": fmean(outcome.usage.prompt_tokens for outcome in own),
            "output_tokens": fmean(outcome.usage.completion_tokens for outcome in own),
        }
    return table
