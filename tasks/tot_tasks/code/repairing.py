"""The search when there are tests: sample, test, and repair from the failures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tot import Context, Node, RunTests, Thought
from tot_tasks.code.attempt import Solution
from tot_tasks.code.source import count_copies, normal_form
from tot_tasks.code.writing import ProgramWriter

# Stop sampling after this many programs if the sandbox could run none of them.
_MOST_UNTESTED = 3


@dataclass(frozen=True)
class SampleAndRepair:
    """A generator. The root gives waves of 1, 2, 4, ... programs; a failing one gives a repair."""

    writer: ProgramWriter
    samples: int

    async def __call__(self, last: Solution, ctx: Context) -> list[Thought[Solution]]:
        """Return the programs that differ from `last` and from those that it gave before."""
        programs = await (self._repair(last, ctx) if last.program else self._next_wave(ctx))
        old = {normal_form(each) for each in (last.program, *(each.text for each in ctx.tried))}
        new = (each for each in count_copies(programs) if normal_form(each) not in old)
        return [Thought(program, Solution(program)) for program in new]

    async def _next_wave(self, ctx: Context) -> list[str]:
        untested = [thought.state.report.untested for thought in ctx.tried]
        if len(untested) >= _MOST_UNTESTED and all(untested):
            return []
        first = 2**ctx.node.expansions - 1
        count = min(first + 1, self.samples - first)
        return await self.writer.programs(ctx, first, count) if count > 0 else []

    async def _repair(self, last: Solution, ctx: Context) -> list[str]:
        if last.report.untested or ctx.node.expansions:
            return []
        return await self.writer.repair(ctx, last.program, last.report.failures)


@dataclass(frozen=True)
class PassesTests:
    """A verifier. `also` is a further check, for a program that has passed the tests."""

    tests: RunTests[Solution]
    also: Callable[..., Any] | None = None

    async def __call__(self, attempt: Solution, ctx: Context) -> Any:
        """Run the tests, and leave their report on the attempt for its repair and the result."""
        [attempt.report] = await self.tests.reports([attempt.program], ctx)
        return attempt.passes and (self.also is None or await ctx.call(self.also, attempt))


def closest(nodes: Sequence[Node[Solution]]) -> Sequence[Thought[Solution]] | None:
    """Choose when none has passed: one that may be right, else the one that passes most."""
    best = max(
        nodes[1:],
        key=lambda node: (bool(node.state.report.untested), sum(node.state.report.passed)),
        default=None,
    )
    return best.path if best else None


def unless_wrong(path: Sequence[Thought[Solution]]) -> str | None:
    """Word the answer. A program that is known to be wrong is no answer."""
    attempt = path[-1].state
    return attempt.program if attempt.passes or attempt.report.untested else None
