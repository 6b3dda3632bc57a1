"""What a search must beat: the paper's baselines, as tasks for the same engine."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from tot.base.callbacks import Callback, passes
from tot.base.errors import InputError
from tot.base.text import loosely, snake_case
from tot.core.tree import Node, Thought
from tot.engine.task import Direct, Task
from tot.parsing import read_answer
from tot.strategies import BFS
from tot.thinking.evaluators import Vote
from tot.thinking.generators import Sample

BASELINES = ("io", "cot", "self_consistency", "best_of_k", "refine")

_AT_ONCE = 'Do not explain. Write "Answer:" and then only the answer.'
_STEPWISE = 'Work it out step by step. Then write "Answer:" and only the answer.'
_REVIEW = "Look for what is wrong or weak in that attempt, and give a better one."
_FAILED = "That attempt was checked, and it is wrong. Try again."


class Attempt(NamedTuple):
    """One whole reply, and the answer in it."""

    reply: str = ""
    answer: str | None = None


def baseline(task: Task[Any] | str, kind: str, *, k: int = 5) -> Task[Attempt]:
    """Pose `task` without a tree, to be run by `solve` with the same cache and accounts.

    Args:
        task: A task that has `direct`, or a plain question.
        kind: `"io"` asks for the answer alone, and `"cot"` for reasoning first.
            `"self_consistency"` takes the commonest answer of `k` chains of thought.
            `"best_of_k"` takes the first of `k` that code verifies or, where code cannot, the
            winner of a vote. `"refine"` revises one answer up to `k` times, or until it verifies.
        k: The number of samples or revisions.
    """
    direct = Direct(question=task) if isinstance(task, str) else task.direct
    kind = snake_case(kind)
    if kind not in BASELINES:
        raise InputError(f"unknown baseline {kind!r}; use one of {', '.join(BASELINES)}")
    if direct is None:
        raise InputError(f"{task!r} has no baselines: give it direct=Direct(question=...)")
    if k < 1:
        raise InputError(f"k must be 1 or more, not {k}")
    samples = k if kind in ("self_consistency", "best_of_k") else 1
    posed = Task(
        root=Attempt(),
        depth=1,
        generator=_attempts(direct, _AT_ONCE if kind == "io" else _STEPWISE, samples),
        answer=lambda path: path[-1].state.answer,
        draw=lambda attempt: attempt.answer or "",
        strategy=BFS(b=1),
        title=task if isinstance(task, str) else task.title,
    )
    if kind == "self_consistency":
        return posed.replace(choose=_commonest)
    if kind == "best_of_k" and direct.check is None:
        prompt = f"Which choice answers this best?\n\n{direct.question}"
        vote = Vote[Attempt](prompt, orders=1, show=lambda attempt: attempt.answer or "")
        return posed.replace(evaluator=vote)
    if kind == "refine":
        posed = posed.replace(depth=1 + k, choose=_latest)
    if kind in ("best_of_k", "refine") and (check := direct.check) is not None:

        async def verify(attempt: Attempt) -> bool:
            return attempt.answer is not None and await passes(check, attempt.answer)

        # An answer known to be wrong is no answer.
        return posed.replace(verify=verify, is_final=lambda _: True, repair=True, choose=None)
    return posed


def _attempts(direct: Direct, instruction: str, samples: int) -> Sample[Attempt]:
    def prompt(last: Attempt) -> str:
        if not last.reply:
            return f"{direct.question}\n\n{instruction}"
        feedback = _REVIEW if direct.check is None else _FAILED
        return f"{direct.question}\n\nAn attempt:\n{last.reply}\n\n{feedback} {instruction}"

    read = None if direct.read is None else Callback(direct.read, light=True)

    async def step(_: Attempt, reply: str) -> Attempt | None:
        if read is not None:
            answer = await read(reply)
        else:
            answer = read_answer(reply) or (reply if instruction is _AT_ONCE else None)
        return None if answer is None else Attempt(reply, answer)

    return Sample(prompt, k=samples, step=step, temperature=0.7, max_tokens=direct.max_tokens)


def _commonest(nodes: Sequence[Node[Attempt]]) -> Sequence[Thought[Attempt]] | None:
    answers = {node: loosely(node.state.answer) for node in nodes if node.state.answer is not None}
    votes = Counter(answers.values())
    winner = max(answers, key=lambda node: votes[answers[node]], default=None)
    return winner.path if winner else None


def _latest(nodes: Sequence[Node[Attempt]]) -> Sequence[Thought[Attempt]] | None:
    return nodes[-1].path or None
