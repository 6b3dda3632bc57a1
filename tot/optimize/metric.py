"""The user's metric as an evaluator: limited in time, stored for a rerun, and never fatal."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import anyio

from tot.base.callbacks import as_python, call_checker
from tot.base.errors import InputError
from tot.base.threads import Slots
from tot.core.tree import Node
from tot.engine.context import Context
from tot.engine.task import Score
from tot.optimize.executors import run_on

_LONGEST_FEEDBACK = 4_000


class Observation(NamedTuple):
    """What the metric said of one text. A failure has no value, and its cause as the feedback."""

    value: float | None
    feedback: str = ""


@dataclass(frozen=True, kw_only=True)
class Metric:
    """Scores texts with the user's function; `optimize_task` describes the settings."""

    independent = True

    function: Callable[[str], Any]
    goal: str
    start: str | None
    minimize: bool
    target: float | None
    run_id: str | None
    timeout: float | None
    executor: Executor | None
    workers: Slots

    async def __call__(self, texts: Sequence[Any], ctx: Context) -> list[Score]:
        """Measure all `texts`, or recall what an earlier run measured."""
        return await ctx.gather(partial(self._score, ctx=ctx), texts)

    def gain(self, node: Node[Any]) -> float:
        """Return a node's value with higher meaning better. One that failed is below all others."""
        return -math.inf if node.metric is None else self._signed(node.metric)

    def _signed(self, value: float) -> float:
        return -value if self.minimize else value

    async def _score(self, text: str, ctx: Context) -> Score:
        measure = partial(self._measure, text)
        key = ["metric", self.run_id, self.goal, text]
        value, feedback = await (ctx.remember(key, measure) if self.run_id else measure())
        verdicts = (feedback,) if feedback else ()
        if value is None:
            return Score(0.0, verdicts)
        if self.target is not None and self._signed(value) >= self._signed(self.target):
            return Score(1.0, verdicts, value)
        # Any number must become a score below 1, in the same order, whatever the others are.
        return Score(0.5 + 0.3 * math.atan(math.asinh(self._signed(value))), verdicts, value)

    async def _measure(self, text: str) -> Observation:
        cause = None
        async with self.workers:
            try:
                value, feedback = _read(await self._call(text))
            except (Exception, SystemExit) as error:
                cause, value = error, None
                feedback = ": ".join(filter(None, [type(error).__name__, str(error)]))
        if value is None and text == self.start:
            message = f"the metric failed on the start, so no model was called. {feedback}"
            raise InputError(_shortened(message)) from cause
        return Observation(value, _shortened(feedback.strip()))

    async def _call(self, text: str) -> object:
        with anyio.move_on_after(self.timeout):
            if self.executor is None:
                return await call_checker(self.function, text)
            return await run_on(self.executor, self.function, text, self.timeout)
        raise TimeoutError(f"stopped after {self.timeout:g} seconds")


def _read(outcome: object) -> Observation:
    pair = outcome if isinstance(outcome, tuple | list) and len(outcome) == 2 else (outcome, None)
    value, feedback = as_python(pair[0]), "" if pair[1] is None else str(pair[1])
    if not isinstance(value, Real | Decimal):
        wanted = "a number, or (number, feedback)"
        return Observation(None, feedback or f"The metric must give {wanted}, not {outcome!r:.60}.")
    if not math.isfinite(value):
        return Observation(None, feedback or f"The metric gave {value}.")
    return Observation(int(value) if isinstance(value, Integral) else float(value), feedback)


def _shortened(text: str) -> str:
    """Keep both ends: a report begins with its summary, and a traceback ends with its error."""
    half = _LONGEST_FEEDBACK // 2
    return text if len(text) <= _LONGEST_FEEDBACK else f"{text[:half]}\n[...]\n{text[-half:]}"
