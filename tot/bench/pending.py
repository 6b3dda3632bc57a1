"""Running and grading one trial, here or on a worker."""

import json
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import to_json

from tot.base.errors import ModelError, TotError
from tot.base.text import encodable
from tot.bench.grading import grade_answer, uses_default_grader
from tot.bench.methods import Arm
from tot.bench.models import TrialModels
from tot.bench.trials import Trial
from tot.core.calls import Reply, Request
from tot.engine.cap import CAP_REACHED, CapReached
from tot.models.base import Model
from tot.models.client import Client
from tot.models.gateway import Gateway
from tot.problems.domain import Problem
from tot.problems.keys import final_key
from tot.result import Result
from tot.run import solve


@dataclass(frozen=True)
class PendingTrial:
    """A trial still to run. `blank` is its record, without the outcome."""

    arm: Arm
    problem: Problem
    blank: Trial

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
            result = await solve(
                self.arm.task(self.problem, models.generator),
                strategy=self.arm.method(models),
                model=models.generator,
                evaluator_model=models.evaluator,
                seed=self.blank.seed,
                gateway=watched,
            )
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

    def failure(self, error: Exception, result: Result | None = None) -> Trial:
        """Record an error."""
        kind = "" if isinstance(error, TotError) else f"{type(error).__name__}: "
        return self._record(result, error=encodable(f"{kind}{error}"))

    async def _grade(self, result: Result, judge: Model) -> dict[str, Any]:
        domain, problem = self.arm.domain, self.problem
        grade = await grade_answer(domain, problem, result.answer, result, judge)
        any_correct = grade.correct
        for other in dict.fromkeys(result.candidates):
            if not any_correct and other != result.answer:
                any_correct = (await grade_answer(domain, problem, other, result, judge)).correct
        explain = not grade.correct and not self.arm.is_baseline
        return {
            "correct": grade.correct,
            "any_correct": any_correct,
            "scores": grade.scores,
            "failed_step": domain.failed_step(problem, result) if explain else None,
        }

    def _record(self, result: Result | None, **fields: Any) -> Trial:
        key = self.problem.expected
        key = final_key(key) if uses_default_grader(self.arm.domain) else key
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
