"""Results on stdout, for people or as JSON."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from tot.base.errors import InputError
from tot.base.text import printable
from tot.cli.console import Status, complain, tell
from tot.cli.solve.jobs import Job
from tot.core.usage import Usage, plural
from tot.result import Result

_ENDINGS = {
    "solved": "",
    "exhausted": "the search ran out of states to try",
    "budget": "the budget ran out",
    "interrupted": "the search was stopped",
}


class Report:
    """Saves and prints each job as it is handed over, and keeps the totals."""

    def __init__(self, *, as_json: bool, several: bool) -> None:
        self.status = Status.ANSWERED
        self._as_json = as_json
        self._several = several
        self._count = self._answered = 0
        self._usage = self._billed = Usage()

    def add(self, job: Job) -> None:
        """Save first: a reader who has gone away must not cost the file."""
        result = job.result
        if result is not None and job.save is not None:
            try:
                result.save(job.save)
            except InputError as error:
                complain(error)
                self.status = max(self.status, Status.BAD_INPUT)
        self.status = max(self.status, job.status)
        self._count += 1
        if result is not None:
            self._answered += result.answer is not None
            self._usage += result.usage
            self._billed += result.billed
        if self._as_json:
            print(json.dumps(_as_object(job), default=str), flush=True)
        elif result is not None and (job.error is None or len(result.nodes) > 1):
            label = f"[{job.problem.id}] " if self._several and job.problem else ""
            text = label + "\n".join(_describe(result)) + "\n" * self._several
            print(printable(text), flush=True)
        _explain(job, several=self._several)

    def finish(self) -> None:
        """Print the totals of several problems."""
        if self._several:
            head = f"Answered {self._answered:,} of {plural(self._count, 'problem')}."
            text = f"{head}\nUsed:    {self._usage}\nBilled:  {self._billed}"
            (tell if self._as_json else print)(text)


def show_inputs(jobs: Sequence[Job], *, as_json: bool) -> Status:
    """Print how the input was understood, without any answer key."""
    problems = [job.problem for job in jobs if job.problem and job.error is None]
    if as_json:
        understood = {
            "inputs": [problem.input for problem in problems],
            "ids": [problem.id for problem in problems],
            "errors": [job.cause for job in jobs if job.error is not None],
        }
        print(json.dumps(understood, default=str))
    else:
        for problem in problems:
            label = f"[{problem.id}] " if problem.id else ""
            print(printable(label + json.dumps(problem.input, ensure_ascii=False, default=str)))
    for job in jobs:
        _explain(job, several=len(jobs) > 1)
    return max((job.status for job in jobs if job.error is not None), default=Status.ANSWERED)


def _explain(job: Job, *, several: bool) -> None:
    if job.error is not None:
        complain(f"problem {job.problem.id}: {job.cause}" if several and job.problem else job.cause)


def _as_object(job: Job) -> dict[str, Any]:
    problem, result = job.problem, job.result
    fields = {
        "id": problem and problem.id,
        "input": problem and problem.input,
        "answer": result and result.answer,
        "stop_reason": result.stop_reason if result else None,
        "error": job.cause,
        "usage": _counts(result.usage if result else Usage()),
        "billed": _counts(result.billed if result else Usage()),
    }
    if result is None:
        return fields
    copied = ("verified", "notes", "unparsed", "empty", "truncated", "failed", "model", "strategy")
    return fields | {
        "usage_by_purpose": {name: _counts(used) for name, used in result.usage_by_purpose.items()},
        "steps": [thought.text for thought in result.path],
        **{name: getattr(result, name) for name in (*copied, "seed")},
        "nodes": len(result.nodes),
        "seconds": round(result.seconds, 3),
    }


def _counts(usage: Usage) -> dict[str, Any]:
    return {**asdict(usage), "tokens": usage.tokens}


def _describe(result: Result) -> Iterator[str]:
    if result.title:
        yield textwrap.shorten(result.title[:1000], 200, placeholder=" ...")
    if result.path and result.answer is None:
        yield "The most promising path:"
    for number, thought in enumerate(result.path, 1):
        yield _hang(f"{number:>3}. ", thought.text)
    if isinstance(grid := result.draw(result.state), list):
        yield ""
        yield from ("     " + " ".join(cell.strip() or "." for cell in row) for row in grid)
    yield ""
    ending = _ENDINGS[result.stop_reason]
    if result.stop_reason == "exhausted" and len(result.nodes) == 1 and result.unparsed:
        ending = "nothing could be read from the model's replies; --save keeps them for `tot view`"
    if result.answer is None:
        yield f"No solution found: {ending}."
    else:
        yield "Answer:" + ("\n" if "\n" in result.answer else " ") + result.answer
        if result.verified:
            yield "Verified by code."
        elif ending:
            yield f"This is the best so far: {ending}."
    yield ""
    yield from (_hang("Note:    ", note) for note in result.notes)
    yield from _accounts(result)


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
