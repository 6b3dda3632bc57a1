"""`optimize_task`: a goal and a metric, as a Task."""

import inspect
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any, cast

from pydantic import Field, FiniteFloat, SkipValidation, StrictStr

from tot.base.callbacks import is_async
from tot.base.checks import Count, Number, Samples, check, checked
from tot.base.errors import InputError
from tot.base.threads import Slots
from tot.core.budget import Budget
from tot.engine.search import Halt, Search, Strategy
from tot.engine.task import Approach, Task
from tot.models.base import Model
from tot.models.shared import ModelLike
from tot.optimize.frame import Frame
from tot.optimize.meter import Repeats
from tot.optimize.metric import Holdout, Metric, cases_of
from tot.optimize.race import Race
from tot.optimize.strategy import Drafts, Improve
from tot.optimize.writer import CandidateWriter

BUDGET = Budget(calls=100)
BUDGET_WITH_EXAMPLES = Budget(evaluations=5_000, calls=math.inf)  # a metric may call a model

_WORKERS = 16
_SMALL_SAMPLES_PER_CALL = 4
_LONGEST_START = 400_000


@checked
def optimize_task(
    goal: str,
    metric: Callable[..., Any],
    start: Annotated[StrictStr, Field(max_length=_LONGEST_START)] | None = None,
    minimize: bool = False,
    target: FiniteFloat | None = None,
    partial: bool = False,
    run_id: str | None = None,
    *,
    examples: SkipValidation[Iterable[Any] | None] = None,
    holdout: Holdout = 0.25,
    models: Sequence[SkipValidation[ModelLike | str]] = (),
    timeout: Number | None = 300.0,
    workers: Count | None = None,
    executor: Executor | None = None,
    max_tokens: Count | None = None,
    read: Callable[[str], str | None] | None = None,
) -> Task[Any]:
    """Improve any text, such as a program or a story, against your own metric.

    `result.answer` is the best text. At the end it and the start are measured afresh, which gives
    `result.value` and `result.gain`. The search goes on until the `target` or a limit: by default
    100 calls or, with `examples`, 5,000 evaluations. One evaluation is one call of the metric.

    The texts come from a model. A metric that runs them must do so in a sandbox: see
    `tot.sandbox.Workspace`.

    Args:
        goal: What the text is for, and what makes it good.
        metric: From a text to any finite number, or to `(number, feedback)`; sync or async. The
            model is shown the feedback. An exception fails that text, with its message as feedback.
            If it is async and has a parameter `ctx`, it gets the search's `Context`.
        start: A text to improve. It is scored first, and the result is never worse. If it has
            lines marked `EDIT-START` and `EDIT-END`, only what is between them may change.
        minimize: Lower is better.
        target: Stop at a value that is at least this good.
        partial: The metric can score an unfinished text, so the search may grow one, from `start`,
            a sentence or a line at a time.
        run_id: Store values in the model's cache under this name and the goal, so that a rerun
            repeats only failures and the measurements at the end. Without it, none is stored.
        examples: Rows of any type. The metric is then called as `metric(text, example)`, and a
            text's value is its mean. Equal rows count once.
        holdout: The share of the examples that neither the search nor the model sees. With 0, all
            are used to choose, and no gain is claimed.
        models: Models to choose among, in place of the search's own.
        timeout: The seconds that one evaluation may take, once it has a worker.
        workers: The most evaluations at once: by default 1 for a sync metric, 16 for an async
            one, or as many as `executor` has workers.
        executor: Where the metric runs, such as a process pool or Dask's `client.get_executor()`.
        max_tokens: The longest reply. By default there is ample room for the text to double.
        read: Finds the whole text in a reply; sync. Where it gives None, and by default, the text
            is the reply's longest fenced block, or all of a reply that has none.
    """
    if not goal.strip():
        raise InputError("no goal was given")
    if workers is None:
        is_parallel = executor is not None or is_async(metric)
        workers = getattr(executor, "_max_workers", _WORKERS) if is_parallel else 1
    if (takes_ctx := _takes_ctx(metric)) and executor is not None:
        raise InputError("a metric that takes ctx runs in the search's process, not on an executor")
    if partial and examples is not None:
        raise InputError("partial=True scores every step at once, so it takes no examples")

    goal, start = goal.strip(), start if start and start.strip() else None
    frame = Frame(start)
    if partial and frame.gaps:
        raise InputError("partial=True adds to the end of a text, so it takes no marked lines")
    evaluator = Metric(
        function=metric,
        goal=goal,
        takes_ctx=takes_ctx,
        cases=() if examples is None else cases_of(examples),
        holdout=holdout,
        size=lambda text: _changed_characters(start, text),
        minimize=minimize,
        target=target,
        run_id=run_id,
        timeout=timeout,
        executor=executor,
        workers=Slots(workers),
    )
    writer = CandidateWriter(
        goal=goal,
        frame=frame,
        minimize=minimize,
        models=models or [None],
        max_tokens=max_tokens,
        read=read,
    )
    strategy = Improve(stepwise=bool(partial), models=len(writer.models), merit=evaluator.merit)
    return Optimization(
        metric=evaluator,
        root=start,
        depth=sys.maxsize,
        generator=writer,
        evaluator=evaluator,
        key=True,
        choose=evaluator.choose,
        draw=lambda text: text or "",
        strategy=strategy,
        budget=BUDGET if examples is None else BUDGET_WITH_EXAMPLES,
        title=" ".join(goal.split()),
        anytime=True,
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Optimization(Task[Any]):
    """A task that measures its start before any strategy, and confirms the winner after it."""

    metric: Metric

    @property
    def _metric_decides(self) -> bool:
        is_own = self.evaluator is self.metric and self.choose == self.metric.choose
        return is_own and self.verify is None

    async def run(self, search: Search[Any]) -> None:
        """Search within all but a part of the budget, and spend that part on the confirmation."""
        if not self._metric_decides:
            return await super().run(search)
        meter = (Race if self.metric.cases else Repeats)(search, self.metric)
        with suppress(Halt):
            await meter.begin()
            if isinstance(meter, Race):
                await cast(Improve, self.strategy).run(search, meter)
            else:
                await cast(Strategy, self.strategy).run(search)
        return await meter.confirm()

    def variant(self, method: Approach, model: Model) -> Task[Any]:
        """The baselines have the same prompts, and choose by the same metric."""
        strategy = self.strategy
        if isinstance(strategy, Improve) and (method.is_baseline or method.name == "rollouts"):
            task = self._baseline(method, strategy)
        elif isinstance(strategy, Improve) and model.small and strategy.per_call == 1:
            # It runs on the user's own machine, where reading a prompt is half the work.
            b = strategy.b if strategy.drafts else max(strategy.b, _SMALL_SAMPLES_PER_CALL)
            strategy = replace(strategy, b=b, per_call=_SMALL_SAMPLES_PER_CALL)
            task = method.apply(self.replace(strategy=strategy))
        else:
            task = method.apply(self)
        can_race = isinstance(task.strategy, Improve | Drafts) and self._metric_decides
        if self.metric.cases and not can_race:
            raise InputError("a race on examples takes no other strategy, evaluator or check")
        return task

    def _baseline(self, method: Approach, strategy: Improve) -> Task[Any]:
        k = check("k", method.settings.get("k", 5), Samples)
        sizes = {"io": (1, 0), "best_of_k": (k, 0), "refine": (1, k), "rollouts": (None, 0)}
        if method.name not in sizes or "until" in method.settings:
            raise InputError(
                f"texts are drafted without reasoning and are not voted on, so {self!r} has no "
                f"{method.name}; its baselines are {', '.join(sizes)}"
            )
        drafts, revisions = sizes[method.name]
        writer, models = self.generator, method.settings.get("models")
        if models and isinstance(writer, CandidateWriter):
            writer = replace(writer, models=models)
        count = len(models) if models else strategy.models
        way = Drafts(k=drafts, revisions=revisions, models=count, merit=strategy.merit)
        budget = self.budget
        if drafts and budget == BUDGET:  # `k` replaces the default limit, but never the user's
            budget = Budget(calls=math.inf)
        return self.replace(generator=writer, strategy=way, budget=budget)


def _takes_ctx(metric: Callable[..., Any]) -> bool:
    with suppress(TypeError, ValueError):  # some built-ins have no signature
        return "ctx" in inspect.signature(metric).parameters
    return False


def _changed_characters(start: str | None, text: str) -> int:
    """Count the characters of the lines that one has and the other has not."""
    if start is None:
        return 0
    lines = Counter(text.splitlines(keepends=True))
    lines.subtract(start.splitlines(keepends=True))
    return sum(len(line) * abs(count) for line, count in lines.items()) + (text != start)
