"""`optimize_task`: a goal and a metric, as a Task."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, FiniteFloat, SkipValidation, StrictStr

from tot.base.checks import Count, Number, Samples, check, checked
from tot.base.errors import InputError
from tot.base.threads import Slots
from tot.core.budget import Budget
from tot.core.tree import Node, Thought
from tot.engine.task import Approach, Task
from tot.models.base import Model
from tot.models.shared import ModelLike
from tot.optimize.frame import Frame
from tot.optimize.metric import Metric
from tot.optimize.moves import Text
from tot.optimize.strategy import Drafts, Improve
from tot.optimize.writer import CandidateWriter

_CALLS = 100
_WORKERS = 16
_SMALL_SAMPLES_PER_CALL = 4
_LONGEST_START = 400_000


@checked
def optimize_task(
    goal: str,
    metric: Callable[[str], Any],
    start: Annotated[StrictStr, Field(max_length=_LONGEST_START)] | None = None,
    minimize: bool = False,
    target: FiniteFloat | None = None,
    partial: bool = False,
    run_id: str | None = None,
    *,
    models: Sequence[SkipValidation[ModelLike | str]] = (),
    timeout: Number | None = 300.0,
    workers: Count | None = None,
    executor: Executor | None = None,
    max_tokens: Count | None = None,
    read: Callable[[str], str | None] | None = None,
) -> Task[Any]:
    """Pose the improvement of any text, such as a program or a prompt, against your own metric.

    `result.answer` is the best text, and `result.value` its metric. The search goes on until the
    `target` or the end of its budget, which is 100 calls unless you give another.

    The texts come from a model. A metric that runs them must do so in a sandbox: see
    `tot.sandbox.Workspace`.

    Args:
        goal: What the text is for, and what makes it good.
        metric: From a text to any finite number, or to `(number, feedback)`; sync or async. The
            model is shown the feedback. An exception fails that text, with its message as feedback.
        start: A text to improve. It is scored first, and the result is never worse. If it has
            lines marked `EDIT-START` and `EDIT-END`, only what is between them may change.
        minimize: Lower is better.
        target: Stop at a value that is at least this good.
        partial: The metric can score an unfinished text, so the search may grow one, from `start`,
            a sentence or a line at a time.
        run_id: Store evaluations in the model's cache under this name and the goal, so that a rerun
            repeats none. Change it when the metric changes. Without it, none is stored.
        models: Models to choose among, in place of the search's own.
        timeout: The seconds that one evaluation may take.
        workers: The most evaluations at once: by default 16, or as many as `executor` has workers.
            Give 1 for a metric that measures time, or that is not safe in threads.
        executor: Where the metric runs, such as a process pool or Dask's `client.get_executor()`.
        max_tokens: The longest reply. By default there is ample room for the text to double.
        read: Finds the whole text in a reply; sync. Where it gives None, and by default, the text
            is the reply's longest fenced block, or all of a reply that has none.
    """
    if not goal.strip():
        raise InputError("no goal was given")
    workers = getattr(executor, "_max_workers", _WORKERS) if workers is None else workers

    goal, start = goal.strip(), start if start and start.strip() else None
    frame = Frame(start)
    if partial and frame.gaps:
        raise InputError("partial=True adds to the end of a text, so it takes no marked lines")
    evaluator = Metric(
        function=metric,
        goal=goal,
        start=start,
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
    strategy = Improve(stepwise=bool(partial), models=len(writer.models), gain=evaluator.gain)

    def choose(nodes: Sequence[Node[Text]]) -> Sequence[Thought[Text]] | None:
        best = max(nodes, key=evaluator.gain)
        return None if best.metric is None else best.path or [best.thought]

    return _Optimization(
        root=start,
        depth=sys.maxsize,
        generator=writer,
        evaluator=evaluator,
        key=True,
        choose=choose,
        draw=lambda text: text or "",
        strategy=strategy,
        budget=Budget(calls=_CALLS),
        title=" ".join(goal.split()),
        anytime=True,
    )


class _Optimization(Task[Text]):
    def variant(self, method: Approach, model: Model) -> Task[Any]:
        """The baselines have the same prompts, and choose by the same metric."""
        writer, strategy = self.generator, self.strategy
        if not isinstance(strategy, Improve):
            return method.apply(self)
        if not method.is_baseline:
            if model.small and strategy.per_call == Improve.per_call:
                # It runs on the user's own machine, where reading a prompt is half the work.
                strategy = replace(strategy, per_call=_SMALL_SAMPLES_PER_CALL)
            return method.apply(self.replace(strategy=strategy))
        k = check("k", method.settings.get("k", 5), Samples)
        sizes = {"io": (1, 0), "cot": (1, 0), "best_of_k": (k, 0), "refine": (1, k)}
        if method.name not in sizes or "until" in method.settings:
            raise InputError(f"texts are not voted on, so {self!r} has no self_consistency")
        drafts, revisions = sizes[method.name]
        models = method.settings.get("models")
        if models and isinstance(writer, CandidateWriter):
            writer = replace(writer, models=models)
        count = len(models) if models else strategy.models
        way = Drafts(k=drafts, revisions=revisions, models=count, gain=strategy.gain)
        budget = replace(self.budget or Budget(), calls=drafts + revisions, evaluations=None)
        return self.replace(generator=writer, strategy=way, budget=budget)
