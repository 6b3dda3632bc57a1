"""Questions about tables: one chain of thought, Chameleon, and a vote of the same cost."""

from pathlib import Path

from benchmarks.live.common import Outcomes, run_sweep
from benchmarks.replay.tabmwp import read_problems
from chameleon_adapter import TabMWPDomain
from tot import Model

_FIRST = 126  # the problems before it shaped the prompts and the grammar


async def measure(data: Path, model: Model, count: int | None) -> Outcomes:
    """Solve problems in the file's order. All methods share their examples, reader and grader."""
    domain = TabMWPDomain()
    problems = read_problems(domain, data / "tabmwp" / "problems_test1k.json")[_FIRST:]
    problems = problems[: count or 30]
    return await run_sweep(
        domain, ["cot", "default"], model=model, problems=problems, equal_cost=True
    )
