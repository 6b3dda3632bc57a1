"""Running and grading one trial, here or on a worker."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tot.base.callbacks import passes
from tot.base.errors import InputError, ModelError, TotError
from tot.base.text import encodable
from tot.bench.methods import Arm
from tot.bench.spend import CAP_REACHED
from tot.bench.trials import Trial
from tot.models.base import Model
from tot.problems.domain import Domain, Grade, Problem
from tot.result import Result
from tot.run import solve


class Cast(NamedTuple):
    """The models of one trial, by role."""

    generator: Model
    evaluator: Model
    judge: Model


@dataclass(frozen=True)
class Job:
    """A trial still to run. `blank` is its record, without the outcome."""

    arm: Arm
    problem: Problem
    blank: Trial

    async def run(self, cast: Cast) -> Trial:
        """Search and grade. Only an error that must end the whole sweep is raised."""
        result: Result | None = None
        try:
            task, strategy, budget = self.arm.pose(self.problem, cast.generator)
            result = await solve(
                task,
                strategy=strategy,
                budget=budget,
                model=cast.generator,
                evaluator_model=cast.evaluator,
                seed=self.blank.seed,
            )
            if any(call.error == CAP_REACHED for call in result.calls):
                raise ModelError(CAP_REACHED)  # the task caught it, and went on without the call
            return self._record(result, **await self._grade(result, cast.judge))
        except ModelError as error:
            if error.kind == "fatal":
                error.result = None  # it may have to travel, and nobody reads it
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

        async def mark(answer: str | None) -> Grade:
            if answer is None:
                return Grade(False)
            if not _lacks_key(domain, problem):
                return await domain.grade(problem, answer, judge)
            direct = domain.task(problem.input).direct
            if direct is not None and direct.check is not None:
                return Grade(await passes(direct.check, answer))
            return Grade(result.verified)

        grade = await mark(result.answer)
        any_correct = grade.correct
        for other in result.candidates:
            if not any_correct and other != result.answer:
                any_correct = (await mark(other)).correct
        explain = not grade.correct and not self.arm.is_baseline
        return {
            "correct": grade.correct,
            "any_correct": any_correct,
            "scores": grade.scores,
            "failed_step": domain.failed_step(problem, result) if explain else None,
        }

    def _record(self, result: Result | None, **fields: Any) -> Trial:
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
            }
        return Trial(**{**dict(self.blank), **fields})


def require_grader(arm: Arm, problem: Problem) -> None:
    """Refuse, before anything is paid, a problem whose answers nothing could grade."""
    if _lacks_key(arm.domain, problem):
        task = arm.domain.task(problem.input)
        if not (task.direct and task.direct.check) and (arm.is_baseline or not task.verify):
            raise InputError(
                f"nothing can grade {arm.label} on problem {problem.id}: give the problem an "
                "expected answer, the task a Direct with a check, or the domain a grade method"
            )


def _lacks_key(domain: Domain, problem: Problem) -> bool:
    """Tell whether only the task's own code can judge an answer."""
    return problem.expected is None and type(domain).grade is Domain.grade
