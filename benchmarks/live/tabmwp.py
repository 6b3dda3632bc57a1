"""Questions about tables: one chain of thought, and Chameleon with its planner."""

from functools import partial
from pathlib import Path

from benchmarks.live.common import Outcome, Outcomes, graded, run_method
from benchmarks.replay.tabmwp import read_problems
from chameleon_adapter import TabMWPDomain
from tot import Model, Problem, baseline, solve

_FIRST = 126  # the problems before it shaped the prompts and the grammar


async def measure(data: Path, model: Model, count: int | None) -> Outcomes:
    """Solve problems in the file's order. Both methods share their examples, reader and grader."""
    domain = TabMWPDomain()
    problems = read_problems(domain, data / "tabmwp" / "problems_test1k.json")[_FIRST:]

    async def attempt(method: str, problem: Problem) -> Outcome:
        task = domain.task(problem.input).for_model(model)
        result = await solve(baseline(task, "cot") if method == "cot" else task, model=model)
        return await graded(domain, problem, result, model)

    return {
        method: await run_method(method, partial(attempt, method), problems[: count or 60])
        for method in ("cot", "chameleon")
    }
