"""Self-consistency (Wang et al., arXiv:2203.11171) that stops once the vote is clear."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from tot.core.tree import Node, VotedPath
from tot.core.usage import plural
from tot.engine.outcome import Quick
from tot.engine.search import Search
from tot.parsing.algebra import compare
from tot.vote.attempts import Attempt, Wave
from tot.vote.tally import Tally
from tot.vote.voting import Majority, lost_ballots

_DOUBTFUL_WEIGHT = 0.01  # it only breaks ties


class Poll(NamedTuple):
    """How a vote stands between two waves.

    Attributes:
        leads: The votes of a leader and its runner-up, with the name of what they are about.
        undecided: The samples that the count cannot choose among.
        is_open_ended: Most samples are texts, and no two agree.
        asked: How many samples were asked for, whether or not they came.
        uncounted: How many of those had no vote.
    """

    leads: Mapping[tuple[int, int], str] = {(0, 0): ""}
    undecided: Sequence[Node[Attempt]] = ()
    is_open_ended: bool = False
    asked: int = 0
    uncounted: int = 0

    @property
    def lead(self) -> tuple[int, int]:
        """The lead that is least sure."""
        return min(self.leads, key=lambda lead: confidence(*lead))


CountSamples: TypeAlias = Callable[[Sequence[Node[Attempt]], Tally[Node[Attempt]]], Awaitable[Poll]]
"""From all samples so far, and a tally that is kept from wave to wave, to how the vote stands."""


async def take_poll(
    search: Search[Any], count: CountSamples, next_wave: Callable[[Poll], int]
) -> Poll:
    """Draw and count waves of samples, until `next_wave` asks for none."""
    poll, samples, tally = Poll(), list[Node[Attempt]](), Tally[Node[Attempt]]()
    while size := next_wave(poll):
        samples += await search.expand([search.root], orders=[Wave(poll.asked, size)])
        asked, read = poll.asked + size, sum(node.state.is_read for node in samples)
        poll = (await count(samples, tally))._replace(asked=asked, uncounted=asked - read)
    return poll


@dataclass(frozen=True, kw_only=True)
class SelfConsistency:
    """Sample until the leader is sure to stay ahead (Aggarwal et al., arXiv:2305.11860).

    Each wave is the smallest that could settle the vote. So its calls run at once, and yet the
    vote stops at the very sample where a vote taken one by one would. The task's evaluator, if
    it has one, chooses where the count cannot.

    Attributes:
        k: The most samples.
        until: How sure the leader must be. With None, all `k` samples come in one wave.
        stop_on_texts: Stop when the answers are texts, which no further sample will repeat.
        count: What counts the samples.
    """

    k: int
    until: float | None = None
    stop_on_texts: bool = False
    count: CountSamples = field(repr=False, compare=False)

    async def run(self, search: Search[Any]) -> None:
        """Sample, count, and sample again; then break a tie."""
        poll = await take_poll(search, self.count, self._next_wave)
        if self.until is not None and poll.lead[0] > 1:
            sure = confidence(*poll.lead)
            note = (
                f"The vote stopped after {plural(poll.asked, 'sample')} of at most "
                f"{self.k}, with the leader {sure:.0%} sure."
            )
            if sure < self.until and poll.asked < self.k:
                note += " The other samples could not have caught it."
            search.note(note)
        await search.evaluate(poll.undecided)

    def _next_wave(self, poll: Poll) -> int:
        if self.stop_on_texts and poll.is_open_ended:
            return 0
        left = self.k - poll.asked
        if self.until is None:
            return left
        return max(votes_to_settle(*lead, left, self.until) for lead in poll.leads)


@cache
def confidence(leader: int, runner_up: int) -> float:
    """Return the probability that the leader would stay ahead in an endless vote.

    This is the paper's Beta rule: the mass of Beta(leader + 1, runner_up + 1) above one half,
    which equals a tail of the fair binomial.
    """
    trials = leader + runner_up + 1
    return 1 - sum(math.comb(trials, wins) for wins in range(runner_up + 1)) / (1 << trials)


def votes_to_settle(leader: int, runner_up: int, left: int, until: float) -> int:
    """Return the fewest further votes, out of `left`, that could end a vote; 0 if it has ended.

    It ends when the leader is `until` sure, or can no longer be caught.
    """
    for more in range(left):
        is_sure = until < 1 and confidence(leader + more, runner_up) >= until
        if leader + more and (is_sure or leader + more - runner_up > left - more):
            return more
    return left


class SampleMajority(Majority[Attempt], Quick):
    """The vote among whole samples. If none names an answer, the commonest reply stands in."""

    def __init__(self) -> None:
        super().__init__(
            lambda sample: sample.answer if sample.is_read else None,
            why=lambda node: node.state.doubt,
        )

    def __call__(self, nodes: Sequence[Node[Attempt]]) -> VotedPath[Attempt] | None:
        """Return the winning sample."""
        if path := super().__call__(nodes):
            return path
        if not (path := Majority[Attempt](lambda sample: sample.answer, key=str)(nodes)):
            return None
        note = "No sample named an answer, so a whole reply stands in for one."
        ballots = lost_ballots(nodes, [node for node in nodes if node.final])
        return VotedPath(path, dict.fromkeys(path.tally, 0), [note], ballots=ballots)

    async def count(self, samples: Sequence[Node[Attempt]], tally: Tally[Node[Attempt]]) -> Poll:
        """Return how the vote stands so far. Doubtful samples do not count."""

        def add_new_votes() -> None:
            for node in [each for each in samples if not each.state.doubt][tally.size :]:
                tally.add(node.state.answer, node, key=node.state.key)

        await compare(add_new_votes, len(samples))
        pools = tally.ranked
        winners = pools[0].voters if pools else []
        leads = {(len(winners), len(pools[1].voters) if len(pools) > 1 else 0): ""}
        if len(winners) < 2:
            are_texts = 2 * sum(node.state.is_text for node in samples) > len(samples)
            return Poll(leads, samples if len(samples) > 1 else [], are_texts)
        # Different texts can win together, as the replies that call no tool do.
        texts = {each.state.answer for each in winners if each.state.is_text and each.state.key}
        return Poll(leads, winners if len(texts) > 1 else [])

    def _key_of(self, node: Node[Attempt], answer: object) -> object:
        return node.state.key

    def _weight(self, node: Node[Attempt]) -> float:
        return super()._weight(node) * (_DOUBTFUL_WEIGHT if node.state.doubt else 1)
