"""Self-consistency (Wang et al., arXiv:2203.11171) that stops once the vote is clear."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from tot.core.tree import Node, VotedPath
from tot.core.usage import plural
from tot.engine.outcome import Quick
from tot.engine.search import Search
from tot.parsing.deadline import compare
from tot.vote.attempts import Attempt, Wave
from tot.vote.tally import Tally
from tot.vote.voting import Majority, lost_ballots

_DOUBTFUL_WEIGHT = 0.01  # it only breaks ties


class Poll:
    """A vote under way, in which doubtful samples do not count.

    Attributes:
        asked: How many samples were asked for, whether or not they came.
        leads: The votes of the leader and of the runner-up, for each thing that is voted on.
        subject: Where several things are voted on, the name of the one that is least sure.
    """

    def __init__(self) -> None:
        self.subject = ""
        self.asked = 0
        self.leads = [(0, 0)]
        self._samples: list[Node[Attempt]] = []
        self._texts = 0
        self._tally = Tally[Node[Attempt]]()

    async def sample(self, search: Search[Any], next_wave: Callable[["Poll"], int]) -> None:
        """Draw and count waves of samples, until `next_wave` asks for none."""
        while size := next_wave(self):
            samples = await search.expand([search.root], orders=[Wave(self.asked, size)])
            await self.count(samples, size)

    async def count(self, samples: Sequence[Node[Attempt]], asked: int) -> None:
        """Take in a wave."""
        self.asked += asked
        self._samples += samples
        self._texts += sum(node.state.is_text for node in samples)
        waiting = deque(node for node in samples if not node.state.doubt)
        await compare(partial(self._add, waiting), len(self._samples))
        leader, runner_up, *_ = [*(int(pool.weight) for pool in self._tally.ranked[:2]), 0, 0]
        self.leads = [(leader, runner_up)]

    def _add(self, waiting: deque[Node[Attempt]]) -> None:
        while waiting:
            self._tally.add(waiting[0].state.answer, waiting[0], key=waiting[0].state.key)
            waiting.popleft()

    @property
    def lead(self) -> tuple[int, int]:
        """The lead that is least sure."""
        return min(self.leads, key=lambda lead: confidence(*lead))

    @property
    def uncounted(self) -> int:
        """How many of the samples asked for had no vote."""
        return self.asked - sum(node.state.is_read for node in self._samples)

    @property
    def is_open_ended(self) -> bool:
        """Whether most samples are texts, and no two agree."""
        return self.lead[0] < 2 and 2 * self._texts > len(self._samples)

    @property
    def undecided(self) -> list[Node[Attempt]]:
        """The samples that the count cannot choose among."""
        if self.lead[0] < 2:
            return self._samples if len(self._samples) > 1 else []
        # Different texts can win together, as the replies that call no tool do.
        winners = self._tally.ranked[0].voters
        texts = {each.state.answer for each in winners if each.state.is_text and each.state.key}
        return winners if len(texts) > 1 else []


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
        poll: Makes what counts the samples.
    """

    k: int
    until: float | None = None
    stop_on_texts: bool = False
    poll: Callable[[], Poll] = field(default=Poll, repr=False)

    async def run(self, search: Search[Any]) -> None:
        """Sample, count, and sample again; then break a tie."""
        poll = self.poll()
        await poll.sample(search, self._next_wave)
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
        return max(votes_to_settle(*lead, left, self.until) for lead in set(poll.leads))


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

    def _key_of(self, node: Node[Attempt], answer: object) -> object:
        return node.state.key

    def _weight(self, node: Node[Attempt]) -> float:
        return super()._weight(node) * (_DOUBTFUL_WEIGHT if node.state.doubt else 1)
