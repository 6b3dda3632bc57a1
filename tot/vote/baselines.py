"""What a search must beat: the paper's baselines, as tasks for the same engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tot.base.callbacks import passes
from tot.base.checks import Samples, Share, check
from tot.base.errors import InputError
from tot.core.tree import Node, Thought
from tot.engine.outcome import Quick
from tot.engine.task import Direct, Task
from tot.strategies import BFS
from tot.vote.attempts import AT_ONCE, STEPWISE, Attempt, attempts_at
from tot.vote.consistency import SampleMajority, SelfConsistency
from tot.vote.typed import FieldMajority, MaybeTyped

BASELINES = ("io", "cot", "self_consistency", "best_of_k", "refine")


def baseline_task(
    task: Task[Any],
    kind: str,
    k: int = 5,
    until: float | None = None,
    models: Sequence[object] = (),
) -> Task[Attempt]:
    """Build a baseline from a task's `direct`. `tot.baseline` describes the settings."""
    k = check("k", k, Samples)
    if until is not None:
        until = check("until", until, Share)
        if kind != "self_consistency" or until <= 0.5:
            raise InputError(f"until is for self_consistency, and must be above 0.5, not {until}")
    if (direct := task.direct) is None:
        raise InputError(
            f"{task!r} has no {kind}: give it direct=Direct(question=...), or use rollouts"
        )
    samples = k if kind in ("self_consistency", "best_of_k") else 1
    attempts = attempts_at(direct)(direct, AT_ONCE if kind == "io" else STEPWISE, samples, models)
    parts: dict[str, Any] = {"strategy": BFS(b=1), "depth": 1, **SAMPLE_PARTS}
    if kind == "self_consistency":
        vote = majority_for(direct)
        parts |= {"strategy": BFS(b=k), "choose": vote}
        if until is not None:
            parts["strategy"] = SelfConsistency(k=k, until=until, count=vote.count)
    elif kind == "refine":
        parts |= {"depth": 1 + k, "choose": _latest}
    elif kind == "best_of_k" and direct.check is None:
        parts |= {"evaluator": attempts.judge(votes=5)}
    if kind in ("best_of_k", "refine") and (is_right := direct.check) is not None:

        async def verify(attempt: Attempt) -> bool:
            return attempt.answer is not None and await passes(is_right, attempt.answer)

        # An answer known to be wrong is no answer.
        parts |= {"verify": verify, "is_final": lambda _: True, "repair": True, "choose": None}
    notes = list(task.notes)
    if task.verify is not None and direct.check is None:
        notes.append("A baseline cannot use the task's verify. Give its Direct a check.")
    return Task(generator=attempts, title=task.title, notes=notes, budget=task.budget, **parts)


def majority_for(direct: Direct) -> SampleMajority | FieldMajority:
    """Return what counts a problem's samples, as they come and at the end."""
    if isinstance(direct, MaybeTyped) and direct.output:
        return FieldMajority(direct.output)
    return SampleMajority()


@dataclass(frozen=True)
class _Read(Quick):
    """Reads an attribute of a path's sample, which needs no thread."""

    name: str

    def __call__(self, path: Sequence[Thought[Attempt]]) -> Any:
        return getattr(path[-1].state, self.name)


def _draw(attempt: Attempt) -> str:
    return "\n\n".join(filter(None, [attempt.answer, attempt.doubt]))


def _latest(nodes: Sequence[Node[Attempt]]) -> Sequence[Thought[Attempt]] | None:
    return nodes[-1].path or None


SAMPLE_PARTS: dict[str, Any] = {
    "root": Attempt(),
    "answer": _Read("answer"),
    "to_output": _Read("output"),
    "draw": _draw,
}
"""The fields of every task whose states are whole samples."""
