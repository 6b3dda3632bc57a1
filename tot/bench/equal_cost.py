"""Plain sampling for as much as a search spent, and whether the search paid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import sub
from statistics import fmean
from typing import Any

from tot.base.stats import Estimate, mean_interval
from tot.bench.tables import show_points
from tot.bench.tallies import MethodTotals
from tot.core.usage import Usage, plural
from tot.engine.search import Search
from tot.models.prices import Tariff
from tot.problems.domain import Domain, Problem
from tot.strategies.rollouts import rollout
from tot.vote.attempts import Wave

PLAIN_METHODS = ("best_of_k", "self_consistency", "rollouts")

NO_COUNTS: dict[str, Any] = dict.fromkeys(("calls", "tokens", "nodes", "evaluations"))
"""Lifts the limits on counts, since many cheap samples may cost what few steps did."""

_GROWTH = 4  # a few samples say little about what many will cost
_SAME_COST = 0.9


def plain_method(domain: Domain, problems: Sequence[Problem]) -> str:
    """Name the way to sample plainly that suits some problems."""
    problem, task = problems[0], domain.task(problems[0].input)
    # A vote ignores checks, so it would flatter a search that has them for some problems.
    if task.anytime or (task.direct and any(_has_check(domain, each) for each in problems)):
        return "best_of_k"
    if task.direct is None or (task.verify and problem.expected is None):
        return "rollouts"
    return "best_of_k" if problem.expected is None else "self_consistency"


def _has_check(domain: Domain, problem: Problem) -> bool:
    try:
        direct = domain.task(problem.input).direct
    except Exception:  # the problem's own trial reports that
        return False
    return bool(direct and direct.check)


@dataclass(frozen=True)
class EqualCost:
    """Draws a plain method's attempts until they have cost `allowance`, to the nearest attempt.

    A `Budget` cannot do this. It admits a call only if its worst case fits, and so would leave most
    of a small allowance unused.

    Attributes:
        method: One of `PLAIN_METHODS`.
        allowance: What the search used. Its dollars count or, without any, its tokens.
        tariff: The model's price, if it is known.
        own: The strategy that the method has otherwise.
    """

    method: str
    allowance: Usage
    tariff: Tariff | None = field(repr=False)
    own: Any = field(repr=False)

    async def run(self, search: Search[Any]) -> None:
        """Draw, and then choose as the method does."""
        allowed, drawn, spent, first = self._amount(self.allowance), 0, 0.0, 0.0
        per_call = math.ceil(self.allowance.completions / max(1, self.allowance.calls)) or 1
        while allowed - spent > first / 2:
            size, before = 1, search.usage
            if drawn and self.method != "rollouts":
                room = min(allowed - spent, _GROWTH * spent)
                size = self._affordable(room, before, drawn, per_call)
            await self._draw(search, Wave(drawn, size))
            if spent == (spent := self._amount(search.usage)):
                break
            drawn += size
            per_call = max(per_call, size // max(1, search.usage.calls - before.calls))
            first = spent / drawn if self.method == "rollouts" else first or spent
        if self.method == "best_of_k":
            await search.evaluate(search.root.children)

    def _affordable(self, room: float, used: Usage, drawn: int, per_call: int) -> int:
        """Count the samples that fit in `room`, if `per_call` of them can share a prompt."""
        written: float = used.completion_tokens
        if self.allowance.cost:
            tokens = Usage(completion_tokens=used.completion_tokens)
            written = min(self.tariff(tokens) if self.tariff else math.inf, self._amount(used))
        sample, prompt = written / drawn, (self._amount(used) - written) / max(1, used.calls)
        size = 1
        while sample * (size + 0.5) + prompt * (size // per_call + 1) <= room:
            size += 1
        return size

    async def _draw(self, search: Search[Any], wave: Wave) -> None:
        if self.method == "rollouts":
            await rollout(search)
        elif search.task.anytime:  # the optimiser has its own way to draft
            await replace(self.own, k=wave.size).run(search)
        else:
            await search.expand([search.root], orders=[wave])

    def _amount(self, usage: Usage) -> float:
        return (usage.cost or 0.0) if self.allowance.cost else usage.tokens


@dataclass(frozen=True)
class Verdict:
    """Whether a search paid, against plain sampling at equal cost. `str` gives the sentence.

    Attributes:
        search: The search's label.
        plain: The plain method's.
        gain: The search's accuracy less the plain method's, on the same problems.
        spent: What the plain method spent, as a share of what the search did.
        paid: Whether the search was measurably better.
        sentence: All this in words.
    """

    search: str
    plain: str
    gain: Estimate
    spent: float
    paid: bool
    sentence: str

    def __str__(self) -> str:
        return self.sentence


def judge(search: MethodTotals, plain: MethodTotals) -> Verdict | None:
    """Compare the two on the problems that both have, if the search spent anything there."""
    if search.sums["valued"] and not search.sums["correct"] + plain.sums["correct"]:
        return None  # only a metric tells them apart, and the table has its means
    both = sorted(search.tried.keys() & plain.tried.keys())
    unit = "dollars" if search.usage.cost and plain.usage.cost else "tokens"
    ours, theirs = (each.means(unit, both) for each in (search, plain))
    if not (gain := search.less(plain)) or not sum(ours) or not sum(theirs):
        return None
    spent, outcome = sum(theirs) / sum(ours), "paid"
    if gain.high < 0:
        outcome = "did not pay"
    elif gain.low <= 0:
        outcome = "did not measurably pay"
    elif spent < _SAME_COST:
        # A search that runs until it is right has solved every problem at its own cost, and so
        # would beat even itself. It must also get more right for each dollar.
        own = _yields(search.means("correct", both), ours)
        other = _yields(plain.means("correct", both), theirs)
        if mean_interval(list(map(sub, own, other))).low <= 0:
            outcome = "solved more, but not measurably more for its cost"
    label, name = search.first.method, plain.first.method.partition(" ")[0]
    sentence = (
        f"{label} {outcome}: it is {show_points(gain)} points from {name} at equal cost, on "
        f"{plural(len(both), 'problem')}, where {name} used {spent:.0%} of its {unit}."
    )
    return Verdict(label, plain.first.method, gain, spent, outcome == "paid", sentence)


def _yields(shares: Sequence[float], costs: Sequence[float]) -> list[float]:
    """Give each problem's part in right answers for each unit of cost, by the delta method."""
    cost, rate = fmean(costs), sum(shares) / sum(costs)
    return [rate + (right - rate * own) / cost for right, own in zip(shares, costs, strict=True)]
