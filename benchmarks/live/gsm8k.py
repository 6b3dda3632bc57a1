"""Word problems: one chain of thought, the default, fixed votes, and beam search over steps."""

from itertools import islice
from pathlib import Path

from benchmarks.live.common import Outcomes, run_sweep
from tot import Model
from tot_tasks.ask import AskDomain

_METHODS = ("cot", "self_consistency k=8,6", "default", "beam b=2 depth=6 samples=4")


async def measure(data: Path, model: Model, count: int | None) -> Outcomes:
    """Solve the first test problems. Prompts and settings were chosen on others."""
    domain = AskDomain()
    problems = islice(domain.read(data / "gsm8k" / "test_first660.jsonl"), count or 100)
    return await run_sweep(domain, _METHODS, model=model, problems=problems, equal_cost=True)
