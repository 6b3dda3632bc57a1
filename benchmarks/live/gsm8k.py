"""Word problems: one chain of thought, the default, and a vote of the same cost."""

from itertools import islice
from pathlib import Path

from benchmarks.live.common import Outcomes, run_sweep
from tot import Model
from tot_tasks.ask import AskDomain


async def measure(data: Path, model: Model, count: int | None) -> Outcomes:
    """Solve the first test problems. Prompts and settings were chosen on others."""
    domain = AskDomain()
    problems = islice(domain.read(data / "gsm8k" / "test_first660.jsonl"), count or 30)
    return await run_sweep(
        domain, ["cot", "default"], model=model, problems=problems, equal_cost=True
    )
