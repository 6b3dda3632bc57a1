"""Word problems: one chain of thought, the default, fixed votes, and beam search over steps."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.live.common import Outcome, Outcomes, graded, output_tokens, run_method
from tot import Beam, InputError, Model, Problem, Task, baseline, question_task, solve
from tot_tasks.ask import AskDomain

_MOST_SAMPLES = 8


async def measure(data: Path, model: Model, count: int | None) -> Outcomes:
    """Solve the first test problems. Prompts and settings were chosen on others."""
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
    outcomes |= await method("beam", _beam)
    [per_sample] = [output_tokens(each) / _MOST_SAMPLES for each in largest.values()]
    for rival in ("beam", "default"):
        outcomes |= await vote(round(output_tokens(outcomes[rival]) / per_sample))
    return outcomes | largest


def _beam(question: str) -> Task[Any]:
    return question_task(question, depth=6, k=4).replace(strategy=Beam(b=2))
