"""The search that a strategy steers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from typing import Any, Generic, Protocol, TypeVar

import anyio

from tot.base.errors import InputError
from tot.core.budget import Budget
from tot.core.measurement import Measurement
from tot.core.tree import DropReason, Node, rank
from tot.core.usage import Usage
from tot.engine.state import MAX_NODES, RunState
from tot.engine.step import Step
from tot.engine.task import Task

S = TypeVar("S")

_MOST_EMPTY_EXPANSIONS = 2


class Strategy(Protocol):
    """Decides where a search goes. It holds settings only, so searches can share one."""

    async def run(self, search: Search[Any]) -> None:
        """Steer until nothing is left to try. An answer or the budget may interrupt any call."""


class Halt(BaseException):
    """Unwinds the strategy when the search is over. Like cancellation, it is not an error."""


class Search(Generic[S]):
    """What a strategy may do with a run. The budget and the concurrency are taken care of.

    Attributes:
        task: The problem.
        root: The node of the task's root state.
        traits: Those of the task's evaluator.
        seed: The search's seed, for a strategy that draws at random.
    """

    def __init__(self, run: RunState[S]) -> None:
        self.task: Task[S] = run.task
        self.root = run.graph.nodes[0]
        self.traits = run.traits
        self.seed = run.seed
        self._run = run
        self._graph = run.graph

    @property
    def nodes(self) -> Sequence[Node[S]]:
        """Every node so far, by id."""
        return self._graph.nodes

    @property
    def evaluations_left(self) -> int | None:
        """How many more states the budget lets the evaluator score; None for any number."""
        return self._run.evaluations_left

    @property
    def left(self) -> Budget:
        """What remains of the limits on calls, tokens, dollars, seconds and evaluations."""
        return self._run.left

    @property
    def usage(self) -> Usage:
        """What the search has used so far, as if nothing had been cached."""
        return self._run.ledger.usage

    @property
    def scores_are_relative(self) -> bool:
        """Whether scores are shares of a vote, which compare only among the nodes voted on."""
        return bool(self.traits.relative)

    async def expand(
        self,
        nodes: Iterable[Node[S]],
        *,
        evaluate: bool = False,
        orders: Iterable[object] | None = None,
    ) -> list[Node[S]]:
        """Run the generator on all `nodes` at once, and return the new nodes that are open.

        Final and closed nodes are skipped, and a node expanded before gives new samples.

        Args:
            nodes: The nodes to expand.
            evaluate: Return the new nodes scored, which is quicker than a separate call.
            orders: What to make from each node, in any form that the generator knows. It reads its
                own as `ctx.order`. A node may then come several times, and a thought that it gave
                before is not left out.
        """
        pairs = zip(nodes, repeat(None) if orders is None else orders, strict=orders is not None)
        jobs = [(node, order) for node, order in pairs if self._is_open(node)]
        if not jobs:
            return []
        left = self._run.evaluations_left
        if len(self.nodes) >= self._run.max_nodes or (left == 0 and self.task.evaluator):
            raise self._halt_on_budget()
        parents = [node for node, _ in jobs]
        before = [len(parent.children) for parent in parents]
        # Children that are judged as they come would race for the last evaluations.
        ahead = evaluate and self.traits.independent and len(jobs) > 1 and left is None
        with self._step() as step:
            await step.expand(jobs, judge_ahead=ahead)
        if self.task.anytime and step.out_of_budget and evaluate:
            step.raise_errors()
            await self.evaluate(step.added)  # each is paid for, and may be the best
        self._finish(step)
        for parent, count in zip(parents, before, strict=True):
            # An illegal step leaves the state as it was, and there is no end of those.
            if all(new.is_closed and new.state is parent.state for new in parent.children[count:]):
                self._run.empty_expansions[parent.id] += 1
            if parent.expansions == 1:
                self._run.to_expand_again.append(parent)
        if evaluate:
            await self.evaluate(step.added)
        return _not_closed(step.added)

    async def evaluate(
        self,
        nodes: Iterable[Node[S]],
        *,
        again: bool = False,
        orders: Iterable[object] | None = None,
    ) -> None:
        """Score those of `nodes` that have not been judged; with `again`, add a verdict to all.

        An independent evaluator reads each node's order as `ctx.order`, as in `expand`.
        """
        pairs = zip(nodes, repeat(None) if orders is None else orders, strict=orders is not None)
        due = [(n, order) for n, order in pairs if (again or not n.evaluations) and not n.is_closed]
        if not due or self.task.evaluator is None:
            return
        if allowed := due[: self._run.evaluations_left]:
            groups = [([node], order) for node, order in allowed]
            if not self.traits.independent:
                groups = [([node for node, _ in allowed], None)]
            with self._step() as step:
                await step.evaluate(groups)
            self._finish(step)
        if len(allowed) < len(due):
            raise self._halt_on_budget()

    async def best(
        self, nodes: Iterable[Node[S]], count: int, *, key: Callable[[Node[S]], Any] = rank
    ) -> list[Node[S]]:
        """Score `nodes` and sort them, best first, so that the first `count` are the ones to keep.

        Rejected nodes are left out. If the evaluator allows rechecks, nodes that tie across the
        cut are judged again.
        """
        ranked = list(nodes)
        await self.evaluate(ranked)
        ranked = sorted(_not_closed(ranked), key=key)
        rechecks = self.traits.rechecks
        while rechecks and len(ranked) > count and ranked[count - 1].score == ranked[count].score:
            cut = ranked[count].score
            tied = [node for node in ranked if node.score == cut and node.evaluations <= rechecks]
            if not tied or cut == 0:  # a choice among the hopeless is not worth paying for
                break
            await self.evaluate(tied, again=True)
            ranked = sorted(_not_closed(ranked), key=key)
        return ranked

    def prune(
        self,
        nodes: Iterable[Node[S]],
        reason: DropReason = "outranked",
        *,
        rival: Node[S] | None = None,
        why: str = "",
    ) -> None:
        """Give nodes up. `widen` can return to them, unless the reason is `"closed"`.

        `rival`, the node that they lost to, and the sentence `why` are shown in the viewer.
        """
        for node in nodes:
            self._graph.drop(node, reason, rival, why)

    def accept(self, node: Node[S]) -> None:
        """Take a final node as an answer. The search ends when the task has enough of them."""
        if node.is_closed:
            return
        if not node.final:
            raise InputError(f"only a final node can be accepted, not {node!r}")
        self._graph.restore(node)
        self._run.accepted.append(node)
        if self.task.enough is not None and len(self._run.accepted) >= self.task.enough:
            raise Halt

    def settle(
        self, node: Node[S], measurement: Measurement | None = None, *, solved: bool = False
    ) -> None:
        """Make `node` the answer, in place of the task's choice. The search goes on."""
        self._run.settled, self._run.measurement = node, measurement
        self._run.accepted = [node] if solved else []

    def reserve(self, part: Budget) -> None:
        """Keep a part of the budget back for later, in place of any part kept before."""
        self._run.reserve(part)

    def can_draw(self, node: Node[S]) -> bool:
        """Tell whether expanding `node` may still give something new."""
        empty = self._run.empty_expansions.get(node.id, 0)
        return self._is_open(node) and empty < _MOST_EMPTY_EXPANSIONS

    def widen(self, count: int) -> list[Node[S]]:
        """Find up to `count` nodes to go on from, when the frontier has died without an answer.

        The best pruned nodes come first. Then expanded nodes take turns to be expanded again,
        until each has twice given nothing new.
        """
        if self._run.accepted:
            return []
        nodes = self._graph.restore_best(count)
        if not nodes:
            while self._run.to_expand_again and len(nodes) < count:
                if self.can_draw(node := self._run.to_expand_again.popleft()):
                    nodes.append(node)
            self._run.to_expand_again.extend(nodes)
        return nodes

    def note(self, text: str) -> None:
        """Add a remark to the result, for the user to read."""
        self._run.ledger.note(text)

    def _is_open(self, node: Node[S]) -> bool:
        return not (node.final or node.is_closed) and node.depth < self.task.depth

    @contextmanager
    def _step(self) -> Iterator[Step[S]]:
        """A step keeps to the time limit itself, so that it can save what has arrived."""
        run = self._run
        if anyio.current_time() >= run.step_deadline:
            raise self._halt_on_budget()
        run.steps_under_way += 1
        if is_timed := run.deadline < math.inf:
            run.time_limit.deadline = math.inf
        try:
            yield Step(run)
        finally:
            run.steps_under_way -= 1
            if is_timed and not run.steps_under_way:
                run.time_limit.deadline = run.deadline

    def _finish(self, step: Step[S]) -> None:
        if step.solution is not None:
            self._run.accepted = [step.solution]
            raise Halt
        step.raise_errors()
        if self.task.anytime and (perfect := [node for node in step.scored if node.score == 1]):
            for node in perfect if self.task.verify else ():
                node.verified = True
            self._run.accepted = perfect
            raise Halt
        if step.out_of_budget:
            raise self._halt_on_budget()

    def _halt_on_budget(self) -> Halt:
        if len(self.nodes) >= MAX_NODES:
            self.note(f"The tree reached {MAX_NODES:,} nodes, the most that any budget allows.")
        self._run.out_of_budget = True
        return Halt()


def _not_closed(nodes: Iterable[Node[S]]) -> list[Node[S]]:
    return [node for node in nodes if node.dropped is None or not node.is_closed]
