"""HumanEval, with CodeGen-16B's recorded programs and tests as the model.

No test is given and no example counts as one, so `Code` chooses by agreement.
The recording has 100 samples of each kind for a problem. For a smaller k they are cut into runs of
k, and the figure is the mean over those runs.
"""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks.replay import Figures
from benchmarks.replay.tabmwp import read_problems
from tot import FunctionModel, Problem, Request, Result, RunTests, solve
from tot.base.concurrency import gather
from tot.reading import read_text
from tot.sandbox import DefaultSandbox
from tot_tasks.code import CodeDomain
from tot_tasks.code.reading import read_program
from tot_tasks.code.source import count_copies
from tot_tasks.code.spec import read_spec

_RECORDED = 100
_SAMPLES = (20, 100)
# The rule of agreement was chosen on the first problems. `unseen_%` leaves them out.
_SHAPED_THE_RULE = 20
_RECORDING = "HumanEval_codegen16B_temp0.8_topp0.95_num100_max300_{}.jsonl"
# A completion model runs on past the function. These are the data set's usual stop strings.
_END_OF_BODY = re.compile(r"\n(?:class|def|#|if|print)")
# Every sample is graded, and hundreds never end. The one limit holds for the answers too.
_GRADING_SECONDS = 1.0


@dataclass(frozen=True)
class Recording:
    """One problem, and what the model wrote for it."""

    problem: Problem
    reference: str
    programs: list[str]
    tests: list[str]

    def model(self, first: int) -> FunctionModel:
        """Return a model whose samples begin at the recorded one with the index `first`."""

        def reply(request: Request) -> str:
            index = first + request.index
            if "Do not write `" in request.prompt:
                return f"assert {self.tests[index]}"
            return self.programs[index]

        return FunctionModel(reply)


async def replay(data: Path, count: int | None = None) -> Figures:
    """Solve the first `count` problems, or all, and grade the reference solutions too."""
    rows = await gather(_measure, read_recordings(data)[:count], limit=2)
    figures: Figures = {
        method: {"pass_%": 100 * fmean(row[method] for row in rows), "problems": len(rows)}
        for method in rows[0]
    }
    for method, figure in figures.items() if len(rows) > _SHAPED_THE_RULE else ():
        figure["unseen_%"] = 100 * fmean(row[method] for row in rows[_SHAPED_THE_RULE:])
    figures["reference solutions"]["passed"] = sum(row["reference solutions"] for row in rows)
    return figures


def read_recordings(data: Path) -> list[Recording]:
    """Pair each problem with its samples, which the files list by prompt."""
    folder = data / "humaneval" if (data / "humaneval").is_dir() else data

    def rows(name: str) -> list[dict[str, str]]:
        return [json.loads(line) for line in read_text(folder / name).split("\n") if line.strip()]

    bodies, tests = (
        {row["prompt"]: list(row["samples"]) for row in rows(_RECORDING.format(kind))}
        for kind in ("code_solution", "test_case")
    )
    asked = {r["task_id"]: r["prompt"] for r in rows("HumanEval_for_test_case_generation.jsonl")}
    name = "HumanEval_for_code_generation.jsonl"
    return [
        Recording(
            problem,
            row["prompt"] + row["canonical_solution"],
            [_as_reply(row["prompt"], body) for body in bodies[row["prompt"]]],
            tests[asked[problem.id]],
        )
        for problem, row in zip(read_problems(CodeDomain(), folder / name), rows(name), strict=True)
    ]


def _as_reply(prompt: str, body: str) -> str:
    return f"```python\n{prompt}{_END_OF_BODY.split(body)[0]}\n```"


async def _measure(recording: Recording) -> dict[str, float]:
    """Return the share of right answers to one problem, by method."""
    problem = recording.problem
    results: dict[int, list[Result]] = {k: [] for k in _SAMPLES}
    for k, runs in results.items():
        task = CodeDomain(samples=k, examples_as_tests=False).task(problem.input)
        for first in range(0, _RECORDED, k):
            runs.append(await solve(task, model=recording.model(first)))

    spec = read_spec(problem.input["spec"])
    samples = count_copies([read_program(reply, spec) or "" for reply in recording.programs])
    answers = [result.answer for runs in results.values() for result in runs if result.answer]
    right = await _right_programs(problem, list(dict.fromkeys([*samples, *answers])))
    reference = await CodeDomain().grade(problem, recording.reference, recording.model(0))
    return {
        "one sample": sum(samples[program] for program in right) / _RECORDED,
        **{
            f"Code k={k}": fmean(result.answer in right for result in runs)
            for k, runs in results.items()
        },
        f"any of {_RECORDED} (an oracle)": bool(right),
        "reference solutions": reference.correct,
    }


async def _right_programs(problem: Problem, programs: list[str]) -> set[str]:
    """Grade as `CodeDomain` does, but many programs in one start of the sandbox."""
    sandbox = DefaultSandbox(seconds=_GRADING_SECONDS)
    tests = RunTests(problem.expected).tests
    right = set()
    for program, report in zip(programs, await sandbox.test(programs, tests), strict=True):
        if report.untested:
            print(f"{problem.id}: a program counts as wrong, as {report.untested}", file=sys.stderr)
        elif all(report.passed):
            right.add(program)
    return right
