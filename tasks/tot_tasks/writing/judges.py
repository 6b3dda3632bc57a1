"""A model's opinion of passages, for benchmarks. Call the figures model-judged."""

from collections.abc import Callable, Sequence
from statistics import fmean

from tot import Budget, Context, InputError, Model, Task, Thought, solve
from tot.parsing import read_score, read_verdict
from tot_tasks.writing import prompts

_SHARES = {"first": 1.0, "tie": 0.5, "second": 0.0}


async def judge_coherence(
    passage: str, model: Model | str | None = None, *, n: int = 5, seed: int = 0
) -> float | None:
    """Return the mean of `n` scores from 1 to 10, or None if no reply gave one."""
    [replies] = await _ask([f"{prompts.RATE}\n\nPassage:\n{passage}"], n, model, seed)
    return _mean(replies, read_score)


async def judge_pair(
    first: str, second: str, model: Model | str | None = None, *, n: int = 1, seed: int = 0
) -> float | None:
    """Return how far `first` is preferred, from 0 to 1, over `n` verdicts in each order.

    A judge that goes by position alone gives 0.5. Without a verdict in both orders, it is None.
    """
    questions = [
        f"{prompts.COMPARE}\n\nFirst passage:\n{one}\n\nSecond passage:\n{other}"
        for one, other in ((first, second), (second, first))
    ]
    shown, swapped = (_mean(each, _read_share) for each in await _ask(questions, n, model, seed))
    return None if shown is None or swapped is None else (shown + 1 - swapped) / 2


def _read_share(reply: str) -> float | None:
    return _SHARES.get(read_verdict(reply, _SHARES) or "")


def _mean(replies: Sequence[str], read: Callable[[str], float | None]) -> float | None:
    values = [value for value in map(read, replies) if value is not None]
    return fmean(values) if values else None


async def _ask(
    questions: Sequence[str], n: int, model: Model | str | None, seed: int
) -> list[list[str]]:
    """Ask through a search of one step, so that judging is cached and limited like any call."""
    if n < 1:
        raise InputError(f"n must be 1 or more, not {n}")

    async def ask_all(_: object, ctx: Context) -> list[Thought[list[list[str]]]]:
        replies = await ctx.gather(
            lambda question: ctx.complete(question, n, temperature=1.0, max_tokens=600), questions
        )
        return [Thought("judged", [[each.finished_text for each in some] for some in replies])]

    unanswered: list[list[str]] = [[] for _ in questions]
    task = Task(root=unanswered, depth=1, generator=ask_all)
    result = await solve(task, model=model, seed=seed, budget=Budget(calls=2 * n * len(questions)))
    return result.path[-1].state if result.path else unanswered
