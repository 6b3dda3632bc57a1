"""Typed answers on recorded extractions by gpt-4o-mini (Leo, llm-structured-output-benchmarks).

A row of `entities/runs.jsonl` has a document's `gold` entities and, in `runs`, some extractions
by each recording's name. Each maps a field to a list of texts. F1 is over all documents' entities,
compared as exact strings.
"""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.replay import Figures
from tot import FunctionModel, Majority, Request, Task, answer_task, baseline, solve
from tot.reading import read_text

Entities = dict[str, list[str]]


def _as_set(record: Entities) -> set[tuple[str, str]]:
    return {(field, item) for field, items in record.items() for item in items or ()}


def _every_sample(task: Task[Any], k: int) -> Task[Any]:
    return baseline(task, "self_consistency", k=k)


def _whole_records(task: Task[Any], k: int) -> Task[Any]:
    vote = Majority[Any](lambda sample: _as_set(sample.output))
    return _every_sample(task, k).replace(choose=vote)


_METHODS: dict[str, Callable[[Task[Any], int], Task[Any]]] = {
    "vote on whole records": _whole_records,
    "vote on fields": _every_sample,
    "vote on fields, stopping early": lambda task, k: baseline(
        task, "self_consistency", k=k, until=0.9
    ),
}


def _giving(runs: list[Entities]) -> FunctionModel:
    async def reply(request: Request) -> str:
        return json.dumps(runs[request.index])

    return FunctionModel(reply)


async def replay(data: Path) -> Figures:
    """Compare one sample, as the mean over all of them, with the votes."""
    lines = read_text(data / "entities" / "runs.jsonl").strip().split("\n")
    rows = list(map(json.loads, lines))
    task = answer_task("A recorded document.", output=Entities)
    figures: Figures = {}
    for name in dict.fromkeys(name for row in rows for name in row["runs"]):
        own = [(row["gold"], row["runs"][name]) for row in rows if row["runs"].get(name)]
        names = sorted({field for _, runs in own for run in runs for field in run})
        counts = {method: Counter[str]() for method in ("one sample", *_METHODS)}
        for gold, recorded in own:
            runs = [{field: run.get(field) or [] for field in names} for run in recorded]
            searches = [("one sample", baseline(task, "cot"), [run]) for run in runs]
            searches += [(method, pose(task, len(runs)), runs) for method, pose in _METHODS.items()]
            for method, posed, given in searches:
                result = await solve(posed, model=_giving(given))
                counts[method].update(_count(result.output or {}, gold, result.shares))
                counts[method].update(searches=1, samples=result.usage.completions)
        figures |= {f"{name}: {method}": _row(each) for method, each in counts.items()}
    return figures


def _count(found: Entities, gold: Entities, shares: Any) -> Counter[str]:
    ours, truth = _as_set(found), _as_set(gold)
    counts = Counter(right=len(ours & truth), found=len(ours), gold=len(truth))
    for field, items in found.items() if shares else ():
        for place, item in enumerate(items):
            kind = "unanimous" if shares.get(f"{field}.{place}") == 1 else "disputed"
            counts.update({kind: 1, f"{kind} right": (field, item) in truth})
    return counts


def _row(counts: Counter[str]) -> dict[str, float]:
    row = {
        "f1": 200 * counts["right"] / (counts["found"] + counts["gold"] or 1),
        "samples": counts["samples"] / counts["searches"],
    }
    kinds = (kind for kind in ("unanimous", "disputed") if counts[kind])
    return row | {f"{k}_right_%": 100 * counts[f"{k} right"] / counts[k] for k in kinds}
