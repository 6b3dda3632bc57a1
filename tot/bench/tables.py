"""A report as text and as CSV."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from tot.base.outputs import csv_text
from tot.base.stats import Estimate
from tot.base.text import printable
from tot.bench.tallies import Row
from tot.bench.thresholds import Cutoff, show_share
from tot.core.usage import format_dollars, plural
from tot.problems.keys import FIELD

if TYPE_CHECKING:
    from tot.bench.report import Report

_NOTHING = "-"
_ALWAYS = ("Trials", "Errors")
_CUTOFFS = 5


def as_text(report: Report, width: float = math.inf) -> str:
    """Write the table, in several parts if it is wider than `width`, and what follows from it."""
    columns = [
        [
            heading,
            *(cell(row) if row.trials or heading in _ALWAYS else _NOTHING for row in report.rows),
        ]
        for heading, cell in _columns(report).items()
    ]
    labels = ["Method", *(row.method for row in report.rows)]
    parts = [lay_out(labels, columns, width)] if report.rows else []
    if steps := sorted({step for row in report.rows for step in row.failed_steps}):
        rows = [row for row in report.rows if row.failed_steps]
        counts = [[f"Step {s}", *(str(row.failed_steps.get(s, 0)) for row in rows)] for s in steps]
        parts.append(lay_out(["Searches lost at", *(row.method for row in rows)], counts, width))
    if fields := [name for name in _score_names(report) if name.startswith(FIELD)]:
        means = [[n.removeprefix(FIELD), *(_score(n, row) for row in report.rows)] for n in fields]
        parts.append(lay_out(["Right, by field", *labels[1:]], means, width))
    if shown := [(row.method, cut) for row in report.rows for cut in _some(row.by_share)]:
        columns = [
            ["Share at least", *(show_share(cut.share) for _, cut in shown)],
            ["Answered %", *(f"{100 * cut.answered:.1f}" for _, cut in shown)],
            ["Right %", *(f"{100 * cut.accuracy:.1f}" for _, cut in shown)],
        ]
        parts.append(lay_out(["By confidence", *(method for method, _ in shown)], columns, width))
    return "\n\n".join([*parts, printable("\n".join(_findings(report)))])


def _some(curve: Sequence[Cutoff]) -> list[Cutoff]:
    """Pick a few cutoffs, evenly from the first to the last. A lone one says nothing new."""
    places = {round(step * (len(curve) - 1) / (_CUTOFFS - 1)) for step in range(_CUTOFFS)}
    return [curve[place] for place in sorted(places)] if len(curve) > 1 else []


def is_by_metric(report: Report) -> bool:
    """Tell whether the methods are judged by a metric alone, with nothing to solve."""
    return report.choice is None and any(row.value is not None for row in report.rows)


def lay_out(labels: Sequence[str], columns: Sequence[Sequence[str]], width: float) -> str:
    """Align columns, whose first cells are headings. No figure is ever cut to fit."""
    first, *rest = (_pad(cells, left=cells is labels) for cells in (labels, *columns))
    blocks = [first]
    for cells in rest:
        if blocks[-1] is not first and cell_len(f"{blocks[-1][0]}  {cells[0]}") > width:
            blocks.append(first)
        blocks[-1] = [f"{line}  {cell}" for line, cell in zip(blocks[-1], cells, strict=True)]
    return "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks)


def _pad(cells: Sequence[str], *, left: bool) -> list[str]:
    heading, *body = (" ".join(printable(cell).split()) for cell in cells)
    size = max(map(cell_len, [heading, *body]))
    spaced = ((cell, " " * (size - cell_len(cell))) for cell in (heading, "-" * size, *body))
    return [cell + space if left else space + cell for cell, space in spaced]


def _columns(report: Report) -> dict[str, Callable[[Row], str]]:
    columns: dict[str, Callable[[Row], str]] = {"Trials": lambda row: f"{row.trials:,}"}
    if not is_by_metric(report):
        columns["Solved % (95%)"] = lambda row: _interval(row.accuracy, ".1f", ".0f", "-")
        columns["Any right %"] = lambda row: f"{100 * row.any_correct:.1f}"
        if len(report.rows) > 1:
            columns[f"vs {report.baseline}"] = lambda row: show_points(row.difference)
    for name in _score_names(report):
        if not name.startswith(FIELD):
            columns[f"{name} (mean)"] = partial(_score, name)
    if any(row.value is not None for row in report.rows):
        columns["Value (mean)"] = lambda row: _NOTHING if row.value is None else f"{row.value:,.6g}"
        columns["Evaluations"] = lambda row: f"{row.evaluations:,.1f}"
    if any(row.escalates_to or row.escalated for row in report.rows):
        columns["Escalated %"] = lambda row: f"{100 * row.escalated:.1f}"
    columns["Calls"] = lambda row: f"{row.calls:,.1f}"
    columns["Tokens"] = lambda row: f"{'~' if row.estimated else ''}{row.tokens:,.0f}"
    if any(row.cost for row in report.rows):
        columns["Cost"] = lambda row: _dollars(row.cost)
        columns["Per solved"] = lambda row: _dollars(row.cost_per_solved if row.cost != 0 else 0)
    columns["Seconds"] = lambda row: f"{row.seconds:,.2f}{'*' if row.warm else ''}"
    columns["Unparsed"] = lambda row: f"{row.unparsed:,}"
    columns["Errors"] = lambda row: f"{row.errors:,}"
    return columns


def _findings(report: Report) -> Iterator[str]:
    best, choice = report.best, report.choice
    if best is None:
        yield "No trial has been graded."
    elif is_by_metric(report):
        yield "Value is the task's own metric. A trial that found no answer has none."
    elif not best.calls:
        yield "No method made a call, so none is recommended."
    elif choice is None:
        yield "No method solved any problem."
    elif len(report.rows) > 1:
        yield f"Cheapest method not measurably worse than the best: {choice.method}"
        if choice is not best:
            yield (
                f"  It is {show_points(report.shortfall)} points from the best, {best.method}. "
                "More problems narrow that range."
            )
    yield from map(str, report.verdicts)
    if report.rows:
        yield "Calls, tokens and cost are per problem, as if nothing had been cached."
    if any(row.warm for row in report.rows):
        yield "* Some replies came from the cache, so a first run takes longer."
    if any(row.estimated for row in report.rows):
        yield "~ Some token counts are estimates: of cancelled calls, or the server gave none."
    for row in report.rows:
        if row.failed_calls:
            yield f"{row.method}: {plural(row.failed_calls, 'call')} failed, each costing a branch."
        if row.outages:
            yield (
                f"{row.method}: an outage cost {plural(row.outages, 'trial')} some calls, so these "
                "figures may be off. A rerun runs them again."
            )
        if row.errors:
            yield (
                f"{row.method}: {plural(row.errors, 'trial')} failed and did not count; a rerun "
                f"tries again. The first: {row.first_error!s:.300}"
            )
    if report.billed is not None:
        more = f", and at most {format_dollars(report.unsure)} for calls that were cut off"
        yield f"Really billed in this folder: {report.billed}{more if report.unsure else ''}."
    if report.missing:
        yield f"The cap left {plural(report.missing, 'trial')} undone. Raise it to go on."
    yield from (f"Note: {note}" for note in report.notes)


def _interval(estimate: Estimate | None, middle: str, ends: str, between: str) -> str:
    if estimate is None:
        return _NOTHING
    value, low, high = (100 * each for each in estimate)
    return f"{value:{middle}} ({low:{ends}}{between}{high:{ends}})"


def show_points(estimate: Estimate | None) -> str:
    """Write a difference in percentage points, with its interval."""
    return _interval(estimate, "+z.1f", "+z.0f", " to ")


def _dollars(amount: float | None) -> str:
    return _NOTHING if amount is None else format_dollars(amount)


def _score(name: str, row: Row) -> str:
    return f"{row.scores[name]:,.3f}" if name in row.scores else _NOTHING


def _score_names(report: Report) -> list[str]:
    return list(dict.fromkeys(name for row in report.rows for name in row.scores))


def as_csv(report: Report) -> str:
    """Write one line for each method. Shares run from 0 to 1, and an unknown is an empty cell."""
    steps = sorted({step for row in report.rows for step in row.failed_steps})
    records = []
    for row in report.rows:
        record: dict[str, Any] = {}
        for name, value in vars(row).items():
            if name in ("accuracy", "difference"):
                names = name, f"{name}_low", f"{name}_high"
                record.update(zip(names, value or (None, None, None), strict=True))
            elif name == "scores":
                record.update({f"score_{each}": value.get(each) for each in _score_names(report)})
            elif name == "failed_steps":
                record.update({f"failed_at_step_{step}": value.get(step, 0) for step in steps})
            elif name != "by_share":
                record[name] = value if row.trials or not isinstance(value, float) else None
        records.append(record)
    lines = [*records[:1], *(record.values() for record in records)]
    return csv_text(map(_cell, line) for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:z.8g}"
    return "" if value is None else str(value)
