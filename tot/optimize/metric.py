"""The user's metric as an evaluator: limited in time, and stored for a rerun."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import count
from numbers import Integral, Real
from typing import Any, NamedTuple

from tot.base.callbacks import as_python
from tot.base.concurrency import costs_one_branch
from tot.base.errors import InputError, ModelError
from tot.base.threads import Slots
from tot.core.tree import Node, Thought
from tot.engine.context import Context
from tot.engine.task import Score
from tot.optimize.examples import Case, Examples
from tot.optimize.executors import call_within, run_on

_LONGEST_FEEDBACK = 4_000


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
    """

    independent = True

    function: Callable[..., Any]
    workers: Slots
    size: Callable[[Any], float]
    seen: Callable[[Any], frozenset[str]] = lambda _: frozenset()
    takes_ctx: bool = False
    examples: Examples | None = None
    goal: str = ""
    minimize: bool = False
    target: float | None = None
    run_id: str | None = None
    timeout: float | None = None
    executor: Executor | None = None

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
            probe.reading = await measure()
            if self.run_id and probe.reading.value is not None and not ctx.model.offline:
                probe.differs = await _differs(key, probe.reading, ctx)
            return Score(None)
        probe.reading = await (_recall(key, measure, ctx) if self.run_id else measure())
        value, feedback, _ = probe.reading
        verdicts = (feedback,) if feedback else ()
        if value is None:
            return Score(0.0, verdicts)
        if self.examples is None and self.reaches_target(value):
            return Score(1.0, verdicts, value)
        # Any number must become a score below 1, in the same order, whatever the others are.
        return Score(0.5 + 0.3 * math.atan(math.asinh(self.signed(value))), verdicts, value)

    async def _measure(self, text: Any, probe: Probe, ctx: Context) -> Reading:
        call = partial(self.function, text, *([probe.case.row] if probe.case else []))
        cause: BaseException | None = None
        async with self.workers:
            try:
                outcome = await self._call(partial(call, ctx=ctx) if self.takes_ctx else call)
                value, feedback = _read(outcome)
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

    async def _call(self, call: Callable[[], Any]) -> object:
        if self.executor is None:
            return await call_within(call, self.timeout)
        return await run_on(self.executor, call, self.timeout)


def failed_on_the_start(feedback: str) -> InputError:
    """Return the error that ends a search before it has begun."""
    message = f"the metric failed on the start, so no candidate was written. {feedback}"
    return InputError(shortened(message, _LONGEST_FEEDBACK))


async def _recall(key: tuple[Any, ...], measure: Callable[[], Any], ctx: Context) -> Reading:
    """Return the stored value, or else measure. A failure may pass, so each run tries it again."""
    failure: Reading | None = None

    async def compute() -> tuple[float | None, str]:
        ctx.memo[key] = True  # measured by this run
        reading: Reading = await measure()
        return reading[:2]

    for attempt in count():
        try:
            reading = Reading(*await ctx.remember([*key, attempt] if attempt else key, compute))
        except ModelError:
            if failure and ctx.model.offline:
                break
            raise
        if reading.value is not None:
            return reading
        failure = failure or reading  # the first wording, so that a rerun has the same prompts
        if key in ctx.memo:
            break
    assert failure is not None
    return failure


async def _differs(key: tuple[Any, ...], fresh: Reading, ctx: Context) -> bool:
    async def compute() -> tuple[float | None, str]:
        ctx.memo[key] = True
        return fresh[:2]

    stored, _ = await ctx.remember(key, compute)
    return stored not in (None, fresh.value) and key not in ctx.memo


def _read(outcome: object) -> tuple[float | None, str]:
    pair = outcome if isinstance(outcome, tuple | list) and len(outcome) == 2 else (outcome, None)
    value, feedback = as_python(pair[0]), "" if pair[1] is None else str(pair[1])
    if not isinstance(value, Real | Decimal):
        wanted = "a number, or (number, feedback)"
        return None, feedback or f"The metric must give {wanted}, not {outcome!r:.60}."
    if not math.isfinite(value):
        return None, feedback or f"The metric gave {value}."
    return int(value) if isinstance(value, Integral) else float(value), feedback


def shortened(text: str, most: int) -> str:
    """Keep both ends: a report begins with its summary, and a traceback ends with its error."""
    return text if len(text) <= most else f"{text[: most // 2]}\n[...]\n{text[-most // 2 :]}"
