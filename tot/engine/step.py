"""One step of a search: expand or evaluate some nodes at once, and commit in input order."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Generic, TypeVar

from tot.base.callbacks import map_on_loop, verdict_of
from tot.core.calls import Call
from tot.core.tree import Node, Thought
from tot.engine.batch import Batch
from tot.engine.context import Context
from tot.engine.job import Job
from tot.engine.returns import checked_key, checked_scores, checked_thoughts
from tot.engine.state import RunState
from tot.engine.task import Score

S = TypeVar("S")

_NEARLY_ONE = 0.999  # for a state that scored 1 and then failed `verify`

# A node that is not in the tree yet, with its key.
_Proposal = tuple[Node[S], Hashable | None]


class Step(Generic[S]):
    """Runs one batch and writes its results into the tree.

    Attributes:
        added: The nodes that this step made and that are still open.
        scored: The nodes that it scored.
        solution: The verified node that ended it.
    """

    def __init__(self, run: RunState[S]) -> None:
        self.added: list[Node[S]] = []
        self.scored: list[Node[S]] = []
        self.solution: Node[S] | None = None
        self._full = False
        self._run = run
        self._task = run.task
        self._graph = run.graph
        self._batch = Batch(
            run.ledger, run.step_deadline, run.models["evaluate"].open_clients.current
        )
        self._parents: Sequence[Node[S]] = ()
        self._committed = 0
        self._judge_ahead = False
        self._ahead: dict[Hashable, Job] = {}
        self._judged: list[tuple[Job, Sequence[Node[S]]]] = []
        self._rejections: dict[Node[S], Score] = {}
        run.graph.settled = len(run.graph.nodes)
        if run.task.verify is not None:  # any step may be the last; see Job.before_sending
            run.ledger.has_sent = False

    async def expand(self, orders: Sequence[tuple[Node[S], object]], *, judge_ahead: bool) -> None:
        """Run the generator on each parent. With `judge_ahead`, score children as they come."""
        self._parents = parents = [parent for parent, _ in orders]
        self._judge_ahead = judge_ahead
        if self._task.anytime and self._task.key and not (root := self._graph.nodes[0]).expansions:
            self._graph.name(root, *await self._keys([root.state], 0))
        try:
            works = [partial(self._generate, *each, _earlier_calls(each[0])) for each in orders]
            await self._batch.run(works, self._on_done)
        finally:
            # Cut short, a step still keeps every job that finished.
            self._judge_ahead = False
            for position in range(self._committed, min(len(parents), len(self._batch.jobs))):
                if self._batch.jobs[position].done:
                    self._commit_expansion(position)
            self._close()

    async def evaluate(self, groups: Sequence[tuple[Sequence[Node[S]], object]]) -> None:
        """Run the evaluator on each group of nodes, with its order."""
        try:
            works = [partial(self._judge, *group) for group in groups]
            await self._batch.run(works, lambda _: None, queued=True)
        finally:
            self._judged = list(zip(self._batch.jobs, (nodes for nodes, _ in groups), strict=False))
            self._close()

    @property
    def out_of_budget(self) -> bool:
        """Whether a limit cut the step short."""
        return self._batch.out_of_budget or self._full

    def raise_errors(self) -> None:
        """Raise what ended the step, or the model's error if its service seems to be down."""
        if self._batch.error is not None:
            raise self._batch.error
        self._run.ledger.review(
            [call for job in self._batch.jobs for call in job.calls],
            [job.error for job in self._batch.jobs if job.error is not None],
        )

    async def _generate(
        self, parent: Node[S], order: object, earlier: Sequence[Call], job: Job
    ) -> list[_Proposal[S]]:
        run, depth = self._run, parent.depth + 1
        context = Context(run, job, "generate", [parent], earlier, order)
        is_unchecked = parent.depth and parent.score is None and not parent.expansions
        if is_unchecked and (rejection := await self._screen(parent, context)):
            self._rejections[parent] = rejection
            return []
        thoughts = checked_thoughts(await run.generator(parent.state, context))
        if parent.children and order is None:
            thoughts = _not_tried(thoughts, context.tried)
        states = [thought.state for thought in thoughts]
        is_last = depth == run.task.depth and not run.task.anytime
        is_final = run.task.is_final
        finals = repeat(is_last) if is_final is None else await map_on_loop(is_final, states)
        keys = repeat(None) if run.task.key is None else await self._keys(states, depth)
        proposals: list[_Proposal[S]] = [
            (Node(-1, thought, parent, depth, bool(final)), key)
            for thought, final, key in zip(thoughts, finals, keys, strict=False)
        ]
        if run.task.verify is not None or run.traits.screen is not None:
            await self._check_answers(proposals, context)
        for text, why in job.illegal_steps.items():
            if (text, why) not in context.rejected:
                node = Node(-1, Thought(text, parent.state), parent, depth)
                self._rejections[node] = Score(None, (why,))
                proposals.append((node, None))
        return proposals

    async def _keys(self, states: Sequence[S], depth: int) -> list[Hashable]:
        key_of = self._task.key
        keys = await map_on_loop(key_of, states) if callable(key_of) else states
        scope = None if self._task.anytime else depth
        return [(scope, checked_key(key)) for key in keys]

    async def _screen(self, node: Node[S], context: Context) -> Score | None:
        """Return the evaluator's verdict on a node if its code rejects it."""
        if (screen := self._run.traits.screen) is None:
            return None
        [score] = checked_scores([await screen(node.state, context)], 1)
        return score if score.rejected else None

    async def _check_answers(self, proposals: Sequence[_Proposal[S]], context: Context) -> None:
        """Check final states, each once, until one is verified."""
        seen: set[Hashable] = set()
        for node, key in proposals:
            if not node.final or (key is not None and (key in seen or self._is_old(key))):
                continue
            seen.add(key)
            if rejection := await self._screen(node, context):
                self._rejections[node] = rejection
            elif self._task.verify is not None:
                node.verified, node.why = await self._verify(node, context)
                if node.verified:
                    return
                node.final = not self._task.repair

    def _is_old(self, key: Hashable) -> bool:
        node = self._graph.find(key)
        return node is not None and node.id < self._graph.settled

    def _is_open(self, node: Node[S]) -> bool:
        if self._rejections and node in self._rejections:
            return False
        if node.final:
            return self._task.verify is None
        return node.depth < self._task.depth or self._task.anytime

    async def _judge(self, nodes: Sequence[Node[S]], order: object, job: Job) -> list[Score]:
        assert self._run.evaluator is not None
        context = Context(self._run, job, "evaluate", nodes, nodes[0].calls, order)
        scores = await self._run.evaluator([node.state for node in nodes], context)
        checked = checked_scores(scores, len(nodes))
        if self._task.anytime and self._task.verify is not None:
            for place, (node, score) in enumerate(zip(nodes, checked, strict=True)):
                if score.value == 1 and not (await self._verify(node, context))[0]:
                    checked[place] = replace(score, value=_NEARLY_ONE)
        return checked

    async def _verify(self, node: Node[S], context: Context) -> tuple[bool, str]:
        assert self._task.verify is not None
        args = (node.state, context) if self._run.verify_takes_context else (node.state,)
        return await verdict_of(self._task.verify, *args)

    def _on_done(self, job: Job) -> None:
        stage, position, *_ = job.order
        if stage or self._batch.ended:
            return
        # Where equal keys mean equal states, it cannot matter which parent's copy is judged.
        # Elsewhere the first in input order must be, so a child waits for the earlier parents.
        if not callable(self._task.key):
            self._start_judging(position, job.value or ())
        jobs = self._batch.jobs
        while self._committed < len(self._parents) and jobs[self._committed].done:
            self._committed += 1
            self._commit_expansion(self._committed - 1)

    def _start_judging(self, position: int, proposals: Sequence[_Proposal[S]]) -> None:
        """Score a parent's new children at once, on what is left of that parent's allowance."""
        if not self._judge_ahead or any(node.verified for node, _ in proposals):
            return
        fresh = {
            node if key is None else key: node
            for node, key in proposals
            if self._is_open(node) and (key is None or not self._is_old(key))
        }
        source = self._batch.jobs[position]
        for place, (name, node) in enumerate(fresh.items()):
            order = (1, position, place)
            if name not in self._ahead:
                unplaced = Node(-1, node.thought, depth=node.depth)
                work = partial(self._judge, [unplaced], None)
                self._ahead[name] = self._batch.start(order, work, queued=True)
            job = self._ahead[name]
            job.order = min(job.order, order)
            job.fund(source.allowance.share(len(fresh)))

    def _commit_expansion(self, position: int) -> None:
        if self.solution is not None or self._full:
            return
        graph, parent, job = self._graph, self._parents[position], self._batch.jobs[position]
        self._attribute(job, [parent])
        if parent in self._rejections:
            self._reject(parent)
            return
        graph.restore(parent)
        graph.expanded(parent)
        if job.error is not None and not (parent.children or job.value):
            graph.drop(parent, "failed")
        placed = [proposal for proposal in job.value or () if self._place(*proposal)]
        if self.solution is not None or self._full:
            self._batch.end()
            return
        if callable(self._task.key):
            self._start_judging(position, placed)
        for node, key in placed:
            if ahead := self._ahead.get(node if key is None else key):
                self._judged.append((ahead, [node]))

    def _place(self, node: Node[S], key: Hashable | None) -> bool:
        """Put a proposed node in the tree, and tell whether it is new."""
        graph = self._graph
        if key is not None and (twin := graph.find(key)) is not None:
            assert node.parent is not None
            if twin.depth == node.depth:  # an edge to another depth could close a cycle
                graph.merge(twin, node.parent, node.thought)
            return False
        if len(graph.nodes) >= self._run.max_nodes:
            self._full = True
            return False
        graph.add(node, key)
        if node.verified:
            self.solution = node
        elif self._rejections and node in self._rejections:
            self._reject(node)
        elif self._is_open(node):
            self.added.append(node)
        elif node.verified is False or not node.final:
            graph.drop(node, "depth" if node.verified is None else "rejected", why=node.why)
        return True

    def _reject(self, node: Node[S]) -> None:
        verdict = self._rejections[node]
        node.score, node.verdicts = verdict.value, verdict.verdicts
        self._graph.reject(node, " ".join(node.verdicts))

    def _close(self) -> None:
        """Commit the scores and the calls."""
        # A verified answer cancels the evaluations, and which of them had finished is luck.
        if self.solution is None and not self._full:
            for job, nodes in self._judged:
                if job.done:
                    self._attribute(job, nodes)
                    self.scored += nodes
                    scores = job.value or [Score(None)] * len(nodes)
                    for node, score in zip(nodes, scores, strict=True):
                        self._graph.score(node, score)
        self._batch.close()

    def _attribute(self, job: Job, nodes: Sequence[Node[S]]) -> None:
        if job.calls:
            ids = tuple(node.id for node in nodes)
            for call in job.calls:
                call.nodes = ids
            for node in nodes:
                node.calls += tuple(job.calls)
        for note in job.notes:
            self._batch.ledger.note(note)
        if job.error is not None:
            self._batch.ledger.note(f"A step failed and the search went on without it: {job.error}")


def _earlier_calls(node: Node[S]) -> Sequence[Call]:
    """Return the calls whose samples this node must not get again.

    A draft that was kept unchanged has the same prompt as its parent, and needs new revisions.
    """
    parent = node.parent
    if parent and (node.state is parent.state or node.thought.text == parent.thought.text):
        return parent.calls + node.calls
    return node.calls


def _not_tried(thoughts: list[Thought[S]], tried: Sequence[Thought[S]]) -> list[Thought[S]]:
    """Leave out the thoughts that an earlier expansion gave, with the same text and state."""
    states: dict[str, list[S]] = {}
    for thought in tried:
        states.setdefault(thought.text, []).append(thought.state)
    return [
        thought
        for thought in thoughts
        if not any(_is_same(thought.state, state) for state in states.get(thought.text, ()))
    ]


def _is_same(first: object, second: object) -> bool:
    """Compare by value, even states that have no `==` or, like arrays, no plain one."""
    try:
        if first == second:
            return True
    except (ValueError, RuntimeError):
        return repr(first) == repr(second)
    if type(first).__eq__ is not object.__eq__ or type(first) is not type(second):
        return False
    return _is_same(getattr(first, "__dict__", None), getattr(second, "__dict__", None))
