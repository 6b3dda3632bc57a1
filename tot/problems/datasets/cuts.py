"""From the authors' large files to the parts that the replays read.

Each function takes a file's text and the problems of its data set, by id.
"""

import ast
import json
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

Problems: TypeAlias = Mapping[str, Any]

_SCIENCEQA_PROBLEMS = 100
_QWEN_FIELDS = ("question", "gt", "code", "pred", "score", "pred_score")


def _whole(text: str, _: Problems) -> Any:
    return json.loads(text)


def _rows(text: str, _: Problems, first: int | None = None) -> Any:
    return list(map(json.loads, islice(filter(str.strip, text.split("\n")), first)))


def _codex_programs(text: str, problems: Problems) -> Any:
    return [row for row in _rows(text, problems) if row["id"] in problems]


def _qwen_replies(text: str, problems: Problems) -> Any:
    return [{name: row[name] for name in _QWEN_FIELDS} for row in _rows(text, problems, 50)]


def _tabmwp_solutions(text: str, problems: Problems) -> Any:
    results = json.loads(text)["results"]
    return {
        id: {"output": _lines(results[id]["output"]), "correct": results[id]["true_false"]}
        for id in problems
    }


def _first_test_problems(text: str, _: Problems) -> Any:
    tests = (item for item in json.loads(text).items() if item[1]["split"] == "test")
    return {
        id: {name: value for name, value in problem.items() if name not in ("lecture", "solution")}
        for id, problem in islice(tests, _SCIENCEQA_PROBLEMS)
    }


def _scienceqa_solutions(text: str, problems: Problems) -> Any:
    run = json.loads(text)
    return {
        id: {"output": _lines(run["outputs"][id]), "choice": run["results"][id]} for id in problems
    }


def _picture_texts(text: str, problems: Problems) -> Any:
    texts = json.loads(text)["texts"]  # Python literals: (box, words, confidence) for each find
    return {
        id: [words for _, words, _ in ast.literal_eval(texts[id])]
        for id, problem in problems.items()
        if problem["image"]
    }


def _lines(output: str) -> str:
    return output.replace("\\n", "\n")  # the recordings spell their line ends out


CUTS: dict[str, Callable[[str, Problems], Any]] = {
    "whole": _whole,
    "rows": _rows,
    "first_660_rows": partial(_rows, first=660),
    "first_1000_rows": partial(_rows, first=1000),
    "qwen_replies": _qwen_replies,
    "codex_programs": _codex_programs,
    "tabmwp_solutions": _tabmwp_solutions,
    "first_test_problems": _first_test_problems,
    "scienceqa_solutions": _scienceqa_solutions,
    "picture_texts": _picture_texts,
}
