"""Choosing among 8 recorded solutions to MATH problems, with a reward model's recorded scores.

The scores are logits, which go through a sigmoid here as they would on a server.
"""

import json
import math
from pathlib import Path
from typing import Any

from benchmarks.replay import Figures
from tot import Completion, Majority, Model, Reply, Request, RewardModel, baseline, solve
from tot.parsing import same_answer
from tot.reading import read_text


class _Recorded(Model):
    """Gives one problem's solutions, and the score of each."""

    supports = ("history", "reward")

    def __init__(self, row: dict[str, Any]) -> None:
        super().__init__("recording", cache=False)
        self._solutions: list[str] = row["code"]
        self._logits = {
            text.strip(): logit
            for text, [logit] in zip(row["code"], row["pred_score"], strict=True)
        }

    async def complete(self, request: Request) -> Reply:
        if not request.conversation:
            return Reply(list(map(Completion, self._solutions[request.index :][: request.n])))
        logit = self._logits[request.messages[-1]["content"]]
        return Reply([Completion(json.dumps([1 / (1 + math.exp(-logit))]))])


async def replay(data: Path) -> Figures:
    """Count the problems that each way of choosing gets right."""
    lines = read_text(data / "math" / "qwen_replies_first50.jsonl").strip().split("\n")
    figures: Figures = {}
    for row in map(json.loads, lines):
        vote = baseline(row["question"], "self_consistency", k=8)
        judge = RewardModel(row["question"], form="outcome", steps=lambda each: [each.reply])
        for method, task in {
            "one sample": baseline(row["question"], "cot"),
            "vote of 8": vote,
            "best of 8 by reward": vote.replace(evaluator=judge, choose=None),
            "vote weighted by reward": vote.replace(evaluator=judge, choose=Majority(by="score")),
        }.items():
            answer = (await solve(task, model=_Recorded(row))).answer
            counts = figures.setdefault(method, {"problems": len(lines), "right": 0})
            counts["right"] += answer is not None and same_answer(answer, row["gt"])
    return figures
