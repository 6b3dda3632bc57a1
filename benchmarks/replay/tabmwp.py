"""TabMWP, with Codex's recorded programs and GPT-3's recorded solutions as the model.

The planner and the repair of a program were not recorded, so they get empty replies. The
default method thus runs the two default plans, and the program wins where they disagree.
"""

import json
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.replay import Figures
from chameleon_adapter import prompts
from chameleon_adapter.tabmwp import TabMWPDomain
from chameleon_adapter.task import PROGRAM_PLAN, SOLUTION_PLAN
from tot import Domain, FunctionModel, InputError, Problem, Request, solve
from tot.base.concurrency import gather
from tot.reading import read_json, read_text
from tot.sandbox import DefaultSandbox, MontySandbox, Sandbox

METHODS = {
    "program": TabMWPDomain(plan=",".join(PROGRAM_PLAN)),
    "solution": TabMWPDomain(plan=",".join(SOLUTION_PLAN)),
    "default": TabMWPDomain(),
}


async def replay(data: Path) -> Figures:
    """Solve every problem by each method, and compare the sandboxes with the recorded results."""
    folder = data / "tabmwp" if (data / "tabmwp").is_dir() else data
    problems = read_problems(TabMWPDomain(), folder / "problems_test1k.json")
    lines = read_text(folder / "codex_programs.jsonl").split("\n")
    programs = {str(row["id"]): row for row in map(json.loads, filter(str.strip, lines))}
    solutions = read_json(folder / "gpt3_solutions.json")

    async def attempt(domain: Domain, problem: Problem) -> Counter[str]:
        program = programs.get(problem.id, {}).get("generated") or ""
        solution = solutions.get(problem.id, {}).get("output") or ""
        model = FunctionModel(partial(_recorded_reply, program, solution))
        result = await solve(domain.task(problem.input), model=model)
        answer = result.answer
        return Counter(
            solved=answer is not None and (await domain.grade(problem, answer, model)).correct,
            problems=1,
            no_answer=answer is None,
            calls=result.usage.calls,
            empty_replies=result.empty,
        )

    figures: Figures = {}
    for method, domain in METHODS.items():
        counts = await gather(partial(attempt, domain), problems)
        figures[method] = {name: sum(each[name] for each in counts) for name in counts[0]}
    ran = [programs[p.id] for p in problems if programs.get(p.id, {}).get("executed") is not None]
    for name, sandbox in (("default sandbox", DefaultSandbox()), ("monty alone", MontySandbox())):
        same = [await _gives_the_same(sandbox, row) for row in ran]
        figures[name] = {"programs": len(ran), "same_result": sum(same)}
    return figures


def read_problems(domain: Domain, path: Path) -> list[Problem]:
    """Read a file in which no problem may be bad."""
    problems = []
    for problem in domain.read(path):
        if isinstance(problem, InputError):
            raise problem
        problems.append(problem)
    if not problems:
        raise InputError(f"{path} holds no problems")
    return problems


def _recorded_reply(program: str, solution: str, request: Request) -> str:
    if request.prompt.startswith(prompts.PROGRAM):
        return "" if request.prompt.endswith(prompts.REPAIR) else program
    return solution if request.prompt.startswith(prompts.SOLUTION) else ""


async def _gives_the_same(sandbox: Sandbox, row: dict[str, Any]) -> bool:
    result, recorded = (await sandbox.run(row["generated"])).result, row["executed"]
    try:
        return abs(float(result or "") - float(recorded)) <= 1e-9 * max(1, abs(float(recorded)))
    except (TypeError, ValueError):
        return result == str(recorded)
