"""Choosing the answer from a tree."""

import inspect
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar, cast

import anyio

from tot.base.callbacks import Callback, is_async, map_on_loop
from tot.core.tree import Node, Thought, VotedPath, most_promising, rank
from tot.engine.batch import Batch
from tot.engine.record import SearchRecord, StopReason
from tot.engine.state import RunState
from tot.engine.task import LOWEST_PASS, Drawing, Task, state_as_text
from tot.parsing.algebra import compare

S = TypeVar("S")

# Calls one of the task's functions on each of some items. It gives nothing if the budget ends.
_Map: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Awaitable[list[Any]]]

time_limit = ContextVar("time limit", default=math.inf)
"""When the search that is being concluded must end, by `time.monotonic`. A vote keeps to it."""

_REFUTED = "The evaluator scored this answer 0, and the search found no better one."


class Quick:
    """Marks a sync `choose`, `answer` or `to_output` of ours that seldom needs a thread."""


async def conclude(run: RunState[S], *, interrupted: bool) -> SearchRecord:
    """Return the record of a search that has ended."""

    async def call_each(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        if function in (run.task.is_final, run.task.draw):
            return await map_on_loop(function, items)
        if isinstance(function, Quick):
            return await compare(lambda: list(map(function, items)), len(run.graph.nodes))
        # As a job, so that a search which it starts counts against this one.
        batch = Batch(run.ledger, math.inf, run.models["evaluate"].open_clients.current)
        await batch.run([lambda _: Callback(function).map(items)], lambda _: None)
        batch.close()
        if error := batch.error or batch.jobs[0].error:
            raise error
        run.out_of_budget |= batch.out_of_budget
        return batch.jobs[0].value or []

    token = time_limit.set(time.monotonic() + run.deadline - anyio.current_time())
    try:
        return await _conclude(run, call_each, interrupted)
    finally:
        time_limit.reset(token)


def conclude_now(run: RunState[S]) -> SearchRecord:
    """Return the record so far, without waiting. An async `choose` or `answer` gives None."""

    async def map_now(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return [_unless_awaitable(function(item)) for item in items]

    token = time_limit.set(-math.inf)
    try:
        _conclude(run, map_now, True).send(None)  # nothing in it waits, so one step runs it all
    except StopIteration as finished:
        return cast(SearchRecord, finished.value)
    finally:
        time_limit.reset(token)
    raise AssertionError


def _unless_awaitable(value: object) -> object:
    if inspect.iscoroutine(value):
        value.close()
    return None if inspect.isawaitable(value) else value


async def _conclude(run: RunState[S], call_each: _Map, interrupted: bool) -> SearchRecord:
    """Take a verified node, else the task's own choice, else the best final node."""
    task, nodes = run.task, run.graph.nodes
    finals = _answers(task, nodes)
    eligible = run.accepted or [node for node in finals if node.dropped != "threshold"]
    winner = run.settled or min(eligible, key=rank, default=None)
    path: Sequence[Thought[S]] | None = winner.path if winner else None
    if run.settled:
        path = path or [run.settled.thought]
    elif task.choose is not None and (len(run.accepted) > 1 or not (winner and winner.verified)):
        verified = [node for node in run.accepted if node.verified]
        allowed = [n for n in nodes if n.dropped != "rejected" or n.verified is False]
        [path] = await call_each(task.choose, [verified or allowed]) or [path]
        if not isinstance(path, Sequence | None) or (path and not isinstance(path[-1], Thought)):
            raise TypeError(f"choose must return a node's path or None, not {path!r:.60}")
        winner = next((node for node in nodes if path and node.thought is path[-1]), None)
        if winner is not None and winner.dropped == "rejected" and winner.verified is None:
            winner = path = None
    best = winner or most_promising(nodes, by_score=not run.traits.relative)

    if task.answer is None:
        answer, others = path[-1].text if path else None, list(map(_text_of, finals))
        if winner is nodes[0]:
            answer = _text_of(winner)
    else:
        paths = [node.path for node in finals if node is not winner]
        others = await call_each(task.answer, paths if path is None else [*paths, path])
        answer = others.pop() if others and path is not None else None

    is_whole = winner in finals if winner else await _is_whole(task, path, call_each)
    if task.anytime:  # it has an answer all along, and is solved once the strategy says so
        is_whole = bool(run.accepted)
    refuted = answer is not None and winner is not None and _is_refuted(run, winner)
    voted = path if isinstance(path, VotedPath) else VotedPath((), {})
    if voted.ballots and all(ballot.counted_for is None for ballot in voted.ballots):
        is_whole = False
    output = None
    if path and answer is not None:
        if task.to_output is not None:
            [output] = await call_each(task.to_output, [path]) or [None]
        calls = (call for call in run.ledger.calls if call.purpose == "generate")
        if len(models := {call.model for call in calls if call.completions}) == 1:
            voted.answered_by = voted.answered_by or models.pop()
    solved = answer is not None and is_whole and not refuted
    reason: StopReason = "solved" if solved else "exhausted"
    if interrupted or run.out_of_budget:
        reason = "interrupted" if interrupted else "budget"
    notes = [*run.ledger.notes, *voted.notes]
    if refuted:
        notes.append(_REFUTED)
    return SearchRecord(
        answer=answer,
        path=best.path if path is None else list(path),
        stop_reason=reason,
        verified=solved and bool(best.verified),
        candidates=[text for text in dict.fromkeys([answer, *others]) if text is not None],
        best=best,
        nodes=list(nodes),
        calls=list(run.ledger.calls),
        events=run.graph.events.copy(),
        notes=list(dict.fromkeys(notes)),
        title=task.title,
        strategy=_describe(task.strategy),
        model=run.models["generate"].name,
        seed=run.seed,
        budget=run.ledger.budget,
        seconds=(run.ended or time.monotonic()) - run.started,
        draw=await _sync_draw(task, nodes, path or (), call_each),
        output=output,
        vote=voted,
        measurement=run.measurement,
    )


def _describe(strategy: object) -> str:
    has_own_repr = type(strategy).__repr__ is not object.__repr__
    return repr(strategy) if has_own_repr else type(strategy).__name__


def _text_of(node: Node[S]) -> str:
    return node.thought.text if node.parent else state_as_text(node.state)


def _answers(task: Task[S], nodes: Sequence[Node[S]]) -> list[Node[S]]:
    if task.anytime:
        return [node for node in nodes if node.score is not None and not node.is_closed]
    return [node for node in nodes if node.final and (task.verify is None or node.verified)]


async def _is_whole(task: Task[S], path: Sequence[Thought[S]] | None, call_each: _Map) -> bool:
    """Judge a path that the task put together itself, and that nothing has verified."""
    if not path or task.verify is not None:
        return False
    if task.is_final is None:
        return len(path) == task.depth
    return all(await call_each(task.is_final, [path[-1].state]))


def _is_refuted(run: RunState[S], node: Node[S]) -> bool:
    if node.verified or node.score is None or run.traits.relative:
        return False
    return node.score <= LOWEST_PASS


async def _sync_draw(
    task: Task[S], nodes: Sequence[Node[S]], path: Sequence[Thought[S]], call_each: _Map
) -> Callable[[Any], Drawing]:
    """Saving and viewing are sync, so an async `draw` is run on every state beforehand."""
    if not is_async(task.draw):
        return cast(Callable[[Any], Drawing], task.draw)
    merged = [thought for node in nodes for _, thought in node.merged]
    states = [thought.state for thought in (*(node.thought for node in nodes), *merged, *path)]
    drawings = dict(zip(map(id, states), await call_each(task.draw, states), strict=True))
    return lambda state: drawings.get(id(state)) or state_as_text(state)
