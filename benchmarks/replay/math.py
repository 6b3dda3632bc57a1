"""Our reading and grading of recorded MATH and GSM8K replies, against their authors' grades.

Each reply goes through the `cot` baseline and the grader, as in `tot bench ask`.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.replay import Figures
from tot import FunctionModel, Problem, baseline, solve
from tot.parsing import read_answer
from tot.reading import read_json, read_text
from tot_tasks.ask import AskDomain


class Case(NamedTuple):
    """A reply to a question, the key, and the grade that it should get."""

    question: str
    reply: str
    key: str
    correct: bool


async def replay(data: Path) -> Figures:
    """Count the grades that agree. Each disagreement is printed to standard error."""
    return {name: await _compare(name, cases) for name, cases in load(data).items()}


def load(data: Path) -> dict[str, list[Case]]:
    """Read the cases, by the name of their row."""
    problems = read_json(data / "math" / "math500_test.json")

    def own_keys(form: str) -> list[Case]:
        return [Case(p["problem"], form % p["answer"], p["answer"], True) for p in problems]

    return {
        "Qwen replies to MATH": [
            Case(row["question"], reply, row["gt"], correct)
            for row in _rows(data / "math" / "qwen_replies_first50.jsonl")
            for reply, correct in zip(row["code"], row["score"], strict=True)
        ],
        "GSM8K model solutions": [
            Case(row["question"], each["solution"], _key(row), each["is_correct"])
            for row in _rows(data / "gsm8k" / "model_solutions_first660.jsonl")
            for each in row.values()
            if isinstance(each, dict)
        ],
        "MATH-500 keys in $...$": own_keys("Answer: $%s$"),
        "MATH-500 keys in a box": own_keys(r"So it is $\boxed{%s}$."),
        "MATH-500 worked solutions": [
            Case(p["problem"], p["solution"], p["answer"], True) for p in problems
        ],
    }


def _key(row: dict[str, Any]) -> str:
    """Take GSM8K's key from the last line of its worked solution."""
    return read_answer(row["ground_truth"]) or ""


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    return map(json.loads, filter(str.strip, read_text(path).split("\n")))


async def _compare(name: str, cases: Sequence[Case]) -> dict[str, float]:
    passed_wrong = failed_right = unread = 0
    for case in cases:
        answer, correct = await _grade(case)
        unread += answer is None
        if correct != case.correct:
            passed_wrong += correct
            failed_right += case.correct
            grade = "right" if correct else "wrong"
            print(f"{name}: {answer!r:.80} graded {grade}; key {case.key!r}", file=sys.stderr)
    agree = len(cases) - passed_wrong - failed_right
    return {
        "replies": len(cases),
        "agree": agree,
        "agreement": 100 * agree / len(cases),
        "right_only_for_us": passed_wrong,
        "right_only_for_them": failed_right,
        "no_answer": unread,
    }


async def _grade(case: Case) -> tuple[str | None, bool]:
    model = FunctionModel(lambda _: case.reply)
    answer = (await solve(baseline(case.question, "cot"), model=model)).answer
    if answer is None:
        return None, False
    grade = await AskDomain().grade(Problem(case.question, expected=case.key), answer, model)
    return answer, bool(grade.correct)
