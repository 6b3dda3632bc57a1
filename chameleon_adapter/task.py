"""Chameleon as a Task: a plan is a path, and several plans are a tree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from chameleon_adapter import prompts
from chameleon_adapter.answers import meaning, read_answer
from chameleon_adapter.inventory import Module, take_stock
from chameleon_adapter.modules import standard_modules
from chameleon_adapter.planner import draw_plans
from chameleon_adapter.plans import find_fault, repair, split_plan
from chameleon_adapter.state import Plan, Query, State
from tot import BFS, Context, Direct, InputError, Model, ModelError, Node, Task, Thought

Names = tuple[str, ...]

PROGRAM_PLAN = ("program_generator", "program_verifier", "program_executor", "answer_generator")
SOLUTION_PLAN = ("solution_generator", "answer_generator")
PICTURE_PLAN = ("image_captioner", "text_detector", *SOLUTION_PLAN)


@dataclass
class _Progress:
    """One search's plans, and which beginnings of them have run and have failed."""

    plans: Sequence[Plan]
    begun: set[Names] = field(default_factory=set)
    failed: set[Names] = field(default_factory=set)

    def leader(self) -> Plan | None:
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
        modules: The inventory; by default `standard_modules()`.
        plans: Plans to run in place of the planner's, the preferred one first. Each is a list of
            module names, or the names in one string.
        samples: How many plans to ask the planner for. A small model is asked for one.
        notes: What every result should say.
    """

    def __init__(
        self,
        query: Query | str,
        *,
        modules: Iterable[Module] | None = None,
        plans: Iterable[str | Sequence[str]] = (),
        samples: int = 3,
        notes: Sequence[str] = (),
    ) -> None:
        if samples < 1:
            raise InputError(f"samples must be 1 or more, not {samples}")
        self.query = query = Query(query) if isinstance(query, str) else query
        self._samples = samples
        self._inventory, self._unusable = take_stock(
            standard_modules() if modules is None else modules, query
        )
        given = Counter(map(self._checked, [plans] if isinstance(plans, str) else plans))
        self._given = [Plan(plan, votes) for plan, votes in given.most_common()]
        self._defaults = [] if given else self._default_plans()
        if query.image and not given:
            lost = [why for name, why in self._unusable.items() if name in PICTURE_PLAN]
            notes = [*notes, *(f"Left out of the plans: {why}" for why in lost)]
        super().__init__(
            root=State(query),
            depth=max(map(len, given), default=len(self._inventory)),
            generator=self._next_modules,
            is_final=lambda state: state.get("answer") is not None,
            enough=None,
            choose=self._vote,
            answer=lambda path: path[-1].state.get("answer"),
            draw=_draw,
            # Wide enough for every plan; widening is what wakes the plans that were held back.
            strategy=BFS(b=len(given) or samples + len(self._defaults), widen=True),
            direct=Direct(
                question=prompts.problem(self.query), read=partial(read_answer, query=query)
            ),
            title=" ".join(query.question.split()),
            notes=notes,
        )

    def for_model(self, model: Model) -> Task[State]:
        """Give a small model's baselines as little room as its modules have."""
        if not model.small or self.direct is None:
            return self
        return self.replace(direct=replace(self.direct, max_tokens=prompts.SMALL_SOLUTION_TOKENS))

    def _checked(self, plan: str | Sequence[str]) -> Names:
        names = split_plan(plan if isinstance(plan, str) else ",".join(plan))
        fault = next((self._unusable[name] for name in names if name in self._unusable), None)
        if fault := fault or find_fault(names, self._inventory, self.query.has):
            raise InputError(f"the plan [{', '.join(names)}] cannot run: {fault}")
        return tuple(names)

    def _default_plans(self) -> list[Names]:
        wishes: list[Names] = [PROGRAM_PLAN] if self.query.table else []
        wishes += [PICTURE_PLAN, PICTURE_PLAN[1:]] if self.query.image else []
        # An inventory of the user's own may have none of the usual modules.
        for candidates in ([*wishes, SOLUTION_PLAN], [tuple(self._inventory)]):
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
                or await draw_plans(self.query, self._inventory, self._defaults, samples, ctx)
            )
        progress: _Progress = ctx.memo[_Progress]
        thoughts: list[Thought[State]] = []
        errors: list[ModelError] = []
        # A failure may release a plan that was held back at this very state.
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
        errors.sort(key=lambda error: error.kind != "unavailable")
        for error in errors[0 if thoughts else 1 :]:
            ctx.note(f"A step failed and the search went on without it: {error}")
        if errors and not thoughts:
            raise errors[0]
        return thoughts

    def _due(self, state: State, progress: _Progress) -> list[State]:
        """Branch `state` by the next module of its plans, leaving out those that must wait."""
        branches: dict[str, list[Plan]] = {}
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
        state = replace(state, ran=branch.ran, plans=branch.plans)
        if len(branch.plans[0].modules) == len(branch.ran) and state.get("answer") is None:
            return ModelError(f"{name}: it gave no answer", kind="request")
        output = _output(state, name)
        text = f"{name}:\n{output}" if "\n" in output else f"{name}: {output}"
        if len(state.ran) == 1:
            text = f"{text}\n{_list_plans(state)}"
        order = ctx.memo[_Progress].plans.index(branch.plans[0])
        return Thought(text, state, prior=1 / (1 + order))

    def _vote(self, nodes: Sequence[Node[State]]) -> Sequence[Thought[State]] | None:
        """Take the answer with the most votes behind its plans; of equals, the preferred plan's."""
        finals = [node for node in nodes if node.final]
        finals.sort(key=lambda node: -(node.thought.prior or 0))
        said = {node: meaning(node.state.get("answer") or "", self.query) for node in finals}
        votes: Counter[Hashable] = Counter()
        for node in finals:
            votes[said[node]] += node.state.plans[0].votes
        winner = max(finals, key=lambda node: votes[said[node]], default=None)
        return winner.path if winner else None


def _output(state: State, module: str) -> str:
    entries = [entry for entry in state.cache if entry.module == module]
    if len(entries) == 1:
        return entries[0].text
    return "\n".join(f"[{entry.key}]\n{entry.text}" for entry in entries)


def _list_plans(state: State) -> str:
    return "\n".join(f"{'Plan' if plan.votes else 'Reserve plan'}: {plan}" for plan in state.plans)


def _draw(state: State) -> dict[str, str]:
    if not state.ran:
        return {"question": prompts.problem(state.query)}
    return {"plans": _list_plans(state), **{name: _output(state, name) for name in state.ran}}
