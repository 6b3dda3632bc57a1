"""The cheap model first, on recorded answers to CRUXEval (Gu et al., arXiv:2401.03065).

A row of `cruxeval/answers_first400.jsonl` has in `samples` ten `[answer, right]` for each model.
They are given in seeded orders. The answers are Python literals, in which case and order matter,
so they are asked for as `output=str`. No token counts were recorded: costs assume that one reply
of the dear model costs as much as 20, or as 4, of the cheap one.
"""

import json
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from benchmarks.replay import Figures
from tot import FunctionModel, Request, Task, answer_task, baseline, solve
from tot.reading import read_text

_DEAR = "gpt-4"
# For each cheap model, its cascades as (k, until). With until=1, all k samples must agree.
_CASCADES = {
    "gpt-3.5": [(2, 1.0), (3, 0.9), (5, 1.0), (8, 0.9)],
    "deepseek-instruct-1.3b": [(3, 0.9)],
}
_ORDERS = 3
_ASSUMED_PRICES = (20, 4)
_QUESTION = "A recorded problem."

Problem = dict[str, list[tuple[str, bool]]]
"""Each model's answers with their grades, in one order."""


def _model(problem: Problem, name: str) -> FunctionModel:
    async def reply(request: Request) -> str:
        return json.dumps({"value": problem[name][request.index][0]})

    return FunctionModel(reply, name=name)


async def _run(task: Task[Any], problem: Problem, name: str) -> dict[str, float]:
    result = await solve(task, model=_model(problem, name))
    given = problem[result.answered_by or name]
    return {
        "right_%": 100 * any(right and answer == result.output for answer, right in given),
        "escalated_%": 100 * (result.escalation is not None),
        "samples": sum(call.request.n for call in result.calls if call.model == name),
    }


def _mean(rows: list[dict[str, float]]) -> dict[str, float]:
    return {name: fmean(row[name] for row in rows) for name in rows[0]}


async def replay(data: Path) -> Figures:
    """Compare each cascade with each model alone, and with escalating as many at random."""
    lines = read_text(data / "cruxeval" / "answers_first400.jsonl").strip().split("\n")
    problems: list[Problem] = [
        {
            name: Random(f"{row['id']} {name} {order}").sample(given, len(given))
            for name, given in row["samples"].items()
        }
        for row in map(json.loads, lines)
        for order in range(_ORDERS)
    ]
    typed = answer_task(_QUESTION, output=str)

    async def alone(name: str, k: int) -> float:
        task = baseline(typed, "self_consistency", k=k)
        return _mean([await _run(task, each, name) for each in problems])["right_%"]

    single = {name: await alone(name, 1) for name in (*_CASCADES, _DEAR)}
    figures: Figures = {f"{name} alone": {"right_%": right} for name, right in single.items()}
    for cheap, settings in _CASCADES.items():
        for k, until in settings:
            rows = []
            for problem in problems:
                dear = _model(problem, _DEAR)
                task = answer_task(_QUESTION, output=str, k=k, until=until, escalate=dear)
                rows.append(await _run(task, problem, cheap))
            row = _mean(rows)
            part = row["escalated_%"] / 100
            # At random, the problems that stay get one cheap sample, or else a whole vote of k.
            row["random_%"] = part * single[_DEAR] + (1 - part) * single[cheap]
            row["gain"] = row["right_%"] - row["random_%"]
            row["random_vote_%"] = part * single[_DEAR] + (1 - part) * await alone(cheap, k)
            row["samples_saved_%"] = 100 * (1 - row["samples"] / k)
            for price in _ASSUMED_PRICES:
                row[f"cost_%_assuming_{price}x"] = 100 * (part + row["samples"] / price)
            figures[f"{cheap} first, k={k} until={until:g}"] = row
    return figures
