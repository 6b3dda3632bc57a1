"""What a search must beat: the paper's baselines, as tasks for the same engine."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tot.base.callbacks import parameters_of, passes
from tot.base.checks import require_counts, require_numbers, require_type
from tot.base.errors import InputError
from tot.base.text import snake_case
from tot.core.tree import Node, Thought, VotedPath
from tot.engine.task import Direct, Generator, Task, in_other_form
from tot.models.base import Model
from tot.models.requests import MAX_SAMPLES
from tot.strategies import BFS
from tot.vote.attempts import AT_ONCE, STEPWISE, Attempt, attempts_at
from tot.vote.consistency import Poll, SampleMajority, SelfConsistency
from tot.vote.typed import FieldMajority, FieldPoll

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
    kind = snake_case(str(kind))
    if kind not in BASELINES:
        raise InputError(f"unknown baseline {kind!r}; use one of {', '.join(BASELINES)}")
    require_counts(most=MAX_SAMPLES, k=k)
    require_type(list | tuple, "a list of models", models=models)
    if until is not None:
        require_numbers(most=1, until=until)
        if kind != "self_consistency" or until <= 0.5:
            raise InputError(f"until is for self_consistency, and must be above 0.5, not {until}")
    if isinstance(task, str):
        return _pose(Direct(question=task), task, kind, k, until, models)
    if own := task.methods.get(kind):
        takes = parameters_of(own)
        given = {"until": until, "models": models}
        if unknown := [name for name, value in given.items() if value and name not in takes]:
            raise InputError(f"the {kind} of {task!r} has no setting {unknown[0]!r}")
        posed = own(**{n: v for n, v in (given | {"k": k}).items() if v and n in takes})
    elif task.direct is not None:
        posed = _pose(task.direct, task.title, kind, k, until, models)
    else:
        raise InputError(f"{task!r} has no baselines: give it direct=Direct(question=...)")
    return in_other_form(task, posed, "The baseline")


def _pose(
    direct: Direct, title: str, kind: str, k: int, until: float | None, models: Sequence[object]
) -> Task[Attempt]:
    samples = k if kind in ("self_consistency", "best_of_k") else 1
    attempts = attempts_at(direct)(direct, AT_ONCE if kind == "io" else STEPWISE, samples, models)
    parts: dict[str, Any] = {"strategy": BFS(b=1)}
    if kind == "self_consistency":
        poll, choose = counting(direct)
        strategy = BFS(b=k) if until is None else SelfConsistency(k=k, until=until, poll=poll)
        parts |= {"strategy": strategy, "choose": choose}
    elif kind == "refine":
        parts |= {"depth": 1 + k, "choose": _latest}
    elif kind == "best_of_k" and direct.check is None:
        parts |= {"evaluator": attempts.judge(votes=5)}
    if kind in ("best_of_k", "refine") and (check := direct.check) is not None:

        async def verify(attempt: Attempt) -> bool:
            return attempt.answer is not None and await passes(check, attempt.answer)

        # An answer known to be wrong is no answer.
        parts |= {"verify": verify, "is_final": lambda _: True, "repair": True, "choose": None}
    return task_of(attempts, title=title, **parts)


def task_of(generator: Generator[Attempt], depth: int = 1, **parts: Any) -> Task[Attempt]:
    """Return a task whose states are whole samples."""
    return Task(
        root=Attempt(),
        depth=depth,
        generator=generator,
        answer=_Read("answer"),
        to_output=_Read("output"),
        draw=_draw,
        **parts,
    )


def counting(
    direct: Direct,
) -> tuple[Callable[[], Poll], Callable[[Sequence[Node[Attempt]]], VotedPath[Attempt] | None]]:
    """Return how a problem's samples are counted as they come, and at the end."""
    if output := getattr(direct, "output", None):
        return partial(FieldPoll, output), FieldMajority(output)
    return Poll, SampleMajority()


class _Read:
    """Reads an attribute of a path's sample, which needs no thread."""

    is_quick = True

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, path: Sequence[Thought[Attempt]]) -> Any:
        return getattr(path[-1].state, self._name)


def _draw(attempt: Attempt) -> str:
    return "\n\n".join(filter(None, [attempt.answer, attempt.doubt]))


def _latest(nodes: Sequence[Node[Attempt]]) -> Sequence[Thought[Attempt]] | None:
    return nodes[-1].path or None
