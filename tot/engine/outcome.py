"""Choosing the answer from a tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from tot.task import Task
from tot.tree import Node, Thought, most_promising, rank

S = TypeVar("S")


@dataclass(frozen=True)
class Outcome(Generic[S]):
    """What a tree amounts to; `Result` describes each field."""

    answer: str | None
    path: Sequence[Thought[S]]
    best: Node[S]
    solved: bool
    candidates: list[str]


def conclude(task: Task[S], nodes: Sequence[Node[S]], accepted: Sequence[Node[S]]) -> Outcome[S]:
    """Take a verified node, else the task's own choice, else the best final node."""
    finals = [node for node in nodes if node.final and (task.verify is None or node.verified)]
    eligible = accepted or [node for node in finals if node.dropped != "threshold"]
    winner = min(eligible, key=rank, default=None)
    path: Sequence[Thought[S]] | None = winner.path if winner else None
    if task.choose is not None and not (winner and winner.verified):
        path = task.choose(nodes)
        winner = next((node for node in nodes if path and node.thought is path[-1]), None)
    best = winner or most_promising(nodes)
    answer = None if path is None else _word(task, path)
    is_whole = winner in finals if winner else _is_whole(task, path)
    candidates = (
        node.thought.text if task.answer is None else task.answer(node.path) for node in finals
    )
    return Outcome(
        answer=answer,
        path=best.path if path is None else list(path),
        best=best,
        solved=answer is not None and is_whole,
        candidates=[text for text in dict.fromkeys([answer, *candidates]) if text is not None],
    )


def _word(task: Task[S], path: Sequence[Thought[S]]) -> str | None:
    if task.answer is not None:
        return task.answer(path)
    return path[-1].text if path else None


def _is_whole(task: Task[S], path: Sequence[Thought[S]] | None) -> bool:
    """Judge a path that the task put together itself, and that nothing has verified."""
    if not path or task.verify is not None:
        return False
    return len(path) == task.depth if task.is_final is None else task.is_final(path[-1].state)
