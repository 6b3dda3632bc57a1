"""The search when there are no tests: choosing by agreement among programs.

Most model-written tests are wrong, and so are most programs. But wrong programs go wrong in
different ways, while right ones give the same results, even on a test that expects a wrong one.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tot import Ballot, Context, Node, RunTests, Score, Thought, VotedPath
from tot.sandbox import ProgramReport, Sandbox
from tot_tasks.code.attempt import PASSED, Solution
from tot_tasks.code.source import count_copies, defined_names, tree_of
from tot_tasks.code.writing import ProgramWriter

# A model can work out the expected value only for a small input, which a right program
# finishes at once. A wrong test may never finish, so one time-out does not end a program's run.
_SHARE_OF_TIME = 0.01
_RESTARTS = 3


@dataclass(frozen=True)
class SampleAndCompare:
    """A generator of programs, each scored by the programs and tests that agree with it."""

    writer: ProgramWriter
    sandbox: Sandbox
    samples: int

    async def __call__(self, _: Solution, ctx: Context) -> list[Thought[Solution]]:
        """Sample programs and tests, and run each test on each program."""
        if ctx.tried:  # scores compare only among programs that were sampled together
            return []
        copies = count_copies(await self.writer.programs(ctx, 0, self.samples))
        attempts = [Solution(program, copies=count) for program, count in copies.items()]
        if len(copies) > 1 and (name := self.writer.spec.name or _commonest_name(copies)):
            written = Counter(await self.writer.write_tests(ctx, name, self.samples))
            if written:
                tests, weights = zip(*written.most_common(), strict=True)
                sandbox = replace(self.sandbox, seconds=self.sandbox.seconds * _SHARE_OF_TIME)
                run = RunTests[Solution](tests, sandbox=sandbox, restarts=_RESTARTS)
                attempts = _scored(copies, await run.reports(list(copies), ctx), weights)
        return [Thought(attempt.program, attempt) for attempt in attempts]


def _commonest_name(programs: Counter[str]) -> str | None:
    trees = filter(None, map(tree_of, programs.elements()))
    names = Counter(name for tree in trees for name in reversed(defined_names(tree)))
    return max(names, key=names.__getitem__, default=None)


def _scored(
    copies: Counter[str], reports: Sequence[ProgramReport], weights: Sequence[int]
) -> list[Solution]:
    """Score each program by the weight of the groups that share its results, test by test.

    A group is the programs with the same results on all tests. Its weight is CodeT's score (Chen
    et al., arXiv:2207.10397); adding up over groups is from SRank (To et al., arXiv:2311.03366).
    """
    attempts = [Solution(*each) for each in zip(copies, reports, copies.values(), strict=True)]
    sizes = Counter[tuple[int | None, ...]]()
    for attempt in attempts:
        sizes[attempt.results] += attempt.copies
    support = defaultdict[tuple[int, int | None], float](float)
    most = 0.0
    for results, size in sizes.items():
        passed = sum(count for count, each in zip(weights, results, strict=True) if each == PASSED)
        weight = passed * math.sqrt(size)
        most += weight * sum(weights)
        for test, result in enumerate(results):
            if result is not None:  # programs that crash do not agree on anything
                support[test, result] += weight * weights[test]

    def agreement(attempt: Solution) -> float:
        return min(1.0, sum(support[each] for each in enumerate(attempt.results)) / (most or 1))

    return [
        replace(each, peers=sizes[each.results], agreement=agreement(each)) for each in attempts
    ]


async def agreement_scores(attempts: Sequence[Solution], _: Context) -> list[Score]:
    """Give each program its agreement. Failing only the model's tests is no proof of a fault."""
    return [
        Score(attempt.agreement or None, (attempt.summary, *attempt.report.failures))
        for attempt in attempts
    ]


def most_agreed(
    nodes: Sequence[Node[Solution]], samples: int
) -> Sequence[Thought[Solution]] | None:
    """Choose the best group's commonest program; of equals the first, which may be the greedy."""
    ranked = sorted(
        nodes[1:],
        key=lambda node: (
            -node.state.agreement,
            not node.state.agreement and tree_of(node.state.program) is None,
            -node.state.copies,
        ),
    )
    leaders: dict[tuple[int | None, ...], Solution] = {}
    for node in ranked:
        leaders.setdefault(node.state.results, node.state)
    tally = {each.program: each.agreement for each in leaders.values() if each.agreement}
    ballots = list(_ballots(nodes[1:], leaders, samples)) if tally else []
    return VotedPath(ranked[0].path, tally, ballots=ballots) if ranked else None


def _ballots(
    nodes: Sequence[Node[Solution]],
    leaders: Mapping[tuple[int | None, ...], Solution],
    samples: int,
) -> Iterator[Ballot]:
    """Split each group's score among its samples. One with no vote weighs as an average one."""
    voters = sum(node.state.copies for node in nodes if node.state.agreement)
    average = sum(each.agreement for each in leaders.values()) / voters
    for node in nodes:
        each = node.state
        if each.agreement:
            weight = each.agreement * each.copies / each.peers
            why = f"{each.copies} of the {each.peers} samples with these results on the tests"
            yield Ballot(node.id, each.program, leaders[each.results].program, weight, why)
        else:
            why = "no result of it agrees with a program that passes a test"
            yield Ballot(node.id, each.program, None, average * each.copies, why)
    for _ in range(samples - sum(node.state.copies for node in nodes)):
        yield Ballot(None, None, None, average, "it gave no program")
