"""The user's metric as an evaluator, with its examples: limited in time, and stored for a rerun."""

import hashlib
import json
import math
import pickle
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, fields, is_dataclass
from decimal import Decimal
from functools import partial
from itertools import count
from numbers import Integral, Real
from typing import Annotated, Any, NamedTuple, TypeAlias

from pydantic import BaseModel, Field

from tot.base.callbacks import as_python
from tot.base.concurrency import costs_one_branch
from tot.base.errors import InputError, ModelError
from tot.base.threads import Slots
from tot.core.tree import Node, Thought
from tot.engine.context import Context
from tot.engine.task import Score
from tot.optimize.executors import run_on
from tot.optimize.texts import shortened

Holdout: TypeAlias = Annotated[float, Field(ge=0, le=0.9)]

_LONGEST_FEEDBACK = 4_000
_FEWEST = 2  # examples on either side of the split; one gives no interval


class Case(NamedTuple):
    """One of the user's examples, and a digest of it under which its values are stored."""

    key: str
    row: Any


class Reading(NamedTuple):
    """What one call of the metric said. A failure has no value, and its cause as the feedback.

    One that is `lost` failed with a model's call, which says nothing about the candidate.
    """

    value: float | None
    feedback: str = ""
    lost: bool = False


@dataclass(eq=False)
class Probe:
    """An order for one call of the metric. The evaluator fills in the last two fields.

    Attributes:
        fresh: Measure even if a value is stored, and leave the node's own value as it is.
        reading: None until the call has been made.
        differs: An earlier run stored another value than this fresh one.
    """

    node: Node[Any]
    case: Case | None = None
    fresh: bool = False
    reading: Reading | None = None
    differs: bool = False


@dataclass(frozen=True, kw_only=True)
class Metric:
    """Scores candidates with the user's function; `optimize_task` describes the settings.

    Attributes:
        size: From a candidate to a number. Of equal candidates, the smaller wins.
        seen: From a candidate to the examples that it was made from, which cannot score it.
        cases: The distinct examples, if there are any.
    """

    independent = True

    function: Callable[..., Any]
    workers: Slots
    size: Callable[[Any], float]
    seen: Callable[[Any], frozenset[str]] = lambda _: frozenset()
    takes_ctx: bool = False
    cases: Sequence[Case] = ()
    holdout: float = 0.0
    goal: str = ""
    minimize: bool = False
    target: float | None = None
    run_id: str | None = None
    timeout: float | None = None
    executor: Executor | None = None

    def __post_init__(self) -> None:
        if self.holdout and 0 < len(self.cases) < 2 * _FEWEST:
            raise InputError(
                f"holding examples out takes at least {2 * _FEWEST} different ones, and there "
                f"are {len(self.cases)}; give more, or holdout=0"
            )

    @property
    def held_out(self) -> int:
        """How many of the examples to hold out."""
        wanted = max(_FEWEST, round(self.holdout * len(self.cases)))
        return min(wanted, len(self.cases) - _FEWEST) if self.holdout else 0

    async def __call__(self, texts: Sequence[Any], ctx: Context) -> list[Score]:
        """Measure all `texts`, or recall what an earlier run measured."""
        return await ctx.gather(partial(self._score, ctx=ctx), texts)

    def merit(self, node: Node[Any]) -> float:
        """Return a node's value with higher meaning better. One that failed is below all others."""
        return -math.inf if node.metric is None else self.signed(node.metric)

    def signed(self, value: float) -> float:
        """Turn a value so that higher is better."""
        return -value if self.minimize else value

    def reaches_target(self, value: float) -> bool:
        """Tell whether a value is good enough to stop at."""
        return self.target is not None and self.signed(value) >= self.signed(self.target)

    def best(self, nodes: Sequence[Node[Any]]) -> Node[Any]:
        """Return the node of the best value; of equals, the smallest, and then the oldest."""
        top = max(map(self.merit, nodes))
        tied = (node for node in nodes if self.merit(node) == top)
        return min(tied, key=lambda node: 0 if node.metric is None else self.size(node.state))

    def choose(self, nodes: Sequence[Node[Any]]) -> Sequence[Thought[Any]] | None:
        """Return the path to the best node, as `Task.choose` does."""
        best = self.best(nodes)
        return None if best.metric is None else best.path or [best.thought]

    async def _score(self, text: Any, ctx: Context) -> Score:
        probe: Probe = ctx.order or Probe(ctx.node)
        measure = partial(self._measure, text, probe, ctx)
        key = ("metric", self.run_id, self.goal, text, *([probe.case.key] if probe.case else []))
        if probe.fresh:
            fresh = probe.reading = await measure()
            if self.run_id and fresh.value is not None and not ctx.model.offline:
                stored = await _recall(key, measure, ctx, fresh)
                probe.differs = stored.value != fresh.value and key not in ctx.memo
            return Score(None)
        probe.reading = await (_recall(key, measure, ctx) if self.run_id else measure())
        value, feedback, _ = probe.reading
        verdicts = (feedback,) if feedback else ()
        if value is None:
            return Score(0.0, verdicts)
        if not self.cases and self.reaches_target(value):
            return Score(1.0, verdicts, value)
        # Any number must become a score below 1, in the same order, whatever the others are.
        return Score(0.5 + 0.3 * math.atan(math.asinh(self.signed(value))), verdicts, value)

    async def _measure(self, text: Any, probe: Probe, ctx: Context) -> Reading:
        call = partial(self.function, text, *([probe.case.row] if probe.case else []))
        if self.takes_ctx:
            call = partial(call, ctx=ctx)
        cause: BaseException | None = None
        async with self.workers:
            try:
                value, feedback = _read(await run_on(self.executor, call, self.timeout))
            except ModelError as error:  # the search knows which of these end it
                if costs_one_branch(error):
                    probe.reading = Reading(None, str(error), lost=True)
                raise
            except (Exception, SystemExit) as error:
                cause, value = error, None
                feedback = ": ".join(filter(None, [type(error).__name__, str(error)]))
        if value is None and not (ctx.depth or probe.case or probe.fresh):
            raise failed_on_the_start(feedback) from cause
        return Reading(value, shortened(feedback.strip(), _LONGEST_FEEDBACK))


def failed_on_the_start(feedback: str) -> InputError:
    """Return the error that ends a search before it has begun."""
    message = f"the metric failed on the start, so no candidate was written. {feedback}"
    return InputError(shortened(message, _LONGEST_FEEDBACK))


async def _recall(
    key: tuple[Any, ...],
    measure: Callable[[], Awaitable[Reading]],
    ctx: Context,
    fresh: Reading | None = None,
) -> Reading:
    """Return the stored value, or else store the `fresh` reading or a new one.

    A failure may pass, so each run tries it again.
    """
    failures: list[Reading] = []

    async def compute() -> tuple[float | None, str]:
        ctx.memo[key] = True  # measured by this run
        return (fresh or await measure())[:2]

    for attempt in count():
        try:
            reading = Reading(*await ctx.remember([*key, attempt] if attempt else key, compute))
        except ModelError:
            if failures and ctx.model.offline:
                break
            raise
        if reading.value is not None:
            return reading
        failures.append(reading)
        if key in ctx.memo:
            break
    return failures[0]  # the first wording, so that a rerun has the same prompts


def _read(outcome: object) -> tuple[float | None, str]:
    pair = outcome if isinstance(outcome, tuple | list) and len(outcome) == 2 else (outcome, None)
    value, feedback = as_python(pair[0]), "" if pair[1] is None else str(pair[1])
    if not isinstance(value, Real | Decimal):
        wanted = "a number, or (number, feedback)"
        return None, feedback or f"The metric must give {wanted}, not {outcome!r:.60}."
    if not math.isfinite(value):
        return None, feedback or f"The metric gave {value}."
    return int(value) if isinstance(value, Integral) else float(value), feedback


def listed(rows: Iterable[Any]) -> list[Any]:
    """Return the rows as a list. Iterating over a dict or a data frame would give only names."""
    if isinstance(rows, str | bytes | Mapping) or hasattr(rows, "columns"):
        raise InputError(f"examples must be a list of rows, not a {type(rows).__name__}")
    if not isinstance(rows, Iterable) or not (found := list(rows)):
        raise InputError(f"examples must be a list of at least one row, not {rows!r:.60}")
    return found


def cases_of(rows: Iterable[Any]) -> list[Case]:
    """Return each distinct row once, in an order that does not depend on theirs."""
    found = {}
    for place, row in enumerate(listed(rows)):
        try:
            content = _content(row)
        except (TypeError, ValueError, AttributeError, pickle.PicklingError):
            content = f"row {place}"
        found[hashlib.sha256(content.encode()).hexdigest()] = row
    return [Case(key, found[key]) for key in sorted(found)]


def _content(row: object) -> str:
    """Spell equal rows alike in every process. A `repr` may leave parts out, or hold an address."""

    def spell(part: Any) -> object:
        # A pickle tells which equal parts are one object, and has a set in this process's order.
        if isinstance(part, set | frozenset):
            return sorted(map(_content, part))
        if is_dataclass(part):
            return type(part).__name__, [getattr(part, each.name) for each in fields(part)]
        if isinstance(part, BaseModel):
            return type(part).__name__, dict(part)
        return pickle.dumps(part).hex()

    return json.dumps(row, sort_keys=True, default=spell)
