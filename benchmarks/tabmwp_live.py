"""`python -m benchmarks.tabmwp_live`: Chameleon and chain of thought on the embedded model.

Both decode greedily, and share one answer reader and one grader. The cache resumes a stopped run.
"""

import argparse
from collections import Counter
from pathlib import Path

import anyio

from benchmarks.replay import DATA_HELP, as_table, find_data
from benchmarks.replay.tabmwp import read_problems
from chameleon_adapter.tabmwp import TabMWPDomain
from chameleon_adapter.task import PROGRAM_PLAN
from tot import baseline, solve
from tot.models.local import LocalModel


async def measure(data: Path, methods: list[str], start: int, count: int, planner: bool) -> None:
    """Solve `count` problems in the file's order, and print each answer and the totals."""
    domain = TabMWPDomain(plan=None if planner else ",".join(PROGRAM_PLAN))
    problems = read_problems(domain, data / "tabmwp" / "problems_test1k.json")
    totals = {method: Counter[str]() for method in methods}
    async with LocalModel(temperature=0.0) as model:
        for problem in problems[start : start + count]:
            for method, total in totals.items():
                task = domain.task(problem.input).for_model(model)
                result = await solve(
                    task if method == "chameleon" else baseline(task, method), model=model
                )
                answer, usage = result.answer, result.usage
                right = answer is not None and (await domain.grade(problem, answer, model)).correct
                print(method, problem.id, "right" if right else "wrong", ascii(answer), flush=True)
                total.update(
                    solved=int(right),
                    problems=1,
                    no_answer=int(answer is None),
                    calls=usage.calls,
                    prompt_tokens=usage.prompt_tokens,
                    completion_tokens=usage.completion_tokens,
                )
    print(f"\nLive, {model.name}:\n\n{as_table({name: dict(t) for name, t in totals.items()})}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", metavar="DIR", help=DATA_HELP)
    parser.add_argument("--methods", nargs="+", default=["chameleon", "cot"])
    # The small model's grammar was worked out on the first 36 problems.
    parser.add_argument("--start", type=int, default=36, help="the first problem's place, from 0")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--planner", action="store_true", help="in place of the program plan")
    args = parser.parse_args()
    anyio.run(measure, find_data(args.data), args.methods, args.start, args.count, args.planner)
