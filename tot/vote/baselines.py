"""What a search must beat: the paper's baselines, as tasks for the same engine."""

from collections.abc import Sequence
from typing import Any

from tot.base.callbacks import passes
from tot.base.checks import require_counts, require_numbers, require_type
from tot.base.errors import InputError
from tot.base.text import snake_case
from tot.core.calls import text_of
from tot.core.tree import Node, Thought
from tot.engine.task import Direct, Task
from tot.models.base import Model
from tot.models.requests import MAX_SAMPLES
from tot.strategies import BFS
from tot.thinking.evaluators import Vote
from tot.vote.attempts import AT_ONCE, STEPWISE, Attempt, attempts_at
from tot.vote.consistency import early_stopping_vote
from tot.vote.voting import Majority

BASELINES = ("io", "cot", "self_consistency", "best_of_k", "refine")


def baseline(
    task: Task[Any] | str,
    kind: str,
    *,
    k: int = 5,
    until: float | None = None,
    models: Sequence[Model | str] = (),
) -> Task[Any]:
    """Pose `task` without a tree, to be run by `solve` with the same cache and accounts.

    Args:
        task: A task that has `direct`, or a plain question.
        kind: `"io"` asks for the answer alone, and `"cot"` for reasoning first.
            `"self_consistency"` takes the commonest answer of `k` chains of thought.
            `"best_of_k"` takes the first of `k` that code verifies or, where code cannot, the
            winner of a vote. `"refine"` revises one answer up to `k` times, or until it verifies.
        k: The number of samples or revisions.
        until: For self-consistency: stop before `k` once the leader is this sure, such as 0.95.
        models: Models that take turns to give the samples, in place of the search's own.
    """
    require_type(Task | str, "a Task or a question", task=task)
    direct = Direct(question=task) if isinstance(task, str) else task.direct
    kind = snake_case(str(kind))
    if kind not in BASELINES:
        raise InputError(f"unknown baseline {kind!r}; use one of {', '.join(BASELINES)}")
    if direct is None:
        raise InputError(f"{task!r} has no baselines: give it direct=Direct(question=...)")
    require_counts(most=MAX_SAMPLES, k=k)
    require_type(list | tuple, "a list of models", models=models)
    title = task if isinstance(task, str) else task.title
    samples = k if kind in ("self_consistency", "best_of_k") else 1
    attempts = attempts_at(direct, AT_ONCE if kind == "io" else STEPWISE, samples, models)
    if until is not None:
        require_numbers(most=1, until=until)
        if kind != "self_consistency" or until <= 0.5:
            raise InputError(f"until is for self_consistency, and must be above 0.5, not {until}")
        return early_stopping_vote(attempts, until).replace(title=title)

    posed = Task(
        root=Attempt(),
        depth=1,
        generator=attempts,
        answer=lambda path: path[-1].state.answer,
        draw=lambda attempt: attempt.answer or "",
        strategy=BFS(b=samples if kind == "self_consistency" else 1),
        title=title,
    )
    if kind == "self_consistency":
        return posed.replace(
            choose=Majority[Attempt](lambda attempt: attempt.answer, key=direct.key)
        )
    if kind == "best_of_k" and direct.check is None:
        return posed.replace(evaluator=best_answer(direct))
    if kind == "refine":
        posed = posed.replace(depth=1 + k, choose=_latest)
    if kind in ("best_of_k", "refine") and (check := direct.check) is not None:

        async def verify(attempt: Attempt) -> bool:
            return attempt.answer is not None and await passes(check, attempt.answer)

        # An answer known to be wrong is no answer.
        return posed.replace(verify=verify, is_final=lambda _: True, repair=True, choose=None)
    return posed


def best_answer(direct: Direct, votes: int = 5) -> Vote[Any]:
    """Return an evaluator that has the model pick among whole answers."""
    turns = [f"{turn['role']}: {text_of(turn)}" for turn in direct.history]
    prompt = "\n\n".join(["Which choice answers this best?", *turns, direct.question])
    return Vote(prompt, n=votes, orders=1, show=lambda attempt: attempt.answer or "")


def _latest(nodes: Sequence[Node[Attempt]]) -> Sequence[Thought[Attempt]] | None:
    return nodes[-1].path or None
