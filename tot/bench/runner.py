"""Running a sweep's trials: each one, how many at once, and when to stop."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import anyio
from pydantic_core import to_json

from tot.base.errors import ModelError, TotError
from tot.base.text import encodable
from tot.bench.equal_cost import NO_COUNTS, EqualCost
from tot.bench.folder import TrialLog
from tot.bench.grading import grade_answer, uses_default_grader
from tot.bench.methods import Setup
from tot.bench.models import TrialModels
from tot.bench.trials import Trial
from tot.core.calls import Reply, Request
from tot.core.usage import Usage
from tot.engine.cap import CAP_REACHED, CapReached, SpendCap
from tot.methods import Method, build
from tot.models.base import Model
from tot.models.client import Client
from tot.models.gateway import Gateway
from tot.problems.domain import Problem
from tot.problems.keys import final_key
from tot.result import Result
from tot.run import solve

_ERRORS_IN_A_ROW = 20
_MARGIN = 2  # for grading, and for trials costlier than any so far


@dataclass(frozen=True)
class PendingTrial:
    """A trial still to run.

    Attributes:
        blank: Its record, without the outcome.
        rivals: The trials that run after it, at its cost.
        allowance: For such a trial, that cost.
    """

    setup: Setup
    problem: Problem
    blank: Trial
    rivals: Sequence["PendingTrial"] = ()
    allowance: Usage | None = None

    async def run(self, models: TrialModels, gateway: Gateway) -> Trial:
        """Search and grade. Only an error that must end the whole sweep is raised."""
        result: Result | None = None
        outages: list[ModelError] = []  # failed calls that may well succeed later

        async def send(client: Client, request: Request) -> Reply:
            try:
                return await gateway.send(client, request)
            except ModelError as error:
                if error.kind == "unavailable":
                    outages.append(error)
                raise

        watched = replace(gateway, send=send)
        try:
            result = await self._search(models, watched)
            if any(call.error == CAP_REACHED for call in result.calls):
                raise CapReached(CAP_REACHED)  # the task caught it, and went on without it
            with watched.inherited():
                grades = await self._grade(result, models.judge)
            return self._record(result, outage=bool(outages), **grades)
        except ModelError as error:
            if error.kind == "fatal":
                error.result = None  # it may be pickled, and nobody reads it
                raise
            return self.failure(error, result or error.result)
        except Exception as error:
            return self.failure(error, result)

    async def _search(self, models: TrialModels, gateway: Gateway) -> Result:
        task, method = self.setup.domain.task(self.problem.input), self.setup.method(models)
        if self.allowance is not None:
            plain, _ = build(task, method, models.generator)
            task = plain.replace(
                strategy=EqualCost(str(method.name), self.allowance, plain.strategy)
            )
            method = Method("default", **NO_COUNTS)
        return await solve(
            task,
            strategy=method,
            model=models.generator,
            evaluator_model=models.evaluator,
            seed=self.blank.seed,
            gateway=gateway,
        )

    def failure(self, error: Exception, result: Result | None = None) -> Trial:
        """Record an error."""
        kind = "" if isinstance(error, TotError) else f"{type(error).__name__}: "
        return self._record(result, error=encodable(f"{kind}{error}"))

    async def _grade(self, result: Result, judge: Model) -> dict[str, Any]:
        domain, problem = self.setup.domain, self.problem
        grade = await grade_answer(domain, problem, result.answer, result, judge)
        any_correct = grade.correct
        for other in dict.fromkeys(result.candidates):
            if not any_correct and other != result.answer:
                any_correct = (await grade_answer(domain, problem, other, result, judge)).correct
        explain = not grade.correct and not self.setup.is_baseline
        return {
            "correct": grade.correct,
            "any_correct": any_correct,
            "scores": grade.scores,
            "failed_step": domain.failed_step(problem, result) if explain else None,
        }

    def _record(self, result: Result | None, **fields: Any) -> Trial:
        key = self.problem.expected
        key = final_key(key) if uses_default_grader(self.setup.domain) else key
        as_json = to_json(key, fallback=str, bytes_mode="hex", inf_nan_mode="strings")
        fields["expected"] = json.loads(as_json)
        if result is not None:
            cost = result.usage.cost  # rounded, so that the order of adding leaves no trace
            fields |= {
                "title": encodable(result.title),
                "answer": result.answer and encodable(result.answer),
                "stop_reason": result.stop_reason,
                "usage": replace(result.usage, cost=cost and round(cost, 12)),
                "seconds": round(result.seconds, 6),
                "warm": any(call.cached for call in result.calls),
                "unparsed": result.unparsed + result.empty,
                "failed_calls": result.failed,
                "notes": list(map(encodable, result.notes)),
                "share": result.share,
                "shares": {encodable(name): share for name, share in result.shares.items()},
                "escalated": result.escalation is not None,
                "value": result.value,
                "evaluations": result.evaluations,
            }
        return Trial(**{**dict(self.blank), **fields})


class TrialRunner:
    """Starts trials in order, and hands each to `record` as it ends.

    Args:
        execute: Runs one trial.
        record: Keeps a finished one.
        cap: The cap on spending.
        at_once: The most trials under way.
        methods: How many methods share the cap.
    """

    def __init__(
        self,
        execute: Callable[[PendingTrial], Awaitable[Trial]],
        record: Callable[[Trial], None],
        cap: SpendCap,
        *,
        at_once: int,
        methods: int,
    ) -> None:
        self._execute = execute
        self._record = record
        self._cap = cap
        self._at_once = at_once
        self._first_guess = cap.left.nanodollars / 1e9 / methods / _MARGIN
        self._highest_cost: dict[str, float] = {}
        self._running: Counter[str] = Counter()
        self._errors_in_a_row = 0
        self._error: Exception | None = None
        self._ended = anyio.Event()

    async def run(self, trials: Iterable[PendingTrial], log: TrialLog) -> None:
        """Run all trials. After a fatal error start no more, finish the rest, and raise it."""
        async with anyio.create_task_group() as group:
            for pending in trials:
                while not self._has_room(pending.setup.label):
                    await self._ended.wait()
                if self._error is not None:
                    break
                if self._cap.reached and not log.had(pending.blank):
                    continue  # at the cap, only replays can finish
                self._running[pending.setup.label] += 1
                group.start_soon(self._run_one, pending)
        if self._error is not None:
            raise self._error

    def _has_room(self, method: str) -> bool:
        """Near the cap, start only what can finish: a trial cut short is paid for in vain."""
        if not (count := self._running.total()):
            return True
        wanted = (self._running + Counter([method])).items()
        expected = sum(self._highest_cost.get(name, self._first_guess) * n for name, n in wanted)
        usable = self._cap.left.nanodollars / 1e9 - self._cap.largest_call
        return count < self._at_once and _MARGIN * expected <= usable

    async def _run_one(self, pending: PendingTrial) -> None:
        try:
            trial = await self._execute(pending)
            self._record(trial)
            trials = [trial]
            for rival in pending.rivals:
                if trial.error is None:
                    trials.append(await self._execute(replace(rival, allowance=trial.usage)))
                else:
                    trials.append(rival.failure(TotError("its search failed")))
                self._record(trials[-1])
            self._learn(trial, sum(each.usage.cost or 0.0 for each in trials))
        except Exception as error:
            if not isinstance(error, CapReached):
                self._error = self._error or error
        finally:
            self._running[pending.setup.label] -= 1
            self._ended.set()
            self._ended = anyio.Event()

    def _learn(self, trial: Trial, cost: float) -> None:
        if trial.error is None:
            self._errors_in_a_row = 0
            if trial.warm and not self._cap.largest_call:
                return  # replays do not tell how much room the next real call needs
            known = self._highest_cost.get(trial.method, 0.0)
            self._highest_cost[trial.method] = max(known, cost)
            return
        self._errors_in_a_row += 1
        if self._errors_in_a_row >= _ERRORS_IN_A_ROW:
            raise ModelError(f"{_ERRORS_IN_A_ROW} trials in a row failed. The last: {trial.error}")
