"""The search that a strategy steers."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, Protocol, TypeVar

import anyio

from tot.engine.batch import Batch
from tot.engine.context import Setting
from tot.engine.graph import Graph
from tot.engine.ledger import Ledger
from tot.engine.step import Step
from tot.errors import InputError
from tot.task import Task
from tot.tree import DropReason, Node, rank

S = TypeVar("S")

MAX_NODES = 2_000_000
"""No budget allows a larger tree than this."""

_BARREN_DRAWS = 2


class Strategy(Protocol):
    """Decides where a search goes. It holds settings only, so searches can share one."""

    async def run(self, search: Search[Any]) -> None:
        """Steer until nothing is left to try. An answer or the budget may interrupt any call."""


class Halt(BaseException):
    """Unwinds the strategy when the search is over. Like cancellation, it is not an error."""


class Search(Generic[S]):
    """The tree, budget and concurrency of one run, as a strategy sees them.

    Attributes:
        task: The problem.
        root: The node of the task's root state.
    """

    def __init__(self, setting: Setting, graph: Graph[S], ledger: Ledger) -> None:
        self.task: Task[S] = setting.task
        self.root = graph.nodes[0]
        self._setting = setting
        self._graph = graph
        self._ledger = ledger
        budget = ledger.budget
        self._deadline = (
            math.inf if budget.seconds is None else anyio.current_time() + budget.seconds
        )
        self._max_nodes = MAX_NODES if budget.nodes is None else min(budget.nodes, MAX_NODES)
        self._independent = bool(getattr(self.task.evaluator, "independent", False))
        self._barren: dict[int, int] = {}
        self._to_redraw: deque[Node[S]] = deque()
        self._accepted: list[Node[S]] = []
        self._out_of_budget = False

    @property
    def nodes(self) -> Sequence[Node[S]]:
        """Every node so far, by id."""
        return self._graph.nodes

    @property
    def scores_are_relative(self) -> bool:
        """Whether scores are shares of a vote, which compare only among the nodes voted on."""
        return bool(getattr(self.task.evaluator, "relative", False))

    async def expand(self, nodes: Iterable[Node[S]], *, evaluate: bool = False) -> list[Node[S]]:
        """Run the generator on all `nodes` at once, and return the new nodes that are open.

        Final nodes are skipped, and a node expanded before is drawn from again. With `evaluate`
        the new nodes come back scored, which is quicker than a separate call.
        """
        parents = [node for node in nodes if not node.final and node.depth < self.task.depth]
        if not parents:
            return []
        if len(self.nodes) >= self._max_nodes:
            raise self._halt_on_budget()
        before = [len(parent.children) for parent in parents]
        step, batch = self._begin()
        await step.expand(parents, judge_ahead=evaluate and self._independent and len(parents) > 1)
        self._finish(step, batch)
        for parent, count in zip(parents, before, strict=True):
            if len(parent.children) == count:
                self._barren[parent.id] = self._barren.get(parent.id, 0) + 1
            if parent.expansions == 1:
                self._to_redraw.append(parent)
        if evaluate:
            await self.evaluate(step.added)
        return step.added

    async def evaluate(self, nodes: Iterable[Node[S]], *, again: bool = False) -> None:
        """Score those of `nodes` that have not been judged; with `again`, add a verdict to all."""
        due = [node for node in nodes if again or not node.evaluations]
        if due and self.task.evaluator is not None:
            step, batch = self._begin()
            await step.evaluate([[node] for node in due] if self._independent else [due])
            self._finish(step, batch)

    async def best(
        self, nodes: Iterable[Node[S]], count: int, *, key: Callable[[Node[S]], Any] = rank
    ) -> list[Node[S]]:
        """Score `nodes` and sort them, best first, so that the first `count` are the ones to keep.

        If the evaluator allows rechecks, nodes that tie across that cut are judged again.
        """
        ranked = list(nodes)
        await self.evaluate(ranked)
        ranked.sort(key=key)
        rechecks = getattr(self.task.evaluator, "rechecks", 0)
        while rechecks and len(ranked) > count and ranked[count - 1].score == ranked[count].score:
            cut = ranked[count].score
            tied = [node for node in ranked if node.score == cut and node.evaluations <= rechecks]
            if not tied or cut == 0:  # a choice among the hopeless is not worth paying for
                break
            await self.evaluate(tied, again=True)
            ranked.sort(key=key)
        return ranked

    def prune(self, nodes: Iterable[Node[S]], reason: DropReason = "outranked") -> None:
        """Give nodes up. `widen` can return to them."""
        for node in nodes:
            self._graph.drop(node, reason)

    def accept(self, node: Node[S]) -> None:
        """Take a final node as an answer. The search ends when the task has enough of them."""
        if not node.final:
            raise InputError(f"only a final node can be accepted, not {node!r}")
        self._graph.restore(node)
        self._accepted.append(node)
        if self.task.enough is not None and len(self._accepted) >= self.task.enough:
            raise Halt

    def can_draw(self, node: Node[S]) -> bool:
        """Tell whether expanding `node` may still give something new."""
        is_open = not node.final and node.depth < self.task.depth
        return is_open and self._barren.get(node.id, 0) < _BARREN_DRAWS

    def widen(self, count: int) -> list[Node[S]]:
        """Find up to `count` nodes to go on from, when the frontier has died without an answer.

        The best pruned nodes come first. Then expanded nodes take turns to be drawn from again,
        until each has twice given nothing new.
        """
        if self._accepted:
            return []
        nodes = self._graph.restore_best(count)
        if not nodes:
            while self._to_redraw and len(nodes) < count:
                if self.can_draw(node := self._to_redraw.popleft()):
                    nodes.append(node)
            self._to_redraw.extend(nodes)
        return nodes

    def note(self, text: str) -> None:
        """Add a remark to the result, for the user to read."""
        self._ledger.note(text)

    def _begin(self) -> tuple[Step[S], Batch]:
        if anyio.current_time() >= self._deadline:
            raise self._halt_on_budget()
        if self.task.verify is not None:  # any step may be the last; see Job.before_sending
            self._ledger.has_sent = False
        batch = Batch(self._ledger, self._deadline, self._setting.models["evaluate"])
        return Step(self._setting, self._graph, batch, self._max_nodes), batch

    def _finish(self, step: Step[S], batch: Batch) -> None:
        if step.solution is not None:
            self._accepted = [step.solution]
            raise Halt
        if batch.error is not None:
            raise batch.error
        self._ledger.review(
            [call for job in batch.jobs for call in job.calls],
            [job.error for job in batch.jobs if job.error is not None],
        )
        if batch.out_of_budget or step.full:
            raise self._halt_on_budget()

    def _halt_on_budget(self) -> Halt:
        if len(self.nodes) >= MAX_NODES:
            self.note(f"The tree reached {MAX_NODES:,} nodes, the most that any budget allows.")
        self._out_of_budget = True
        return Halt()
