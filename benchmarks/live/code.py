"""HumanEval: one greedy sample, `Code`, and best-of-k. They share their prompt and their samples.

Prompts were shaped on problems 0 to 19. The others are taken in the order of their ids' CRC-32.
"""

import zlib
from pathlib import Path
from typing import Any

from benchmarks.live.common import Outcomes, run_sweep
from benchmarks.replay.tabmwp import read_problems
from tot import BFS, Context, Model, RunTests, Task, Thought
from tot.bench import Method
from tot_tasks.code import Code, CodeDomain
from tot_tasks.code.source import count_copies
from tot_tasks.code.spec import read_spec
from tot_tasks.code.writing import ProgramWriter

_SHAPED_THE_PROMPTS = 20
_SIZES = [14, 11]
_ORIGINAL = "HumanEval.jsonl"
_WITHOUT_EXAMPLES = "HumanEval_for_code_generation.jsonl"


async def measure(data: Path, model: Model, count: int | None) -> Outcomes:
    """Use OpenAI's own file if it is there, else CodeT's, whose docstrings have no examples."""
    folder, domain = data / "humaneval", CodeDomain()
    path = min(folder.glob(f"{_ORIGINAL}*"), default=folder / _WITHOUT_EXAMPLES)
    unseen = read_problems(domain, path)[_SHAPED_THE_PROMPTS:]
    problems = sorted(unseen, key=lambda problem: zlib.crc32(problem.id.encode()))[: count or 60]

    fixed = [Method("default", label="greedy", k=1), Method("default", label="best of", k=_SIZES)]
    options = {"model": model, "problems": problems}
    outcomes = await run_sweep(_BestOfK(), fixed, **options)
    return outcomes | await run_sweep(domain, ["default label=Code"], equal_cost=True, **options)


class _BestOfK(CodeDomain):
    """Always `k` samples of `Code`'s own prompt."""

    k: int = 1

    def task(self, input: Any) -> Task[str]:
        return _best_of_k(input["spec"], self.k)


def _best_of_k(spec: str, k: int) -> Task[str]:
    """Take the program that passes most examples; of equals, the commonest, then the first."""
    writer, examples = ProgramWriter(read_spec(spec)), Code(spec).tests

    async def sample(_: str, ctx: Context) -> list[Thought[str]]:
        copies = count_copies(await writer.programs(ctx, 0, k))
        return [Thought(program, program, prior=count) for program, count in copies.items()]

    evaluator = RunTests[str](examples) if examples and k > 1 else None
    return Task(root="", depth=1, generator=sample, evaluator=evaluator, strategy=BFS(b=1))
