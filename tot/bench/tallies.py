"""Each method's figures, added up trial by trial."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from tot.base.stats import Estimate, accuracy, difference
from tot.bench.thresholds import Cutoff, cutoffs
from tot.bench.trials import Trial
from tot.core.usage import Usage

_MOST_NOTES = 1000
_SUMMED = (
    *("correct", "seconds", "warm", "unparsed", "failed_calls", "outage"),
    *("escalated", "value", "evaluations"),
)
_BY_PROBLEM = {
    "correct": attrgetter("correct"),
    "any_correct": attrgetter("any_correct"),
    "tokens": attrgetter("usage.tokens"),
    "dollars": attrgetter("usage.cost"),
}


@dataclass(frozen=True, kw_only=True)
class Row:
    """One method's figures. Means are per trial, as if uncached, and leave errors out.

    Attributes:
        method: Its label.
        model: Its model's name.
        is_baseline: Whether it answers without a tree.
        problems: How many problems have a graded trial.
        trials: How many trials were graded.
        accuracy: The share of problems whose one returned answer is right; None with no trial.
        any_correct: The share of problems where any candidate is right.
        difference: Its accuracy less the baseline's, on the problems that both have.
        calls: Mean calls.
        tokens: Mean tokens.
        cost: Mean dollars; None without a price.
        cost_per_solved: Dollars for each right answer; None without a price or a right answer.
        seconds: Mean time.
        warm: Some replies came from the cache, so a first run takes longer than `seconds`.
        estimated: Some token counts are estimates.
        scores: The means of the grader's finer measures. No answer scores 0.
        unparsed: Replies that were empty or unreadable, in all.
        failed_calls: Calls that failed for good within graded trials.
        outages: Graded trials that lost calls to an outage, and that a rerun runs again.
        errors: Trials that failed, and that a rerun tries again.
        first_error: Why the first of them failed.
        failed_steps: How many searches lost their last chance at each step.
        escalates_to: The model that its `escalate` names, if any.
        escalated: The share of trials that a cascade's second model answered.
        value: The mean metric of the trials that have one, in the task's own units; else None.
        evaluations: Mean evaluations.
        by_share: For a vote, from the highest share down: the `share`, the part of the problems
            that are `answered` at that share or more, and the `accuracy` of those answers.
    """

    method: str
    model: str
    is_baseline: bool
    problems: int
    trials: int
    accuracy: Estimate | None
    any_correct: float
    difference: Estimate | None
    calls: float
    tokens: float
    cost: float | None
    cost_per_solved: float | None
    seconds: float
    warm: bool
    estimated: bool
    scores: Mapping[str, float]
    unparsed: int
    failed_calls: int
    errors: int
    first_error: str | None
    failed_steps: Mapping[int, int]
    outages: int = 0
    escalates_to: str | None = None
    escalated: float = 0.0
    value: float | None = None
    evaluations: float = 0.0
    by_share: Sequence[Cutoff] = ()


class MethodTotals:
    """Running totals for one method. They grow with the problems, not with the trials."""

    def __init__(self, first: Trial) -> None:
        self.first = first
        self.first_error: str | None = None
        self.usage = Usage()
        self.tried = Counter[str]()
        self.sums = Counter(errors=0)
        self.notes = Counter[str]()
        self._by_problem = defaultdict[str, Counter[str]](Counter)
        self._scores, self._scored = Counter[str](), Counter[str]()
        self._failed_steps = Counter[int]()
        self._votes = Counter[tuple[str, float, bool]]()

    def add(self, trial: Trial) -> None:
        """Count one trial."""
        for note in trial.notes:
            if note in self.notes or len(self.notes) < _MOST_NOTES:
                self.notes[note] += 1
        if trial.correct is None:
            self.sums["errors"] += 1
            self.first_error = self.first_error or trial.error
            return
        self.tried[trial.problem] += 1
        self.usage += trial.usage
        self.sums.update({name: getattr(trial, name) or 0 for name in _SUMMED})
        self.sums.update(unanswered=trial.answer is None, valued=trial.value is not None)
        for name, read in _BY_PROBLEM.items():
            self._by_problem[name][trial.problem] += read(trial) or 0
        self._scores.update(trial.scores)
        self._scored.update(list(trial.scores))
        if trial.failed_step is not None:
            self._failed_steps[trial.failed_step] += 1
        if trial.share is not None and trial.answer is not None:
            self._votes[trial.problem, trial.share, trial.correct] += 1

    def means(self, name: str, problems: Sequence[str]) -> list[float]:
        """Return each problem's mean of `correct`, `any_correct`, `tokens` or `dollars`."""
        return [self._by_problem[name][problem] / self.tried[problem] for problem in problems]

    def less(self, other: MethodTotals) -> Estimate | None:
        """Estimate this accuracy less the other's, on the problems that both have."""
        if not (both := sorted(self.tried.keys() & other.tried.keys())):
            return None
        ours, theirs = (sum(each.tried[problem] for problem in both) for each in (self, other))
        return difference(self.means("correct", both), other.means("correct", both), (ours, theirs))

    def row(self, baseline: MethodTotals | None) -> Row:
        """Work out the figures."""
        problems, trials, sums = sorted(self.tried), self.tried.total(), self.sums
        cost, divisor = self.usage.cost, max(trials, 1)
        solved, blanks = sums["correct"], sums["unanswered"]
        # Repeats are not independent, so those of one problem weigh 1 together.
        votes = ((s, right, n / self.tried[p]) for (p, s, right), n in self._votes.items())
        return Row(
            method=self.first.method,
            model=self.first.model,
            is_baseline=self.first.is_baseline,
            problems=len(problems),
            trials=trials,
            accuracy=accuracy(self.means("correct", problems), trials) if trials else None,
            any_correct=sum(self.means("any_correct", problems)) / max(len(problems), 1),
            difference=self.less(baseline) if baseline and baseline is not self else None,
            calls=self.usage.calls / divisor,
            tokens=self.usage.tokens / divisor,
            cost=None if cost is None else cost / divisor,
            cost_per_solved=cost / solved if cost is not None and solved else None,
            seconds=sums["seconds"] / divisor,
            warm=sums["warm"] > 0,
            estimated=self.usage.estimated,
            scores={name: self._scores[name] / (n + blanks) for name, n in self._scored.items()},
            unparsed=sums["unparsed"],
            failed_calls=sums["failed_calls"],
            outages=sums["outage"],
            errors=sums["errors"],
            first_error=self.first_error,
            failed_steps=dict(sorted(self._failed_steps.items())),
            escalates_to=self.first.escalates_to,
            escalated=sums["escalated"] / divisor,
            value=sums["value"] / sums["valued"] if sums["valued"] else None,
            evaluations=sums["evaluations"] / divisor,
            by_share=cutoffs(votes, len(problems)),
        )


def add_up(trials: Iterable[Trial]) -> dict[str, MethodTotals]:
    """Return each method's totals, in the order that the methods were given."""
    totals: dict[str, MethodTotals] = {}
    for trial in trials:
        if trial.method not in totals:
            totals[trial.method] = MethodTotals(trial)
        totals[trial.method].add(trial)
    return dict(sorted(totals.items(), key=lambda item: item[1].first.position))
