"""What the replayed and the live benchmark of tuning share: the data's place, and GEPA.

`tot data fetch` does not get these files. Make them from their sources:

- `sst2_matrix.json`: `{"prompts": [{"correct": "1101..."}]}`, a digit for each sentence. From
  `extraction/results/` of github.com/soheeyang/unified-prompt-selection at 9e03f7d (Yang et al.).
- `clinc.json`: `{"domains": {NAME: {"train": [[text, label]], "test": [...]}}}`. From
  `data/data_small.json` of github.com/clinc/oos-eval at 828f809 (Larson et al., CC BY 3.0).
- `instruction_induction.json`: `{"tasks": {NAME: {"train", "test", "human_instructions"}}}`. From
  github.com/orhonovich/instruction-induction at f7304ae (Honovich et al.).
"""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tot import InputError
from tot.reading import read_json


def read_data(data: Path, name: str) -> Any:
    """Read a file from the folder `tuning`, in or beside `data`. See docs/reference/sweeps.md."""
    for folder in data, data / "tuning", data.parent / "tuning":
        if (folder / name).is_file():
            return read_json(folder / name)
    raise InputError(f"{data / 'tuning' / name} is missing; see docs/reference/sweeps.md")


def run_gepa(
    start: str,
    rows: Sequence[tuple[str, str]],
    answer: Callable[[Sequence[Mapping[str, str]]], str],
    grade: Callable[[str, str], bool],
    reflect: Callable[[str], str],
    *,
    validation: int,
    evaluations: int,
    seed: int,
) -> tuple[str, int]:
    """Return GEPA's best instruction, and how many it wrote. It needs `pip install gepa`.

    It has its defaults and its cache, and is validated on the first of `rows`. It finishes the
    round in which its evaluations run out, so it may use a few more.
    """
    written: list[str] = []

    def evaluate(row: Mapping[str, str], reply: str) -> SimpleNamespace:
        is_right = grade(reply, row["answer"])
        feedback = "Right." if is_right else f"Wrong. The right reply is: {row['answer']}"
        return SimpleNamespace(score=float(is_right), feedback=feedback, objective_scores=None)

    def write(prompt: str) -> str:
        written.append(reflect(prompt))
        return written[-1]

    examples = [{"input": text, "answer": label, "additional_context": {}} for text, label in rows]
    result = import_module("gepa").optimize(
        {"instruction": start},
        trainset=examples[validation:],
        valset=examples[:validation],
        task_lm=answer,
        evaluator=evaluate,
        reflection_lm=write,
        max_metric_calls=evaluations,
        cache_evaluation=True,
        logger=SimpleNamespace(log=lambda _: None),
        seed=seed,
    )
    return result.best_candidate["instruction"], len(written)
