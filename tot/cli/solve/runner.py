"""Solving problems at once, and reporting them in their order."""

from collections.abc import Awaitable, Callable, Sequence

import anyio

from tot.base.concurrency import gather
from tot.base.errors import TotError
from tot.base.progress import Bar
from tot.cli.solve.entries import Entry
from tot.cli.solve.report import Report
from tot.core.budget import Budget
from tot.core.usage import Usage
from tot.engine.cap import SpendCap
from tot.engine.ledger import NOTHING, Amount
from tot.events import CallFinished
from tot.run import Run, SolveOptions, stream

# A wrong key or a missing price fails every problem alike, so there is no point in trying all.
_MAX_FAILURES_IN_A_ROW = 5
_MARGIN = 2  # for problems that cost more than any so far


class Runner:
    """Solves the entries. It outlives the event loop, so that Ctrl-C loses nothing found."""

    def __init__(
        self, entries: Sequence[Entry], report: Report, cap: SpendCap, *, quiet: bool
    ) -> None:
        self.entries = entries
        self.cap = cap
        self._report = report
        self._quiet = quiet
        self._reported = 0

    async def run_one(self, options: SolveOptions) -> None:
        """Run the only entry, and show its tree as it grows."""
        from tot.view import watch

        await _search(self.entries[0], options, _drain if self._quiet else watch)

    async def run_all(self, options: SolveOptions, *, at_once: int, offline: bool) -> None:
        """Run all entries, `at_once` at a time, and report each when those before it have ended."""
        waiting = iter(self.entries)
        total, failures, billed = len(self.entries), 0, Usage()
        largest, cost_is_known = NOTHING, anyio.Event()
        is_capped = self.cap.limit != Budget()

        def describe(done: int) -> str:
            return f"{done:,}/{total:,} problems; billed {billed}"

        async def follow(run: Run) -> None:
            nonlocal billed
            async for event in run:
                if isinstance(event, CallFinished):
                    billed += event.call.billed
                    bar.advance(0)

        def may_go_on(worker: int) -> bool:
            """Near the cap, fewer problems run at once, so that those that start can finish."""
            has_room = worker == 0 or self.cap.left.share(_MARGIN * (worker + 1)).covers(largest)
            return has_room and not self.cap.reached and failures < _MAX_FAILURES_IN_A_ROW

        async def work(worker: int) -> None:
            nonlocal failures, largest
            if worker and is_capped:
                await cost_is_known.wait()
            while may_go_on(worker) and (entry := next(waiting, None)):
                await _search(entry, options, follow)
                if entry.result is not None:
                    largest = Amount(*map(max, largest, Amount.of(entry.result.usage)))
                    cost_is_known.set()
                # Offline, a miss in the cache says nothing of the next problem.
                if entry.task is not None and not offline:
                    failures = failures + 1 if isinstance(entry.error, TotError) else 0
                bar.advance()
                if self._next_has_ended():
                    with bar.paused():
                        while self._next_has_ended():
                            self._report_next()
            cost_is_known.set()

        with Bar("Solving", total, describe, quiet=self._quiet) as bar:
            await gather(work, range(min(at_once, total)))

    def finish(self) -> None:
        """Report whatever is left, with the best so far of any search that was stopped."""
        left = self.entries[self._reported :]
        for entry in left:
            if entry.has_ended:
                self._report.add(entry)
        self._report.finish(untried=sum(not entry.has_ended for entry in left))

    def _next_has_ended(self) -> bool:
        return self._reported < len(self.entries) and self.entries[self._reported].has_ended

    def _report_next(self) -> None:
        entry = self.entries[self._reported]
        self._reported += 1
        self._report.add(entry)
        entry.result = entry.error = None  # a long file must not keep every tree in memory


async def _search(
    entry: Entry, options: SolveOptions, follow: Callable[[Run], Awaitable[object]]
) -> None:
    if entry.task is None:
        return
    run = None
    try:
        async with stream(entry.task, **options) as run:
            await follow(run)
    except BrokenPipeError:
        raise
    except Exception as error:  # one bad problem loses no other
        entry.error = error
    finally:
        entry.result = run and run.result


async def _drain(run: Run) -> None:
    async for _ in run:
        pass
