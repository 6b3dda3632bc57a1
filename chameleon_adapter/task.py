"""Chameleon as a Task: a plan is a path, and several plans are a tree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from chameleon_adapter import examples, prompts
from chameleon_adapter.answers import read_answer
from chameleon_adapter.inventory import Module, usable_modules
from chameleon_adapter.modules import standard_modules
from chameleon_adapter.modules.tools import as_modules
from chameleon_adapter.planner import MAX_REPEATS, sample_plans
from chameleon_adapter.plans import find_fault, repair, split_plan
from chameleon_adapter.state import Finding, ModulePlan, Query, State
from chameleon_adapter.voting import vote
from tot import BFS, Approach, Context, Direct, InputError, Model, ModelError, Task, Thought, Tool

Names = tuple[str, ...]

PROGRAM_PLAN = ("program_generator", "program_verifier", "program_executor", "answer_generator")
SOLUTION_PLAN = ("solution_generator", "answer_generator")
PICTURE_PLAN = ("image_captioner", "text_detector", *SOLUTION_PLAN)


@dataclass
class _Progress:
    """One search's plans, the prefixes of them that have run or failed, and modules' exceptions."""

    plans: Sequence[ModulePlan]
    begun: set[Names] = field(default_factory=set)
    failed: set[Names] = field(default_factory=set)
    exceptions: dict[Names, Exception] = field(default_factory=dict)

    def leader(self) -> ModulePlan | None:
        """Return the first plan that has not failed."""
        alive = (
            plan
            for plan in self.plans
            if not any(plan.modules[: len(start)] == start for start in self.failed)
        )
        return next(alive, None)


class Chameleon(Task[State]):
    """Answer a query by plans of modules. Each thought is one module's work.

    Plans that begin alike share those nodes, a failing module ends only the plans through it, and
    the plans that reach an answer vote.

    Args:
        query: The question, with its table, picture or choices.
        modules: The inventory; by default `standard_modules()`. An agent's tools may be among them.
        plans: Plans to run in place of the planner's, the preferred one first. Each is a list of
            module names, or the names in one string.
        samples: How many plans to ask the planner for. A small model is asked for one.
        notes: What every result should say.
        run_id: Names one user's job; the same query and id resume it, as for `agent_task`.
    """

    def __init__(
        self,
        query: Query | str,
        *,
        modules: Iterable[Module | Tool | Callable[..., Any]] | None = None,
        plans: Iterable[str | Sequence[str]] = (),
        samples: int = 3,
        notes: Sequence[str] = (),
        run_id: str = "",
    ) -> None:
        if samples < 1:
            raise InputError(f"samples must be 1 or more, not {samples}")
        self.query = query = Query(query) if isinstance(query, str) else query
        self._samples = samples
        modules = standard_modules() if modules is None else modules
        self._inventory, self._unusable = usable_modules(as_modules(modules, query, run_id), query)
        given = Counter(map(self._checked, [plans] if isinstance(plans, str) else plans))
        self._given = [ModulePlan(plan, votes) for plan, votes in given.most_common()]
        self._defaults = [] if given else self._default_plans()
        if query.image and not given:
            lost = [why for name, why in self._unusable.items() if name in PICTURE_PLAN]
            notes = [*notes, *(f"Left out of the plans: {why}" for why in lost)]
        super().__init__(
            root=State(query),
            depth=max(map(len, given), default=MAX_REPEATS * len(self._inventory)),
            generator=self._next_modules,
            is_final=lambda state: state.get("answer") is not None,
            enough=None,
            choose=vote,
            answer=lambda path: path[-1].state.get("answer"),
            draw=_draw,
            # Wide enough for every plan; widening starts the plans that had to wait.
            strategy=BFS(b=len(given) or samples + len(self._defaults), widen=True),
            direct=Direct(
                question=prompts.problem(self.query), read=partial(read_answer, query=query)
            ),
            title=" ".join(query.question.split()),
            notes=notes,
        )

    def variant(self, method: Approach, model: Model) -> Task[Any]:
        """Give a small model's baselines the same examples and token limit as its modules."""
        if not model.small or self.direct is None:
            return method.apply(self)
        direct = self.direct
        if direct.max_tokens == Direct.max_tokens:
            direct = replace(direct, max_tokens=prompts.SMALL_SOLUTION_TOKENS)
        if self.query.table and examples.suit(model) and not direct.history:
            direct = replace(direct, history=examples.solutions())
        return method.apply(self.replace(direct=direct))

    def _checked(self, plan: str | Sequence[str]) -> Names:
        names = split_plan(plan if isinstance(plan, str) else ",".join(plan))
        fault = next((self._unusable[name] for name in names if name in self._unusable), None)
        if fault := fault or find_fault(names, self._inventory, self.query.has):
            raise InputError(f"the plan [{', '.join(names)}] cannot run: {fault}")
        return tuple(names)

    def _default_plans(self) -> list[Names]:
        usual: list[Names] = [PROGRAM_PLAN] if self.query.table else []
        usual += [PICTURE_PLAN, PICTURE_PLAN[1:]] if self.query.image else []
        # An inventory of the user's own may have none of the usual modules.
        for candidates in ([*usual, SOLUTION_PLAN], [tuple(self._inventory)]):
            repaired = (repair(plan, self._inventory, self.query.has) for plan in candidates)
            if plans := list(dict.fromkeys(filter(None, repaired))):
                return plans
        raise InputError("no plan can be made of these modules: none leads to an 'answer'")

    async def _next_modules(self, state: State, ctx: Context) -> list[Thought[State]]:
        """Run each module that some plan has next, once however many plans have it."""
        if _Progress not in ctx.memo:
            samples = 1 if ctx.model.small else self._samples
            ctx.memo[_Progress] = _Progress(
                self._given
                or await sample_plans(self.query, self._inventory, self._defaults, samples, ctx)
            )
        progress: _Progress = ctx.memo[_Progress]
        thoughts: list[Thought[State]] = []
        errors: list[ModelError] = []
        # A failure may let a waiting plan start from this same state.
        while due := self._due(state, progress):
            progress.begun.update(branch.ran for branch in due)
            outcomes = await ctx.gather(partial(self._run, ctx=ctx), due)
            for branch, outcome in zip(due, outcomes, strict=True):
                if isinstance(outcome, ModelError):
                    progress.failed.add(branch.ran)
                    errors.append(outcome)
                else:
                    thoughts.append(outcome)
            if thoughts:
                break
        if progress.leader() is not None:  # an outage of one tool must not end the other plans
            errors = [ModelError(str(error), kind="request") for error in errors]
        elif progress.exceptions:  # every plan has failed, so show the user's bug as it is
            raise progress.exceptions[min(progress.exceptions)]
        errors.sort(key=lambda error: error.kind != "unavailable")
        for error in errors[0 if thoughts else 1 :]:
            ctx.note(f"A step failed and the search went on without it: {error}")
        if errors and not thoughts:
            raise errors[0]
        return thoughts

    def _due(self, state: State, progress: _Progress) -> list[State]:
        """Branch `state` by the next module of its plans, leaving out those that must wait."""
        branches: dict[str, list[ModulePlan]] = {}
        for plan in state.plans or progress.plans:
            branches.setdefault(plan.modules[len(state.ran)], []).append(plan)
        leader = progress.leader()
        return [
            replace(state, ran=(*state.ran, name), plans=tuple(plans))
            for name, plans in branches.items()
            if (*state.ran, name) not in progress.begun
            and (leader in plans or (self._inventory[name].speculative and plans[0].votes))
        ]

    async def _run(self, branch: State, ctx: Context) -> Thought[State] | ModelError:
        name = branch.ran[-1]
        try:
            state = await self._inventory[name](branch, ctx)
        except ModelError as error:
            if error.kind == "fatal":
                raise
            return ModelError(f"{name}: {error}", kind=error.kind)
        except Exception as error:
            ctx.memo[_Progress].exceptions[branch.ran] = error
            return ModelError(f"{name}: {type(error).__name__}: {error}", kind="request")
        state = replace(state, ran=branch.ran, plans=branch.plans)
        if len(branch.plans[0].modules) == len(branch.ran) and state.get("answer") is None:
            return ModelError(f"{name}: it gave no answer", kind="request")
        output = _output(state.cache[len(branch.cache) :], name)
        text = f"{name}:\n{output}" if "\n" in output else f"{name}: {output}"
        if len(state.ran) == 1:
            text = f"{text}\n{_list_plans(state)}"
        order = ctx.memo[_Progress].plans.index(branch.plans[0])
        return Thought(text, state, prior=1 / (1 + order))


def _output(cache: Sequence[Finding], module: str) -> str:
    entries = [entry for entry in cache if entry.module == module]
    if len(entries) == 1:
        return entries[0].text
    return "\n".join(f"[{entry.key}]\n{entry.text}" for entry in entries)


def _list_plans(state: State) -> str:
    return "\n".join(f"{'Plan' if plan.votes else 'Reserve plan'}: {plan}" for plan in state.plans)


def _draw(state: State) -> dict[str, str]:
    if not state.ran:
        return {"question": prompts.problem(state.query)}
    outputs = {name: _output(state.cache, name) for name in state.ran}
    return {"plans": _list_plans(state), **outputs}
