"""ScienceQA, with GPT-3's recorded replies as the solution generator's."""

from collections import Counter
from pathlib import Path

from benchmarks.replay import Figures
from benchmarks.replay.tabmwp import read_problems
from chameleon_adapter import prompts
from chameleon_adapter.scienceqa import ScienceQADomain
from tot import FunctionModel, solve
from tot.reading import read_json


async def replay(data: Path) -> Figures:
    """Count the replies from which we read the choice that the authors read."""
    folder = data / "scienceqa" if (data / "scienceqa").is_dir() else data
    # Only the solutions were recorded, so the plan has no module that would feed them.
    domain = ScienceQADomain(plan="solution_generator, answer_generator", search="off")
    replies = read_json(folder / "gpt3_solutions.json")
    counts = Counter(solved=0, problems=0, with_text=0, same_choice=0, empty=0, empty_answered=0)
    for problem in read_problems(domain, folder / "problems.json"):
        recorded = replies.get(problem.id, {})
        text = recorded.get("output") or ""
        model = _replying(text)
        answer = (await solve(domain.task(problem.input), model=model)).answer
        counts["problems"] += 1
        if answer is not None:
            counts["solved"] += (await domain.grade(problem, answer, model)).correct
        if text.strip():
            counts["with_text"] += 1
            counts["same_choice"] += answer == problem.input["choices"][int(recorded["choice"])]
        else:
            counts["empty"] += 1
            counts["empty_answered"] += answer is not None
    return {"default": dict(counts)}


def _replying(text: str) -> FunctionModel:
    return FunctionModel(lambda asked: text if asked.prompt.startswith(prompts.SOLUTION) else "")
