"""Grading a trial, and finding out beforehand whether anything can."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NoReturn

from tot.base.callbacks import passes
from tot.base.errors import InputError, ModelError
from tot.base.threads import in_thread
from tot.bench.grid import Setup
from tot.core.usage import plural
from tot.models.base import Model
from tot.models.function import FunctionModel
from tot.models.gateway import Gateway
from tot.problems.domain import Domain, Grade, Problem
from tot.problems.keys import as_record, final_key, value_score
from tot.result import Result
from tot.vote.baselines import BASELINES
from tot.vote.typed import Typed

_LONGEST_KEY = 200
_GIVE_A_KEY = "Give the problem an expected answer (in a file, --answer-column names the column)"


def uses_default_grader(domain: Domain) -> bool:
    """Tell whether a domain grades by comparing with the key."""
    return type(domain).grade is Domain.grade


async def grade_answer(
    domain: Domain, problem: Problem, answer: str | None, result: Result, judge: Model
) -> Grade:
    """Grade by the domain's own grader, else by the key, else by the task's own check."""
    if answer is None:
        return Grade(False)
    if not _lacks_key(domain, problem):
        if result.output is not None and _is_typed_value(domain, problem):
            return Grade(await in_thread(value_score, answer, problem.expected) == 1)
        return await domain.grade(problem, answer, judge)
    if result.verified and answer == result.answer:
        return Grade(True)
    task = domain.task(problem.input)
    if task.anytime:  # it is solved once it reaches its target
        return Grade(result.stop_reason == "solved" and answer == result.answer)
    direct = task.direct
    return Grade(bool(direct and direct.check and await passes(direct.check, answer)))


def require_grader(setup: Setup, problem: Problem) -> None:
    """Refuse a problem that has no key, no grader, no check and no metric."""
    if _lacks_key(setup.domain, problem):
        task = setup.domain.task(problem.input)
        has_check = (task.direct and task.direct.check) or (
            task.verify and setup.name not in BASELINES
        )
        if not has_check and not task.anytime:
            raise InputError(
                f"nothing can grade {setup.label} on problem {problem.id}: it has no answer key. "
                f"{_GIVE_A_KEY}, the task a check, or the domain a grade method"
            )


async def require_needed_key(domain: Domain, problems: Iterable[Problem]) -> None:
    """Refuse a problem with no key, if the domain's own grader fails for want of one.

    It grades a made-up answer with a key and without. No call goes out.
    """
    problem = next((each for each in problems if each.expected is None), None)
    if problem is None or uses_default_grader(domain):
        return

    async def refuse(*_: object) -> NoReturn:
        raise ModelError("a grader is only being tried")

    async def failure(problem: Problem) -> str | None:
        try:
            with Gateway(send=refuse).inherited():
                await domain.grade(problem, "0", FunctionModel(refuse, cache=False))
        except ModelError:
            pass
        except Exception as error:
            return str(error) if isinstance(error, InputError) else repr(error)
        return None

    if (cause := await failure(problem)) and cause != await failure(replace(problem, expected="0")):
        raise InputError(f"nothing can grade problem {problem.id}: {cause}. {_GIVE_A_KEY}")


def key_notes(domain: Domain, problems: Iterable[Problem]) -> Iterator[str]:
    """Warn of keys that hardly any answer will equal."""
    if not uses_default_grader(domain):
        return
    keys = ((p, final_key(p.expected)) for p in problems if not as_record(p.expected))
    odd = [p for p, key in keys if isinstance(key, list | dict) or len(str(key)) > _LONGEST_KEY]
    if odd and not _is_typed_value(domain, odd[0]):
        yield (
            f"The answer key of {plural(len(odd), 'problem')} (the first is {odd[0].id}) is a list "
            "or a long text with no marked answer. An answer must equal all of it to count."
        )


def _is_typed_value(domain: Domain, problem: Problem) -> bool:
    """Tell whether answers are JSON, and the key a label, a number or a list of those."""
    if not uses_default_grader(domain) or as_record(problem.expected):
        return False
    return isinstance(domain.task(problem.input).direct, Typed)


def _lacks_key(domain: Domain, problem: Problem) -> bool:
    """Tell whether only the task's own code can judge an answer."""
    return problem.expected is None and uses_default_grader(domain)
