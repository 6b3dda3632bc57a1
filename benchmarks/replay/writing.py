"""Creative writing against GPT-4's recorded plans, passages and votes, on 100 public inputs."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.replay import Figures
from tot import FunctionModel, Request, solve
from tot_tasks.writing import CreativeWriting, prompts
from tot_tasks.writing.rules import Draft, read_passage

_LOG = "logs/text/gpt-4_1.0_generate_sample_select_greedy_sample5_start0_end100.json"
_CHOICE = re.compile(r"\n\nChoice \d+:\n")


class Recording:
    """What GPT-4 wrote for one input, and how it voted.

    Attributes:
        passages: The five passages, as the product reads them.
        winner: The one with the most votes; the first of equals, as in the recorded run.
    """

    def __init__(self, sentences: Sequence[str], steps: Sequence[Mapping[str, Any]]) -> None:
        planning, writing = steps
        [plan] = writing["ys"]
        replies = [text.removeprefix(plan) for text in writing["new_ys"]]
        self.passages = [read_passage(reply, sentences) for reply in replies]
        self.winner = self.passages[writing["values"].index(max(writing["values"]))]
        self._samples = {
            prompts.plan(sentences): planning["new_ys"],
            prompts.write(sentences, Draft(plan.strip())): replies,
        }
        self._votes = {
            prompts.choose_plan(sentences): _cast(planning["new_ys"], planning["values"]),
            prompts.choose_passage(sentences): _cast(self.passages, writing["values"]),
        }

    def __call__(self, request: Request) -> str:
        """Give one sample. A vote for a passage that is not on the ballot is an empty reply."""
        if samples := self._samples.get(request.prompt):
            return str(samples[request.index]) if request.index < len(samples) else ""
        question, *choices = _CHOICE.split(request.prompt)
        if votes := self._votes.get(question):
            chosen = votes.pop(0)
            for number, choice in enumerate(choices, 1):
                if f"{choice}\n\n".startswith(f"{chosen}\n\n"):
                    return f"Best choice: {number}"
        return ""


def _cast(texts: Sequence[str], votes: Sequence[int]) -> list[str]:
    return [text.strip() for text, count in zip(texts, votes, strict=True) for _ in range(count)]


async def replay(data: Path) -> Figures:
    """Count the inputs whose passage keeps the rule, by our search and by the recorded vote."""
    default, vote, any_of_five = Counter[str](), Counter[str](), Counter[str]()
    for run in json.loads((data / "tree-of-thought-llm" / _LOG).read_text(encoding="utf-8")):
        task = CreativeWriting(run["steps"][0]["x"])
        recording = Recording(task.sentences, run["steps"])
        result = await solve(task, model=FunctionModel(recording))
        empty = [call.purpose for call in result.calls if not any(c.text for c in call.completions)]
        default.update(
            valid=not task.faults(result.answer or ""),
            calls=result.usage.calls,
            completions=result.usage.completions,
            unrecorded_states=empty.count("generate"),
            unrecorded_votes=empty.count("evaluate"),
        )
        vote["valid"] += not task.faults(recording.winner)
        any_of_five["valid"] += not all(map(task.faults, recording.passages))
    return {
        "default": dict(default),
        "recorded vote": dict(vote),
        "any of the five passages": dict(any_of_five),
    }
