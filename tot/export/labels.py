"""The words that every view uses for a node and for a vote."""

from typing import Any, NamedTuple

from tot.base.text import printable
from tot.core.tree import DropReason, Node
from tot.core.usage import plural
from tot.engine.record import SearchRecord

DROPPED: dict[DropReason, str] = {
    "outranked": "outranked",
    "threshold": "below threshold",
    "rejected": "failed the check",
    "depth": "out of depth",
    "failed": "call failed",
    "closed": "closed",
}
CANDIDATE_KINDS = ("draft", "revision", "merge", "step", "repair")


class Reason(NamedTuple):
    """An explanation, and the id of the node that it compares with."""

    text: str
    rival: int | None = None


def format_votes(count: float) -> str:
    """Show a count of votes. Votes that are weighted by scores are not whole."""
    return f"{count:.2g}" if 0 < count < 0.01 else f"{count:,.2f}".rstrip("0").rstrip(".")


def format_value(metric: float | None) -> str:
    """Show a metric in the user's units."""
    return "failed" if metric is None else f"{metric:,.8g}"


def describe_value(best: Node[Any], root: Node[Any]) -> str:
    """Say how far the metric has come, as in `0.4, from 1.2 at the start`."""
    if best is root:
        return f"{format_value(best.metric)}, that of the start"
    start = "" if root.metric is None else f", from {format_value(root.metric)} at the start"
    return format_value(best.metric) + start


def describe_answer_value(result: SearchRecord) -> str:
    """Say the same of a run's answer, by the fresh measurements if there are any."""
    if result.measurement is None or not result.measurement.count:
        return describe_value(result.best, result.nodes[0])
    value, start = format_value(result.value), result.measurement.start
    if result.best.parent is None:
        return f"{value}, that of the start"
    return value if start is None else f"{value}, from {format_value(start)} at the start"


def describe_gain(result: SearchRecord) -> str | None:
    """Say how much better than the start the answer is, and how surely; None if not measured."""
    if result.measurement is None or (gain := result.gain) is None:
        return None
    count, examples = result.measurement.count, result.measurement.examples
    if gain.value == gain.low == gain.high == 0:
        return "No measurable gain" + ("; the start is kept" if result.best.parent is None else "")
    if gain.low == gain.high and not examples:
        return f"Gain: {gain.value:+,.8g} (the values repeat)"
    value, low, high = (f"{float(f'{each:.3g}'):+,.12g}" for each in gain)
    basis = f"in {plural(count, 'repeat')}"
    if examples:
        basis = f"on {plural(count, 'held-out example')}"
    doubt = ", which may be chance" if gain.low <= 0 < gain.value else ""
    return f"Gain: {value} (95%: {low} to {high}) {basis}{doubt}"


def describe_effort(result: SearchRecord, node: Node[Any]) -> str | None:
    """Say how often the metric ran on a node, as in `12 examples`; None for a single plain run."""
    if result.measurement and result.measurement.examples and node.evaluations:
        return plural(node.evaluations, "example")
    if node.metric is not None and node.evaluations > 1:
        return plural(node.evaluations, "evaluation")
    return None


def describe_vote(result: SearchRecord) -> str | None:
    """Say what the winner got, as in `3 of 4 votes (75%)`; None if there was no vote."""
    if result.share is None:
        return None
    votes, total = next(iter(result.tally.values())), result.total_votes
    return f"{format_votes(votes)} of {format_votes(total)} votes ({result.share:.0%})"


def tally_lines(result: SearchRecord, most: int, width: int) -> list[str]:
    """List the leading answers with their votes, as in `18: 3`."""
    tally = list(result.tally.items())
    lines = [f"{one_line(answer, width)}: {format_votes(votes)}" for answer, votes in tally[:most]]
    return [*lines, f"{len(tally) - most:,} more"] if len(tally) > most else lines


def one_line(text: object, width: int) -> str:
    """Fit any text on one harmless line, in time that does not depend on its length."""
    text = str(text)
    window = 4 * width + 100
    line = " ".join(printable(text[:window]).split())
    return line if len(line) <= width and len(text) <= window else line[: width - 1] + "…"
