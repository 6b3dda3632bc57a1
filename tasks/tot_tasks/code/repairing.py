"""The search when there are tests: sample, test, and repair from the failures."""

from collections.abc import Sequence
from dataclasses import dataclass

from tot import Context, Node, RunTests, Thought
from tot_tasks.code.attempt import Attempt
from tot_tasks.code.source import normal_form
from tot_tasks.code.writing import Writer

# If so many programs could not be tested and none could, more would be paid for in vain.
_MOST_UNTESTED = 3


@dataclass(frozen=True)
class SampleAndRepair:
    """A generator. The root gives waves of 1, 2, 4, ... programs; a failing one gives a repair."""

    writer: Writer
    tests: RunTests[Attempt]
    samples: int

    async def __call__(self, last: Attempt, ctx: Context) -> list[Thought[Attempt]]:
        """Return the new programs, already tested, since `verify` has no way to the cache."""
        programs = await (self._repair(last, ctx) if last.program else self._next_wave(ctx))
        old = [last, *(thought.state for thought in ctx.tried)]
        seen = {normal_form(attempt.program) for attempt in old}
        new = []
        for program in programs:
            if (form := normal_form(program)) not in seen:
                seen.add(form)
                new.append(program)
        reports = await self.tests.reports(new, ctx)
        return [
            Thought(each, Attempt(each, report)) for each, report in zip(new, reports, strict=True)
        ]

    async def _next_wave(self, ctx: Context) -> list[str]:
        untested = [thought.state.report.untested for thought in ctx.tried]
        if len(untested) >= _MOST_UNTESTED and all(untested):
            return []
        asked = ctx.memo.get("samples", 0)
        count = min(asked + 1, self.samples - asked)
        ctx.memo["samples"] = asked + count
        return await self.writer.programs(ctx, asked, count) if count else []

    async def _repair(self, last: Attempt, ctx: Context) -> list[str]:
        repaired = ctx.memo.setdefault("repaired", set())
        if last.report.untested or (ctx.depth, last.program) in repaired:
            return []
        repaired.add((ctx.depth, last.program))
        return await self.writer.repair(ctx, last.program, last.report.failures)


def closest(nodes: Sequence[Node[Attempt]]) -> Sequence[Thought[Attempt]] | None:
    """Choose when none has passed: one that may be right, else the one that passes most."""
    best = max(
        nodes[1:],
        key=lambda node: (bool(node.state.report.untested), sum(node.state.report.passed)),
        default=None,
    )
    return best.path if best else None


def unless_wrong(path: Sequence[Thought[Attempt]]) -> str | None:
    """Word the answer. A program that is known to be wrong is no answer."""
    attempt = path[-1].state
    return attempt.program if attempt.passes or attempt.report.untested else None
