"""A shift rota: does the tree pay, against plain sampling for the same tokens?

Code writes the problems and checks the rules, but proposes nothing. A grammar holds every method's
replies to the staff's names. Prompts and settings were chosen on seeds from 1,000 up.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

from benchmarks.live.common import Outcomes, run_sweep
from tot import (
    BestFirst,
    Budget,
    Check,
    Context,
    FunctionModel,
    Model,
    Request,
    Sample,
    Task,
    Thought,
)
from tot.bench import Method
from tot.core.calls import Sampling
from tot.vote.attempts import Attempt, Attempts, CustomDirect

DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
STAFF = ("Ann", "Bob", "Max", "Sam")

Rota = tuple[str, ...]
Away = dict[str, list[str]]

_MOST_SHIFTS = 2
_DAYS_AWAY = 2
_CALLS = 10
_TEMPERATURE = 1.0
_NAME = "(" + " | ".join(f'"{name}"' for name in STAFF) + ")"
_RULES = (
    "Plan a rota, with one person a day. Nobody may work two days in a row, or more than "
    f"{_MOST_SHIFTS} days. Who is free:"
)


def fault(away: Away, rota: Rota) -> str | None:
    """Give the reason why a rota, or the start of one, breaks a rule."""
    for place, (day, name) in enumerate(zip(DAYS, rota, strict=False)):
        if name not in STAFF:
            return "not on the staff"
        if day in away[name]:
            return f"away on {day}"
        if place and rota[place - 1] == name:
            return "works the day before"
        if rota[:place].count(name) == _MOST_SHIFTS:
            return f"has {_MOST_SHIFTS} days already"
    return None


def draw_absences(seed: int) -> Away:
    """Draw a rota that keeps the rules, and then days away that leave it valid."""
    dice, nobody = Random(seed), {name: list[str]() for name in STAFF}
    while fault(nobody, hidden := tuple(dice.choices(STAFF, k=len(DAYS)))):
        pass
    free = {n: [day for day, on in zip(DAYS, hidden, strict=True) if on != n] for n in STAFF}
    return {name: sorted(dice.sample(free[name], _DAYS_AWAY), key=DAYS.index) for name in STAFF}


class _OnlyNames(Attempts):
    """Asks for a whole rota as briefly as the tree asks for a step."""

    def request(self, last: Attempt, model: Model) -> tuple[str, Sampling]:
        grammar = "root ::= " + ' ", " '.join([_NAME] * len(DAYS))
        settings: Sampling = {"grammar": grammar, "max_tokens": 24, "temperature": _TEMPERATURE}
        return self.direct.question, settings


@dataclass(frozen=True, kw_only=True)
class _WholeRota(CustomDirect):
    attempts = _OnlyNames


def _add(rota: Rota, reply: str) -> Thought[Rota]:
    name = reply.split()[-1]
    return Thought(name, (*rota, name))


def rota_task(seed: int, *, reasons: bool = True) -> Task[Rota]:
    """Make one solvable problem. A step fills the next day."""
    away = draw_absences(seed)
    lines = (f"{day}: {', '.join(n for n in STAFF if day not in away[n])}" for day in DAYS)
    problem = "\n".join([_RULES, *lines])

    def ask(rota: Rota) -> str:
        filled = ", ".join(f"{day} {name}" for day, name in zip(DAYS, rota, strict=False))
        return f"{problem}\nSo far: {filled or 'nothing'}.\nPick one name for {DAYS[len(rota)]}."

    async def next_day(rota: Rota, ctx: Context) -> Sequence[Thought[Rota]]:
        # The model wants to name the day first, and picks badly if it may not.
        grammar = f'root ::= "{DAYS[len(rota)]}: " {_NAME}'
        sampling: Sampling = {"grammar": grammar, "max_tokens": 8, "temperature": _TEMPERATURE}
        return await Sample(ask, k=2, step=_add, reasons=reasons, **sampling)(rota, ctx)

    def check(rota: Rota) -> tuple[bool, str | None]:
        return (reason := fault(away, rota)) is None, reason

    def is_solution(rota: Rota) -> bool:
        return len(rota) == len(DAYS) and not fault(away, rota)

    return Task(
        root=(),
        depth=len(DAYS),
        generator=next_day,
        evaluator=Check(check),
        key=True,
        verify=is_solution,
        answer=lambda path: ", ".join(path[-1].state),
        strategy=BestFirst(max_draws=4),
        budget=Budget(calls=_CALLS),
        direct=_WholeRota(
            question=f"{problem}\nPick one name for each day. Give only the five names, in order.",
            read=str.strip,
            check=lambda answer: is_solution(tuple(answer.split(", "))),
        ),
    )


def pick_at_random(request: Request) -> str:
    """Name anybody. This is the control's model."""
    return Random(f"{request.prompt} {request.seed} {request.index}").choice(STAFF)


async def measure(data: Path, model: Model, count: int | None) -> Outcomes:
    """Run the tree and its rivals. The ablation and the control have the tree's limit on calls."""
    # One problem at a time, so that the server reads each problem's text only once.
    run = partial(run_sweep, seeds=count or 20, jobs=1)

    def tree(label: str) -> list[Method]:
        return [Method("default", label=label)]

    rivals = ["rollouts", "best_of_k"]
    outcomes = await run(rota_task, tree("tree"), model=model, equal_cost=rivals)
    outcomes |= await run(partial(rota_task, reasons=False), tree("no reasons"), model=model)
    dice = FunctionModel(pick_at_random)
    return outcomes | await run(rota_task, tree("random steps (simulated)"), model=dice)
