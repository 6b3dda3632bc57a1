"""`agent_task`: a conversation with tools, as a Task."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import SkipValidation

from tot.agent.conversation import Conversation
from tot.agent.journal import Scope
from tot.agent.steering import AgentSearch, choose
from tot.agent.tool import Tool, effect_of, needs_id
from tot.agent.turns import Turns
from tot.base.checks import Count, Samples, checked
from tot.base.errors import InputError
from tot.core.calls import Sampling
from tot.engine.context import Context
from tot.engine.search import Search
from tot.engine.task import Approach, Task
from tot.engine.traits import Traits
from tot.models.base import Model
from tot.models.requests import check_sampling
from tot.strategies import BFS


@checked
def agent_task(
    goal: str,
    tools: SkipValidation[Iterable[Tool | Callable[..., Any]]],
    *,
    samples: Samples = 3,
    steps: Count = 8,
    run_id: str = "",
    journal: str | Path | None = None,
    system: str | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
) -> Task[Conversation]:
    """Give an agent a goal. A state is a conversation, and a step is a tool call or an answer.

    Args:
        goal: What the user asks.
        tools: Typed functions, or `Tool`s. A plain function is taken to have side effects: the
            samples vote on its call, it runs once, and no branch or rerun goes back past it.
        samples: How many replies each state gets. With 1, the agent is greedy.
        steps: The most turns with tool calls on one path. After them the model must answer.
        run_id: Names one user's job, and is required if a tool has side effects. Running a goal
            again under its id resumes it. Without an id, read-only tools always run afresh.
        journal: The folder that records calls with side effects; by default `TOT_JOURNAL_DIR`,
            else the user's state folder.
        system: Your own instructions, which go before ours.
        temperature: By default 0.7, or 0 with one sample.
        max_tokens: The longest reply. By default 1,024, or 256 for a small model.

    A step's `Thought.kind` is `"call"`, `"planned action"`, `"action"` or `"answer"`. Its `facts`
    hold its vote: `voters`, the numbers of the replies that chose it, out of `samples`, and the
    other choices as `rivals` with their `rival_votes`. Four lists have an item for each call:
    `calls`; `effects` (`"none"`, `"environment"` or `"action"`); and unless it is only planned,
    `outcomes` (`"ran"`, `"failed"`, `"unknown"`, or `"refused"` before it ran) and whether an
    earlier run's result was `replayed`. `wanted` is the voters' call, where the journal
    held another.
    """
    if not goal.strip():
        raise InputError("no goal was given")
    sampling: Sampling = {"system": system}
    if temperature is not None:
        sampling["temperature"] = temperature
    if max_tokens is not None:
        sampling["max_tokens"] = max_tokens
    check_sampling(sampling)
    by_name = _by_name(tools)
    for tool in by_name.values():
        if effect_of(tool) == "action" and not run_id.strip():
            raise InputError(needs_id(tool))
    environments = {id(e): e for tool in by_name.values() if (e := tool.environment) is not None}
    if len(environments) > 1:
        raise InputError("the tools of one task must share one environment; wrap them in one")
    folder = None if journal is None else Path(journal).expanduser().absolute()
    scope = Scope(run_id, goal, system or None, folder)
    turns = Turns(by_name, next(iter(environments.values()), None), samples, steps, scope, sampling)
    return _AgentTask(
        turns=turns,
        root=Conversation(messages=({"role": "user", "content": goal},)),
        # An action is pending first, and a pending action may give way to a read made again.
        depth=steps * (3 if turns.can_act else 1) + 1,
        generator=turns,
        evaluator=_agreement,
        is_final=_has_answer,
        # An answer from before an action must not end the search, so `AgentSearch` ends it.
        enough=None,
        choose=choose,
        answer=lambda path: path[-1].state.answer if path else None,
        strategy=BFS(b=min(samples, 3), widen=True),
        title=" ".join(goal.split()),
    )


@dataclass(kw_only=True, eq=False, repr=False)
class _AgentTask(Task[Conversation]):
    turns: Turns

    def variant(self, method: Approach, model: Model) -> Task[Any]:
        """Keep the generator under any method, since an action needs a vote of separate samples."""
        task = method.apply(self)
        if self.turns.can_act and not method.is_baseline:
            return task.replace(generator=self.generator)
        return task

    async def run(self, search: Search[Conversation]) -> None:
        """Run any strategy under the agent's rule for acting."""
        await super().run(AgentSearch(search, self.turns))


def _by_name(tools: Iterable[Tool | Callable[..., Any]]) -> dict[str, Tool]:
    if isinstance(tools, str) or not isinstance(tools, Iterable):
        raise InputError(f"tools must be a list of functions, not {tools!r:.60}")
    by_name: dict[str, Tool] = {}
    for given in tools:
        tool = given if isinstance(given, Tool) else Tool(given)
        if tool.name in by_name:
            raise InputError(f"two tools are called {tool.name}")
        by_name[tool.name] = tool
    if not by_name:
        raise InputError("an agent needs at least one tool")
    return by_name


@Traits(independent=True)
async def _agreement(states: Sequence[Conversation], ctx: Context) -> list[float]:
    return [state.score for state in states]


async def _has_answer(state: Conversation) -> bool:
    # Async, so that a step which acted reaches the tree with no wait at which to be cancelled.
    return state.answer is not None
