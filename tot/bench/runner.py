"""Running a sweep's trials: each one, how many at once, and when to stop."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import anyio
from pydantic_core import to_json

from tot.base.errors import ModelError, TotError
from tot.base.progress import Bar
from tot.base.text import encodable
from tot.bench.equal_cost import NO_COUNTS, EqualCost
from tot.bench.grading import grade_answer, uses_default_grader
from tot.bench.grid import Setup
from tot.bench.trials import Trial, TrialLog
from tot.core.calls import Reply, Request
from tot.core.usage import Usage, format_dollars
from tot.engine.cap import CAP_REACHED, CapReached, SpendCap
from tot.methods import Method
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
    """A trial still to run. At equal cost, `allowance` is what its search used."""

    setup: Setup
    problem: Problem
    seed: int
    allowance: Usage | None = None

    async def run(self, gateway: Gateway) -> Trial:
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
            result = await self._search(watched)
            if any(call.error == CAP_REACHED for call in result.calls):
                raise CapReached(CAP_REACHED)  # the task caught it, and went on without it
            with watched.inherited():
                grades = await self._grade(result)
            return self._record(result, outage=bool(outages), **grades)
        except ModelError as error:
            if error.kind == "fatal":
                error.result = None  # it may be pickled, and nobody reads it
                raise
            return self.failure(error, result or error.result)
        except Exception as error:
            return self.failure(error, result)

    async def _search(self, gateway: Gateway) -> Result:
        setup = self.setup
        if self.allowance is None:
            task, method = setup.domain.task(self.problem.input), setup.method
        else:
            plain, _ = setup.build(self.problem)
            tariff = setup.models["model"].tariff()
            strategy = EqualCost(str(setup.name), self.allowance, tariff, plain.strategy)
            task, method = plain.replace(strategy=strategy), Method("default", **NO_COUNTS)
        return await solve(
            task,
            strategy=method,
            model=setup.models["model"],
            evaluator_model=setup.models["evaluator_model"],
            seed=self.seed,
            gateway=gateway,
        )

    def failure(self, error: Exception, result: Result | None = None) -> Trial:
        """Record an error."""
        kind = "" if isinstance(error, TotError) else f"{type(error).__name__}: "
        return self._record(result, correct=None, error=encodable(f"{kind}{error}"))

    async def _grade(self, result: Result) -> dict[str, Any]:
        domain, problem, judge = self.setup.domain, self.problem, self.setup.models["judge"]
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
        setup, key = self.setup, self.problem.expected
        key = final_key(key) if uses_default_grader(setup.domain) else key
        as_json = to_json(key, fallback=str, bytes_mode="hex", inf_nan_mode="strings")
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
        return Trial(
            format=1,
            key=f"{setup.position}-{self.problem.id}-{self.seed}",
            method=setup.label,
            position=setup.position,
            is_baseline=setup.is_baseline,
            model=setup.models["model"].name,
            problem=self.problem.id,
            seed=self.seed,
            expected=json.loads(as_json),
            escalates_to=setup.models["escalate"].name if "escalate" in setup.models else None,
            equal_cost_of=setup.equal_cost_of,
            **fields,
        )


RunTrial = Callable[[PendingTrial, Gateway], Awaitable[Trial]]


class TrialRunner:
    """Runs and logs at most `jobs` trials at once, under a cap that so many `methods` share."""

    def __init__(
        self, run: RunTrial, gateway: Gateway, log: TrialLog, cap: SpendCap, jobs: int, methods: int
    ) -> None:
        self._run, self._gateway = run, replace(gateway, send=cap.send)
        self._log, self._cap, self._jobs = log, cap, jobs
        self._first_guess = cap.left.nanodollars / 1e9 / methods / _MARGIN
        self._highest_cost: dict[str, float] = {}
        self._running: Counter[str] = Counter()
        self.done = self._failed = self._errors_in_a_row = 0
        self._error: Exception | None = None
        self._ended = anyio.Event()

    async def run(self, groups: Iterable[Sequence[PendingTrial]], total: int, show: bool) -> None:
        """Run each search and then its rivals. After a fatal error, only finish what has begun."""

        def describe(done: int) -> str:
            dollars, billed = self._cap.limit.dollars, self._cap.spending.billed
            limit = "" if dollars is None else f" of {format_dollars(dollars)}"
            errors = f"; {self._failed:,} failed" if self._failed else ""
            return f"{done:,}/{total:,} trials; billed {billed}{limit}{errors}"

        with Bar("Running", total, describe, quiet=not show) as self._bar:
            async with anyio.create_task_group() as tasks:
                for search, *rivals in groups:
                    label, problem = search.setup.label, search.problem.id
                    while not self._has_room(label):
                        await self._ended.wait()
                    if self._error is not None:
                        break
                    if self._cap.reached and not self._log.had(label, problem, search.seed):
                        continue  # at the cap, only replays can finish
                    self._running[label] += 1
                    tasks.start_soon(self._run_group, search, rivals)
        if self._error is not None:
            raise self._error

    def _has_room(self, method: str) -> bool:
        """Near the cap, start only what can finish: a trial cut short is paid for in vain."""
        if not (count := self._running.total()):
            return True
        wanted = (self._running + Counter([method])).items()
        expected = sum(self._highest_cost.get(name, self._first_guess) * n for name, n in wanted)
        usable = self._cap.left.nanodollars / 1e9 - self._cap.largest_call
        return count < self._jobs and _MARGIN * expected <= usable

    async def _run_group(self, search: PendingTrial, rivals: Sequence[PendingTrial]) -> None:
        try:
            self._record(first := await self._run(search, self._gateway))
            cost = first.usage.cost or 0.0
            for rival in rivals:
                if first.error is None:
                    trial = await self._run(replace(rival, allowance=first.usage), self._gateway)
                else:
                    trial = rival.failure(TotError("its search failed"))
                self._record(trial)
                cost += trial.usage.cost or 0.0
            self._learn(first, cost)
        except Exception as error:
            if not isinstance(error, CapReached):
                self._error = self._error or error
        finally:
            self._running[search.setup.label] -= 1
            self._ended.set()
            self._ended = anyio.Event()

    def _record(self, trial: Trial) -> None:
        self._log.add(trial)
        self.done += 1
        self._failed += trial.correct is None
        self._bar.advance()

    def _learn(self, trial: Trial, cost: float) -> None:
        self._errors_in_a_row = 0 if trial.error is None else self._errors_in_a_row + 1
        if self._errors_in_a_row >= _ERRORS_IN_A_ROW:
            raise ModelError(f"{_ERRORS_IN_A_ROW} trials in a row failed. The last: {trial.error}")
        # Replays do not tell how much room the next real call needs.
        if trial.error is None and (self._cap.largest_call or not trial.warm):
            self._highest_cost[trial.method] = max(self._highest_cost.get(trial.method, 0.0), cost)
