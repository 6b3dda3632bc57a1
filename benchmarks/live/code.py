"""HumanEval: one greedy sample, `Code`, and best-of-k. They share their prompt and their samples.

Prompts were shaped on problems 0 to 19. The others are taken in the order of their ids' CRC-32.
"""

import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.live.common import Outcome, Outcomes, graded, output_tokens, run_method
from benchmarks.replay.tabmwp import read_problems
from tot import BFS, Context, Model, Problem, RunTests, Task, Thought, solve
from tot_tasks.code import Code, CodeDomain
from tot_tasks.code.source import count_copies
from tot_tasks.code.spec import read_spec
from tot_tasks.code.writing import ProgramWriter

_SHAPED_THE_PROMPTS = 20
_ORIGINAL = "HumanEval.jsonl"
_WITHOUT_EXAMPLES = "HumanEval_for_code_generation.jsonl"


async def measure(data: Path, model: Model, count: int | None) -> Outcomes:
    """Use OpenAI's own file if it is there, else CodeT's, whose docstrings have no examples."""
    folder, domain = data / "humaneval", CodeDomain()
    path = min(folder.glob(f"{_ORIGINAL}*"), default=folder / _WITHOUT_EXAMPLES)
    unseen = read_problems(domain, path)[_SHAPED_THE_PROMPTS:]
    problems = sorted(unseen, key=lambda problem: zlib.crc32(problem.id.encode()))[: count or 60]

    async def method(name: str, pose: Callable[[Any], Task[Any]]) -> Outcomes:
        async def attempt(problem: Problem) -> Outcome:
            result = await solve(pose(problem.input), model=model)
            return await graded(domain, problem, result, model)

        return {name: await run_method(name, attempt, problems)}

    async def best_of(name: str, k: int) -> Outcomes:
        return await method(name, lambda posed: _best_of_k(posed["spec"], k))

    with_examples = sum(bool(Code(problem.input["spec"]).tests) for problem in problems)
    greedy = await best_of("greedy", 1)
    code = await method(f"Code ({with_examples} have examples)", domain.task)
    [spent], [per_sample] = map(output_tokens, code.values()), map(output_tokens, greedy.values())
    k = math.ceil(spent / per_sample)
    larger = await best_of(f"best of {k}", k)
    # Samples are longer than the greedy reply, so fewer of them cost as much as `Code`.
    [overspent] = map(output_tokens, larger.values())
    k = math.ceil(k * spent / overspent)
    return greedy | code | await best_of(f"best of {k}", k) | larger


def _best_of_k(spec: str, k: int) -> Task[str]:
    """Take the program that passes most examples; of equals, the commonest, then the first."""
    writer, examples = ProgramWriter(read_spec(spec)), Code(spec).tests

    async def sample(_: str, ctx: Context) -> list[Thought[str]]:
        copies = count_copies(await writer.programs(ctx, 0, k))
        return [Thought(program, program, prior=count) for program, count in copies.items()]

    evaluator = RunTests[str](examples) if examples and k > 1 else None
    return Task(root="", depth=1, generator=sample, evaluator=evaluator, strategy=BFS(b=1))
