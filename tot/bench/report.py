"""A sweep's results, and which method to take."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from tot.base.errors import InputError
from tot.base.files import write_whole
from tot.base.stats import Estimate
from tot.base.text import snake_case
from tot.bench.equal_cost import Verdict, judge
from tot.bench.plotting import Point, check_plot, draw, render
from tot.bench.tables import as_csv, as_text, show_points
from tot.bench.tallies import MethodTotals, Row, add_up
from tot.bench.thresholds import Promise, promise
from tot.bench.trials import TRIALS_FILE, Spent, read_trials
from tot.core.usage import Usage, plural

_TITLE = "Accuracy against cost"
_NOTES_SHOWN = 8
_SAME_COST = 1.01


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """A sweep's results. `print` it for the table.

    Attributes:
        rows: One for each method.
        baseline: The method that `Row.difference` compares with.
        best: The most accurate method, and of equals the cheapest.
        choice: The cheapest method that is not measurably worse than `best`; of those that cost
            the same, to 1%, the most accurate. Never one that made no call.
        shortfall: The accuracy of `choice` less that of `best`.
        billed: What all runs in the folder really sent, graders included; None if not known.
        unsure: The most dollars that unanswered calls may have cost besides.
        missing: How many trials the cap left undone.
        notes: What the user should know about the problems, the folder and the trials.
        verdicts: With `equal_cost`, whether each search paid.
    """

    rows: Sequence[Row]
    baseline: str
    best: Row | None
    choice: Row | None
    shortfall: Estimate | None
    billed: Usage | None
    unsure: float
    missing: int
    notes: Sequence[str] = ()
    verdicts: Sequence[Verdict] = ()

    @staticmethod
    def load(path: str | PathLike[str], *, baseline: str | None = None) -> Report:
        """Add up a sweep's folder or trials file. It needs no model and none of the task's code."""
        if not (tallies := add_up(read_trials(path))):
            raise InputError(f"{path} holds no trials")
        file = Path(path) / TRIALS_FILE if Path(path).is_dir() else Path(path)
        spent = Spent.load(file.parent) if file.name == TRIALS_FILE else None
        return make_report(tallies, find_method(baseline, list(tallies)), spent)

    def __repr__(self) -> str:
        return as_text(self)

    @property
    def in_dollars(self) -> bool:
        """Whether every method has a cost above 0. If not, tokens stand in for cost."""
        return _in_dollars(self.rows)

    def threshold(self, method: str, accuracy: float = 0.9) -> float | None:
        """Return the lowest `Result.share` from which a method's answers are that accurate.

        It holds with 90% confidence, for new problems like the sweep's. None means that no share
        can promise it; `promise` says why. `method` is a label, or its first words.
        """
        return self.promise(method, accuracy).threshold

    def promise(self, method: str, accuracy: float = 0.9) -> Promise:
        """Return `threshold` with the part of the problems that it passes, and a sentence."""
        rows = {row.method: row for row in self.rows}
        row = rows[find_method(method, list(rows), "the method")]
        return promise(row.method, row.by_share, row.problems, accuracy)

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write the rows as CSV."""
        write_whole(Path(path), as_csv(self))

    def plot(self, path: str | PathLike[str], *, title: str = _TITLE) -> None:
        """Draw accuracy against cost, as PNG or SVG. This needs the `plot` extra.

        For votes, a second panel has accuracy against the part of the problems that is answered.
        """
        write_whole(Path(path), as_picture(self, path, title))


def as_picture(report: Report, path: str | PathLike[str], title: str = _TITLE) -> bytes:
    """Return the content of a plot that is to have this name."""
    check_plot(path)
    models = list(dict.fromkeys(map(_models, report.rows)))
    points = []
    for row in report.rows:
        if row.accuracy and (cost := _price(row, report.in_dollars)):
            kind = "Baseline" if row.is_baseline else "Search"
            label = row.method.removesuffix(f" ({row.model})")
            group = _models(row) if len(models) > 1 else kind
            points.append(Point(label, cost, row.accuracy, group=group))
    if not points:
        raise InputError("there is nothing to plot: no graded trial used any tokens")
    problems = max(row.problems for row in report.rows)
    repeats = max(-(-row.trials // max(row.problems, 1)) for row in report.rows)
    facts = [plural(problems, "problem"), plural(repeats, "seed")]
    if len(models) == 1:
        facts = models + facts
    subtitle = ", ".join(facts) + "."
    if report.choice is not None and len(points) > 1:
        subtitle += f" Cheapest not measurably worse than the best: {report.choice.method}."
    unit = "Dollars" if report.in_dollars else "Tokens"
    curves = {
        row.method: [(each.answered, each.accuracy) for each in row.by_share]
        for row in report.rows
        if len(row.by_share) > 1
    }
    return render(draw(points, title, subtitle, f"{unit} per problem", curves=curves), path)


def find_method(asked: str | None, labels: Sequence[str], what: str = "the baseline") -> str:
    """Return the label that is, or first starts with the words, `asked`; by default the first."""
    if asked is None or asked in labels:
        return asked or labels[0]
    start = " ".join(snake_case(asked).split()) + " "
    for label in labels:
        if f"{snake_case(label)} ".startswith(start):
            return label
    raise InputError(f"{what} {asked!r} is not among the methods: {', '.join(labels)}")


def make_report(
    tallies: Mapping[str, MethodTotals],
    baseline: str,
    spent: Spent | None,
    missing: int = 0,
    notes: Sequence[str] = (),
) -> Report:
    """Work out the figures, and which method to take."""
    rows = [tally.row(tallies.get(baseline)) for tally in tallies.values()]
    in_dollars = _in_dollars(rows)
    graded = [row for row in rows if row.accuracy]
    # A method that made no call is no way to use a model, however cheap it is.
    called = [row for row in graded if row.calls]
    by_cost = sorted(called or graded, key=lambda row: _price(row, in_dollars))
    best = max(by_cost, key=_accuracy, default=None)
    choice = shortfall = None
    if called and best and _accuracy(best):
        gaps = {row.method: tallies[row.method].less(tallies[best.method]) for row in by_cost}
        good = [r for r in by_cost if r is best or ((gap := gaps[r.method]) and gap.high >= 0)]
        limit = _SAME_COST * _price(good[0], in_dollars)
        choice = max((row for row in good if _price(row, in_dollars) <= limit), key=_accuracy)
        shortfall = gaps[choice.method]
    pairs = ((tallies.get(each.first.equal_cost_of or ""), each) for each in tallies.values())
    verdicts = [judge(search, plain) for search, plain in pairs if search]
    return Report(
        rows=rows,
        baseline=baseline,
        best=best,
        choice=choice,
        shortfall=shortfall,
        billed=spent.billed if spent else None,
        unsure=spent.unsure if spent else 0.0,
        missing=missing,
        notes=[*notes, *_cascade_notes(rows, tallies), *_trial_notes(tallies)],
        verdicts=list(filter(None, verdicts)),
    )


def _cascade_notes(rows: Sequence[Row], tallies: Mapping[str, MethodTotals]) -> Iterator[str]:
    """Say whether each cascade pays, against the cheapest method on its second model alone."""
    for row in (each for each in rows if each.escalates_to and each.trials):
        rivals = [
            r for r in rows if r.model == row.escalates_to and r.trials and not r.escalates_to
        ]
        alone = min(rivals, key=lambda each: each.cost or 0.0, default=None)
        if alone is None:
            yield f'To see whether {row.method} pays, add "cot model={row.escalates_to}".'
        elif row.cost is None or not alone.cost:
            yield f"To see whether {row.method} pays, give each of its models a price."
        elif gap := tallies[row.method].less(tallies[alone.method]):
            ratio, verdict = row.cost / alone.cost, "It does not pay."
            if ratio < 1 and gap.high >= 0:
                verdict = "It pays, unless more problems show it to be worse."
            elif ratio < 1:
                verdict = "It is cheaper, and measurably worse."
            elif gap.low > 0:
                verdict = "It costs more, and is measurably better."
            yield (
                f"{row.method} costs {ratio:.2f} times as much as {alone.method}, and is "
                f"{show_points(gap)} points from it. {verdict}"
            )


def _models(row: Row) -> str:
    return f"{row.model}, then {row.escalates_to}" if row.escalates_to else row.model


def _trial_notes(tallies: Mapping[str, MethodTotals]) -> Iterator[str]:
    notes = sum((each.notes for each in tallies.values()), Counter[str]())
    kinds: dict[str, list[tuple[str, int]]] = {}  # notes that differ only in their numbers
    for note, count in sorted(notes.items(), key=lambda item: (-item[1], item[0])):
        kinds.setdefault(re.sub(r"\d+", "", note), []).append((note, count))
    commonest = list(kinds.values())
    for (note, count), *others in commonest[:_NOTES_SHOWN]:
        alike = f" ({sum(n for _, n in others):,} more with other numbers)" if others else ""
        yield f"In {plural(count, 'trial')}{alike}: {note:.400}"
    if len(commonest) > _NOTES_SHOWN:
        yield f"{TRIALS_FILE} has more notes, on fewer trials."


def _accuracy(row: Row) -> float:
    return row.accuracy.value if row.accuracy else 0.0


def _in_dollars(rows: Sequence[Row]) -> bool:
    costs = [row.cost for row in rows if row.calls]
    return bool(costs) and all(costs)


def _price(row: Row, in_dollars: bool) -> float:
    return (row.cost or 0.0) if in_dollars else row.tokens
