"""Solving problems at once, and reporting them in their order."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from tot.base.concurrency import gather
from tot.base.errors import ModelError
from tot.base.progress import Bar
from tot.cli.console import tell
from tot.cli.solve.entries import Entry
from tot.cli.solve.report import Report
from tot.core.usage import Usage, plural
from tot.events import CallFinished
from tot.run import Run, SolveOptions, stream

# A wrong key fails every problem alike, and trying them all would only hammer the server.
_MAX_FAILURES_IN_A_ROW = 5


class Runner:
    """Solves the entries. It outlives the event loop, so that Ctrl-C loses nothing found."""

    def __init__(self, entries: Sequence[Entry], report: Report, *, quiet: bool) -> None:
        self._waiting = dict(enumerate(entries))
        self._report = report
        self._quiet = quiet
        self._runs: dict[int, Run] = {}
        self._ended: set[int] = set()
        self._next = 0

    async def run_one(self, options: SolveOptions) -> None:
        """Run the only entry, and show its tree as it grows."""
        from tot.view import watch

        await self._search(0, options, _drain if self._quiet else watch)

    async def run_all(self, options: SolveOptions, *, at_once: int, offline: bool) -> None:
        """Run all entries, `at_once` at a time, and report each when those before it have ended."""
        places = iter(list(self._waiting))
        total, failures, billed = len(self._waiting), 0, Usage()

        def describe(done: int) -> str:
            return f"{done:,}/{total:,} problems; billed {billed}"

        async def follow(run: Run) -> None:
            nonlocal billed
            async for event in run:
                if isinstance(event, CallFinished):
                    billed += event.call.billed
                    bar.advance(0)

        async def work(_: int) -> None:
            nonlocal failures
            while failures < _MAX_FAILURES_IN_A_ROW and (place := next(places, None)) is not None:
                entry = await self._search(place, options, follow)
                # Offline, a miss in the cache says nothing of the next problem.
                if entry.task is not None and not offline:
                    failures = failures + 1 if isinstance(entry.error, ModelError) else 0
                bar.advance()
                if self._next in self._ended:
                    with bar.paused():
                        self._report_ended()

        with Bar("Solving", total, describe, quiet=self._quiet) as bar:
            await gather(work, range(min(at_once, total)))

    def finish(self) -> None:
        """Report whatever is left, with the best so far of any search that was stopped."""
        untried = 0
        for place, entry in self._waiting.items():
            if place in self._runs:
                self._report.add(replace(entry, result=self._runs[place].result))
            elif entry.error is not None:
                self._report.add(entry)
            else:
                untried += 1
        self._report.finish()
        if untried:
            tell(f"Not started: {plural(untried, 'problem')}.")

    async def _search(
        self, place: int, options: SolveOptions, follow: Callable[[Run], Awaitable[object]]
    ) -> Entry:
        entry = self._waiting[place]
        if entry.task is not None:
            try:
                async with stream(entry.task, **options) as run:
                    self._runs[place] = run
                    await follow(run)
            except BrokenPipeError:
                raise
            except Exception as error:  # one bad problem loses no other
                entry.error = error
        self._ended.add(place)
        return entry

    def _report_ended(self) -> None:
        while self._next in self._ended:
            entry, run = self._waiting.pop(self._next), self._runs.pop(self._next, None)
            self._next += 1
            # A copy, so that a long file does not keep every tree in memory.
            self._report.add(replace(entry, result=run.result if run else None))


async def _drain(run: Run) -> None:
    async for _ in run:
        pass
