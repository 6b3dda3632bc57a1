"""`prompt_task` against its start, as many random examples, and GEPA at equal evaluations.

Every prompt is tested on the same rows of the data set's own test part, which no search sees.
"""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import count as counter
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

import anyio.from_thread
import anyio.to_thread

from benchmarks.live.common import require_replies
from benchmarks.replay import Figures
from benchmarks.tuning import read_data, run_gepa
from tot import Budget, Context, Model, Task, Thought, prompt_task, solve
from tot.base.concurrency import gather
from tot.base.stats import difference, wilson
from tot.parsing import same_answer

EVALUATIONS = 400
TEST_ROWS = 100

_INDUCTION = ("larger_animal", "second_word_letter")
_REPLY_TOKENS, _REFLECTION_TOKENS = 12, 1024
_USUAL_SHOTS, _VALIDATION = 10, 80

Rows = list[tuple[str, str]]
Messages = Sequence[Mapping[str, str]]


class Job(NamedTuple):
    """A start, the rows to tune on, and those to test on. Both are shuffled."""

    start: str
    train: Rows
    test: Rows
    with_gepa: bool


def jobs(data: Path, test_rows: int) -> dict[str, Job]:
    """Return both CLINC domains, and two tasks that begin from an instruction that people wrote."""

    def job(name: str, start: str, parts: Any, *, with_gepa: bool) -> Job:
        train, test = (
            Random(name).sample([(a, b) for a, b in parts[part]], len(parts[part]))
            for part in ("train", "test")
        )
        return Job(start, train, test[:test_rows], with_gepa)

    found = {}
    for name, parts in read_data(data, "clinc.json")["domains"].items():
        labels = ", ".join(sorted({label for _, label in parts["train"]}))
        start = f"Classify the customer's request. Reply with one of these labels alone: {labels}"
        found[name] = job(name, start, parts, with_gepa=True)
    tasks = read_data(data, "instruction_induction.json")["tasks"]
    for name in _INDUCTION:
        start = f"{tasks[name]['human_instructions'][0].capitalize()}. Reply with the answer alone."
        found[name] = job(name, start, tasks[name], with_gepa=False)
    return found


async def measure(
    data: Path, model: Model, count: int | None, evaluations: int = EVALUATIONS
) -> Figures:
    """Give each prompt's test accuracy, and our paired lead over it. `count` is the test rows.

    The induction tasks have few rows, and get half of the `evaluations`.
    """
    table: Figures = {}
    for name, job in jobs(data, count or TEST_ROWS).items():
        table |= await compare(name, job, model, evaluations // (2 if name in _INDUCTION else 1))
    return table


async def compare(name: str, job: Job, model: Model, evaluations: int) -> Figures:
    """Tune one job in each way, and test the prompts."""
    task = prompt_task(job.start, job.train, max_tokens=_REPLY_TOKENS)
    result = await solve(task, model=model, budget=Budget(evaluations=evaluations))
    require_replies(result, name)
    assert result.output is not None
    start = [{"role": "system", "content": job.start}]
    shots = [
        {"role": role, "content": text}
        for row in job.train[: len(result.output) // 2 or _USUAL_SHOTS]
        for role, text in zip(("user", "assistant"), row, strict=True)
    ]
    prompts: dict[str, Messages] = {"ours": result.output, "start": start}
    prompts["random examples"] = start + shots
    if job.with_gepa and find_spec("gepa"):
        prompts["GEPA"] = await by_gepa(job, model, evaluations)
    table: Figures = {}
    marks = {method: await test(each, job.test, model) for method, each in prompts.items()}
    for method, own in marks.items():
        print(f"{name}, {method}: {fmean(own):.0%}\n{prompts[method]}\n", file=sys.stderr)
        row = {"rows": float(len(own)), "examples": len(prompts[method]) // 2}
        row |= _percent(("right_%", "low", "high"), wilson(sum(own), len(own)))
        if method != "ours":
            lead = difference(marks["ours"], own, (len(own), len(own)))
            row |= _percent(("our_lead", "lead_low", "lead_high"), lead)
        elif result.gain is not None:
            row |= _percent(("own_gain", "gain_low", "gain_high"), result.gain)
        table[f"{name}, {method}"] = row
    return table


def _percent(names: Sequence[str], shares: Sequence[float]) -> dict[str, float]:
    return {name: 100 * share for name, share in zip(names, shares, strict=True)}


async def test(prompt: Messages, rows: Rows, model: Model) -> list[float]:
    """Return 1 for each row that the prompt gets right, and 0 for the others."""

    async def mark(row: tuple[str, str]) -> float:
        reply = await _answer(model, [*prompt, {"role": "user", "content": row[0]}])
        return float(same_answer(reply.strip(), row[1]))

    return await gather(mark, rows, limit=model.concurrency)


async def by_gepa(job: Job, model: Model, evaluations: int) -> Messages:
    """Give GEPA the same rows, grader and model."""
    numbers = counter()

    def reflect(prompt: str) -> str:
        ask = partial(_ask, first=next(numbers), temperature=0.9, max_tokens=_REFLECTION_TOKENS)
        return anyio.from_thread.run(ask, model, [{"role": "user", "content": prompt}])

    run = partial(
        run_gepa,
        job.start,
        job.train,
        lambda messages: anyio.from_thread.run(_answer, model, messages),
        lambda reply, label: same_answer(reply.strip(), label),
        reflect,
        validation=min(_VALIDATION, evaluations // 2),
        evaluations=evaluations,
        seed=0,
    )
    instruction, _ = await anyio.to_thread.run_sync(run)
    return [{"role": "system", "content": instruction}]


async def _answer(model: Model, messages: Messages) -> str:
    return await _ask(model, messages, temperature=0, max_tokens=_REPLY_TOKENS)


async def _ask(model: Model, messages: Messages, **settings: Any) -> str:
    async def ask(_: str, ctx: Context) -> list[Thought[str]]:
        [reply] = await ctx.complete(messages, **settings)
        return [Thought(reply.text, reply.text)]

    result = await solve(Task(root="", depth=1, generator=ask), model=model)
    require_replies(result, messages[-1]["content"])
    return result.answer or ""
