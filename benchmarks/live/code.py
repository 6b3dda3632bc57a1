"""HumanEval: one greedy sample, `Code`, and best-of-k. They share their prompt and their samples.

Prompts were shaped on problems 0 to 19. The others are taken in the order of their ids' CRC-32.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.live.common import Outcomes, run_sweep
from benchmarks.replay.tabmwp import read_problems
from tot import Context, Model, Task, Thought
from tot.vote.attempts import Attempt, Attempts, CustomDirect, Wave
from tot_tasks.code import CodeDomain
from tot_tasks.code.source import normal_form
from tot_tasks.code.spec import read_spec
from tot_tasks.code.writing import ProgramWriter

_SHAPED_THE_PROMPTS = 20
_ORIGINAL = "HumanEval.jsonl"
_WITHOUT_EXAMPLES = "HumanEval_for_code_generation.jsonl"


async def measure(data: Path, model: Model, count: int | None) -> Outcomes:
    """Use OpenAI's own file if it is there, else CodeT's, whose docstrings have no examples."""
    folder, domain = data / "humaneval", _SharedPrompt()
    path = min(folder.glob(f"{_ORIGINAL}*"), default=folder / _WITHOUT_EXAMPLES)
    unseen = read_problems(domain, path)[_SHAPED_THE_PROMPTS:]
    problems = sorted(unseen, key=lambda problem: zlib.crc32(problem.id.encode()))[: count or 30]
    options = {"model": model, "problems": problems}
    # In turn, so that each finds the samples of those before it in the cache.
    outcomes = await run_sweep(domain, ["io label=greedy"], **options)
    outcomes |= await run_sweep(domain, ["default label=Code"], equal_cost=True, **options)
    return outcomes | await run_sweep(domain, ["best_of_k k=4"], **options)


class _Programs(Attempts):
    """Samples of `Code`'s own prompt. On a small model they cost far less than reasoned replies."""

    async def sample(
        self, last: Attempt, ctx: Context, wave: Wave, *, is_numbered: bool = False
    ) -> list[Thought[Attempt]]:
        programs = await ProgramWriter(read_spec(self.direct.question)).programs(ctx, *wave)
        return [Thought(program, Attempt(program, program)) for program in programs]

    def judge(self, votes: int) -> Any:
        """With no example to run, take the commonest program: a small model is no judge."""

        async def shares(attempts: Sequence[Attempt], _: Context) -> list[float]:
            forms = [normal_form(attempt.reply) for attempt in attempts]
            return [forms.count(form) / len(forms) for form in forms]

        return shares


@dataclass(frozen=True, kw_only=True)
class _Spec(CustomDirect):
    attempts = _Programs


class _SharedPrompt(CodeDomain):
    def task(self, input: Any) -> Task[Any]:
        task = super().task(input)
        check = task.direct.check if task.direct else None
        return task.replace(direct=_Spec(question=input["spec"], check=check))
