"""Word problems: one chain of thought, the default, and fixed votes. They share their samples."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.live.common import Outcome, Outcomes, graded, output_tokens, run_method
from tot import InputError, Model, Problem, Task, baseline, solve
from tot_tasks.ask import AskDomain

_MOST_SAMPLES = 8


async def measure(data: Path, model: Model, count: int | None) -> Outcomes:
    """Solve the first test problems. Prompts and settings are chosen on the training file."""
    domain, problems = AskDomain(), []
    for problem in islice(domain.read(data / "gsm8k" / "test_first660.jsonl"), count or 100):
        if isinstance(problem, InputError):
            raise problem
        problems.append(problem)

    async def method(name: str, pose: Callable[[str], Task[Any]]) -> Outcomes:
        async def attempt(problem: Problem) -> Outcome:
            result = await solve(pose(problem.input), model=model)
            return await graded(domain, problem, result, model)

        return {name: await run_method(name, attempt, problems)}

    async def vote(k: int) -> Outcomes:
        return await method(f"vote of {k}", partial(baseline, kind="self_consistency", k=k))

    # The largest vote goes first, as one call reads a prompt once for all its samples.
    largest = await vote(_MOST_SAMPLES)
    outcomes = await method("cot", partial(baseline, kind="cot"))
    outcomes |= await method("default", domain.task)
    [per_sample] = [output_tokens(each) / _MOST_SAMPLES for each in largest.values()]
    return outcomes | await vote(round(output_tokens(outcomes["default"]) / per_sample)) | largest
