"""Rollouts: the baseline that every task has. Its generator runs alone, from root to answer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tot.base.callbacks import Callback
from tot.core.calls import Completion, Message
from tot.core.tree import Thought
from tot.engine.context import Context
from tot.engine.search import Search
from tot.engine.task import Score, Task
from tot.engine.traits import Traits

_AGAIN = object()  # given any instruction, the search lets a thought come a second time


@dataclass(frozen=True)
class Rollouts:
    """Take one sample a step, with no evaluator, and start again until an answer passes."""

    async def run(self, search: Search[Any]) -> None:
        """Roll out, one after another."""
        while await rollout(search):
            pass


async def rollout(search: Search[Any]) -> bool:
    """Go from the root as far as the samples lead, and tell whether to try again."""
    node, before = search.root, (len(search.nodes), search.usage.calls)
    while children := await search.expand([node], orders=[_AGAIN]):
        node = children[0]
    if search.task.anytime:
        await search.evaluate([node])
    elif node.final:
        search.accept(node)
        return search.task.enough is not None
    return before != (len(search.nodes), search.usage.calls)


def as_rollouts(task: Task[Any]) -> Task[Any]:
    """Return `task` with nothing to guide it: no scores, no merging, and no word of past tries."""
    generate, evaluator = Callback(task.generator), task.evaluator
    traits = Traits.of(evaluator)

    async def one_thought(state: Any, ctx: Context) -> list[Thought[Any]]:
        thoughts = list(await generate(state, _OneSample(ctx)))
        return [ctx.random.choice(thoughts)] if thoughts else []

    async def check_at_the_end(state: Any, ctx: Context) -> Score:
        assert traits.screen is not None
        if state is not ctx.node.state:  # an answer, and not a state that is being expanded
            for step in (*(node.state for node in ctx.node.lineage), state):
                if (score := await traits.screen(step, ctx)).rejected:
                    return Score(0.0, score.verdicts, rejected=True)
        return Score(None)

    if traits.screen is not None:
        evaluator = replace(traits, screen=check_at_the_end)(evaluator)
    return task.replace(
        generator=one_thought, evaluator=evaluator, strategy=Rollouts(), key=None, repair=False
    )


class _OneSample(Context):
    """Gives a generator one new reply for each prompt, however many it asks for."""

    def __init__(self, ctx: Context) -> None:
        vars(self).update(vars(ctx), order=None if ctx.order is _AGAIN else ctx.order)

    @property
    def tried(self) -> list[Thought[Any]]:
        return []

    @property
    def rejected(self) -> list[tuple[str, str]]:
        return []

    async def complete(
        self, prompt: str | Sequence[Message], n: int = 1, **options: Any
    ) -> list[Completion]:
        drawn, name = self.memo.setdefault(Rollouts, Counter()), repr((prompt, options))
        drawn[name] += 1
        replies = await super().complete(prompt, **options | {"first": drawn[name] - 1})
        # Only a caller that said `partial` is ready for fewer replies.
        return replies if options.get("partial") else replies * n
