"""Results for people or as JSON, and the rows again with their answers."""

import argparse
import json
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import islice
from typing import Any, TypeAlias

from tot.base.errors import InputError
from tot.base.outputs import csv_text, write_output
from tot.base.text import printable
from tot.cli.console import Status, complain, tell
from tot.cli.solve.entries import ProblemEntry, as_text
from tot.core.usage import Usage, plural
from tot.engine.cap import CapReached
from tot.export.labels import describe_answer_value, describe_effort, describe_gain, format_value
from tot.export.saved import plain_output
from tot.export.values import Metrics
from tot.reading import Record
from tot.result import VIEW_BY_SUFFIX, Result

_ANSWERS_SHOWN = 5
_FIELDS_SHOWN = 8
_COPIED_TO_JSON = (
    *("verified", "notes", "unparsed", "empty", "truncated", "failed", "model", "strategy"),
    *("seed", "share", "answered_by", "escalation", "value", "evaluations"),
)
_ENDINGS = {
    "solved": "",
    "exhausted": "the search ran out of states to try",
    "budget": "the budget ran out",
    "interrupted": "the search was stopped",
}


_Column: TypeAlias = tuple[int | str, str]
"""A column's place or kind, and its heading, which another column may have too."""


class Reporter:
    """Saves and prints the entries in their order, and keeps the totals."""

    def __init__(self, args: argparse.Namespace, entries: Sequence[ProblemEntry]) -> None:
        self.entries = entries
        self.status = Status.ANSWERED
        self._args = args
        self._answers: dict[ProblemEntry, dict[_Column, Any]] = {}  # for --csv
        self._several = len(entries) > 1
        self._reported = self._answered = 0
        self._usage = self._billed = Usage()

    @property
    def is_behind(self) -> bool:
        """Whether the next entry to report has ended."""
        return self._reported < len(self.entries) and self.entries[self._reported].has_ended

    def catch_up(self) -> None:
        """Report entries, up to the first that has not ended."""
        while self.is_behind:
            entry = self.entries[self._reported]
            self._reported += 1
            self._add(entry)
            entry.result = entry.error = None  # a long file must not keep every tree in memory

    def _add(self, entry: ProblemEntry) -> None:
        """Save first: a reader who has gone away must not cost the file."""
        result, delivered = entry.result, dict[str, str]()
        if result is not None and entry.save is not None:
            with self._reporting_faults():
                view = VIEW_BY_SUFFIX.get(entry.save.suffix.lower(), "json")
                write_output(entry.save, getattr(result, f"to_{view}")())
        if result is not None and entry.problem is not None:
            with self._reporting_faults():
                delivered.update(self._args.domain.deliver(entry.problem, result))
        status = entry.status
        if self._args.csv and result is not None and status is Status.ANSWERED:
            if _is_unfinished(result):
                status = Status.FAILED if result.failed else Status.NO_ANSWER
                tell(f"{_label(entry)}left empty: a limit or a failed call cut its vote short")
            else:
                self._answers[entry] = _answer_cells(result)
        self.status = max(self.status, status)
        self._answered += status is Status.ANSWERED
        if result is not None:
            self._usage += result.usage
            self._billed += result.billed
        if self._args.json:
            print(json.dumps(_as_object(entry) | delivered, default=str), flush=True)
        elif self._args.csv and self._several:
            pass  # the file has the answers
        elif result is not None and (entry.error is None or len(result.nodes) > 1):
            label = f"[{entry.problem.id}] " if self._several and entry.problem else ""
            text = label + "\n".join(_describe(result, delivered)) + "\n" * self._several
            print(printable(text), flush=True)
        _explain(entry, several=self._several)

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            complain(error)
            self.status = max(self.status, Status.BAD_INPUT)

    def finish(self) -> None:
        """Report what is left, with the best so far of a stopped search, and then the totals."""
        left = self.entries[self._reported :]
        for entry in left:
            if entry.has_ended:
                self._add(entry)
        if (
            self._args.csv and self._answered
        ):  # a run that failed at once leaves an earlier one's file
            with self._reporting_faults():
                write_output(self._args.csv, _as_csv(self.entries, self._answers))
                tell(f"Wrote {self._args.csv}")
        if untried := sum(not entry.has_ended for entry in left):
            tell(f"Not started: {plural(untried, 'problem')}.")
        if self._several:
            head = f"Answered {self._answered:,} of {plural(len(self.entries), 'problem')}."
            text = f"{head}\nUsed:    {self._usage}\nBilled:  {self._billed}"
            (tell if self._args.json else print)(text)


def show_inputs(entries: Sequence[ProblemEntry], *, as_json: bool) -> Status:
    """Print how the input was understood, without any answer key."""
    problems = [entry.problem for entry in entries if entry.problem and entry.error is None]
    if as_json:
        understood = {
            "inputs": [problem.input for problem in problems],
            "ids": [problem.id for problem in problems],
            "errors": [entry.cause for entry in entries if entry.error is not None],
        }
        print(json.dumps(understood, default=str))
    else:
        for problem in problems:
            label = f"[{problem.id}] " if problem.id else ""
            print(printable(label + json.dumps(problem.input, ensure_ascii=False, default=str)))
    for entry in entries:
        _explain(entry, several=len(entries) > 1)
    return max(
        (entry.status for entry in entries if entry.error is not None), default=Status.ANSWERED
    )


def _explain(entry: ProblemEntry, *, several: bool) -> None:
    if entry.error is not None and not isinstance(entry.error, CapReached):
        complain(f"{_label(entry) if several else ''}{entry.cause}")


def _label(entry: ProblemEntry) -> str:
    return f"problem {entry.problem.id}: " if entry.problem and entry.problem.id else ""


def _as_object(entry: ProblemEntry) -> dict[str, Any]:
    problem, result = entry.problem, entry.result
    fields = {
        "id": problem and problem.id,
        "input": problem and problem.input,
        "answer": result and result.answer,
        "stop_reason": result.stop_reason if result else None,
        "error": entry.cause,
        "usage": _counts(result.usage if result else Usage()),
        "billed": _counts(result.billed if result else Usage()),
    }
    if result is None:
        return fields
    fresh = result.measurement
    return fields | {
        **{name: getattr(result, name) for name in _COPIED_TO_JSON},
        "usage_by_purpose": {name: _counts(used) for name, used in result.usage_by_purpose.items()},
        "steps": [thought.text for thought in result.path],
        "tally": dict(result.tally),
        "output": plain_output(result),
        "shares": dict(result.shares),
        "start_value": fresh.start if fresh and fresh.count else result.nodes[0].metric,
        "gain": result.gain and result.gain._asdict(),
        "failed_candidates": len(Metrics(result).failed),
        "nodes": len(result.nodes),
        "seconds": round(result.seconds, 3),
    }


def _counts(usage: Usage) -> dict[str, Any]:
    return {**asdict(usage), "tokens": usage.tokens}


def _describe(result: Result, delivered: Mapping[str, str]) -> Iterator[str]:
    if result.title:
        yield textwrap.shorten(result.title[:1000], 200, placeholder=" ...")
    if result.path and result.answer is None:
        yield "The most promising path:"
    for number, thought in enumerate(result.path if result.value is None else (), 1):
        yield _hang(f"{number:>3}. ", thought.text)
    for number, node in enumerate(() if result.value is None else result.best.lineage, 1):
        line = f"{number:>3}. {node.thought.kind or 'step'}: {format_value(node.metric)}"
        yield f"{line} ({effort})" if (effort := describe_effort(result, node)) else line
    if isinstance(grid := result.draw(result.state), list):
        yield ""
        yield from ("     " + " ".join(cell.strip() or "." for cell in row) for row in grid)
    yield ""
    ending = _ENDINGS[result.stop_reason]
    if result.stop_reason == "exhausted" and len(result.nodes) == 1 and result.unparsed:
        ending = "nothing could be read from the model's replies; --save keeps them for `tot view`"
    if result.answer is None:
        yield f"No solution found: {ending}."
        yield from _labelled(delivered)
        yield from _candidates(result)
    else:
        # The diff of a file says more than all of its lines.
        shown = {} if "diff" in delivered else {"answer": result.answer}
        yield from _labelled({**shown, **delivered})
        if result.value is not None:
            effort = plural(result.evaluations, "evaluation")
            yield f"Value:  {describe_answer_value(result)}, after {effort}"
        if gain := describe_gain(result):
            yield gain
        yield from _candidates(result)
        if result.verified:
            yield "Verified by code."
        elif result.share == 0:
            yield "No reply named an answer, so there was no vote."
        elif ending:
            yield f"This is the best so far: {ending}."
        if result.shares:
            yield _shares(result.shares)
        elif result.share:
            yield _votes(result.tally, result.share)
        if result.escalation:
            yield f"Escalated: the answer is {result.answered_by}'s."
    yield ""
    yield from (_hang("Note:    ", note) for note in result.notes)
    yield from _accounts(result)


def _candidates(result: Result) -> Iterator[str]:
    """Say how many candidates a metric ran on, how many failed, and on how many examples."""
    failed = len(Metrics(result).failed)
    tried = Counter(node.evaluations for node in result.nodes[1:] if node.evaluations)
    if result.measurement or failed:
        yield f"Candidates: {tried.total():,}, of which {failed:,} failed."
    if result.measurement and result.measurement.examples and tried:
        counts = (f"{size:,} for {plural(tried[size], 'candidate')}" for size in sorted(tried))
        yield f"Examples: {'; '.join(counts)}."


def _labelled(texts: Mapping[str, str]) -> Iterator[str]:
    for name, text in texts.items():
        label = name.replace("_", " ").capitalize()
        yield f"{label}:" + ("\n" if "\n" in text else " ") + text.rstrip("\n")


def _votes(tally: Mapping[str, float], share: float) -> str:
    counts = [
        f"{round(votes, 2):g} for {' '.join(answer.split()):.40}"
        for answer, votes in islice(tally.items(), _ANSWERS_SHOWN)
    ]
    if more := len(tally) - len(counts):
        counts.append(f"and {plural(more, 'other answer')}")
    return f"Votes:  {'; '.join(counts)}. The winner has {share:.0%}."


def _shares(shares: Mapping[str, float]) -> str:
    lowest = sorted(shares, key=shares.__getitem__)[:_FIELDS_SHOWN]
    parts = [f"{' '.join(name.split()):.40} {shares[name]:.0%}" for name in lowest]
    if more := len(shares) - len(parts):
        parts.append(f"and {more:,} more, none of them lower")
    return f"Shares: {'; '.join(parts)}."


def _accounts(result: Result) -> Iterator[str]:
    size = plural(len(result.nodes), "node")
    yield f"Search:  {size} in {result.seconds:.1f} s, on {result.model}, seed {result.seed}"
    yield f"Used:    {result.usage}"
    for purpose, usage in result.usage_by_purpose.items():
        if usage.calls:
            yield f"         to {purpose}: {usage}"
    if result.billed != result.usage:
        yield f"Billed:  {result.billed}; the rest came from the cache"
    yield (
        f"Replies: {result.usage.completions:,}, of which {result.unparsed:,} unparsed, "
        f"{result.empty:,} empty and {result.truncated:,} cut off; "
        f"{plural(result.failed, 'failed call')}"
    )


def _hang(lead: str, text: str) -> str:
    return lead + textwrap.indent(text.strip(), " " * len(lead)).lstrip()


def _is_unfinished(result: Result) -> bool:
    """Tell whether a search was stopped, or its vote lacks samples that a rerun could get."""
    lacks_samples = result.stop_reason == "budget" or (result.failed > 0 and not result.escalation)
    return result.stop_reason == "interrupted" or (result.share is not None and lacks_samples)


def _answer_cells(result: Result) -> dict[_Column, Any]:
    output = plain_output(result)
    fields = output.items() if isinstance(output, dict) else ()
    return {
        ("vote", "answer"): result.answer,
        ("vote", "share"): None if result.share is None else round(result.share, 4),
        **{("field", name): value for name, value in fields},
    }


def _as_csv(
    entries: Sequence[ProblemEntry], answers: Mapping[ProblemEntry, Mapping[_Column, Any]]
) -> str:
    """Put each row's own cells before its answer's. A heading of ours never hides a user's."""
    rows = [_own_cells(entry.row) for entry in entries]
    own = dict.fromkeys(column for row in rows for column in row)
    # A spreadsheet may leave an empty column at the left of its table.
    columns = [column for column in own if column[1] or any(row.get(column) for row in rows)]
    header = [heading for _, heading in columns]
    for kind, name in dict.fromkeys(column for cells in answers.values() for column in cells):
        columns.append((kind, name))
        while name.casefold() in map(str.casefold, header):
            name = f"tot_{name}"
        header.append(name)
    for entry, row in zip(entries, rows, strict=True):
        row.update(answers.get(entry, {}))
    return csv_text([header, *([as_text(row.get(column)) for column in columns] for row in rows)])


def _own_cells(record: Record | None) -> dict[_Column, Any]:
    if record is None:
        return {}
    if record.header:
        return dict(zip(enumerate(record.header), record.cells, strict=True))
    fields = record.value if isinstance(record.value, dict) else {"input": record.value}
    named = {} if record.key is None else {"id": record.key}
    return {(0, name): value for name, value in (named | fields).items()}
