"""Self-consistency that stops once the vote is clear (Aggarwal et al., arXiv:2305.11860).

Samples come in waves, each the smallest that could settle the vote. So a wave's calls run at
once, and yet the vote stops at the very sample where a vote taken one by one would.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tot.base.threads import in_thread
from tot.core.tree import Node, Thought
from tot.core.usage import plural
from tot.engine.context import Context
from tot.engine.search import Search
from tot.engine.task import Task
from tot.vote.arithmetic import correct_arithmetic
from tot.vote.attempts import Attempt, Attempts
from tot.vote.tally import Tally
from tot.vote.voting import Majority, confidence, votes_to_settle

# A doubtful sample only breaks ties.
_DOUBTFUL_WEIGHT = 0.01


class Ballot(NamedTuple):
    """One sample in a vote. Its number keeps it apart from an equal one."""

    reply: str = ""
    answer: str | None = None
    number: int = 0
    doubt: str = ""


@dataclass
class _Poll:
    """One search's vote so far."""

    asked: int = 0
    ballots: list[Ballot] = field(default_factory=list)
    tally: Tally[Ballot] = field(default_factory=Tally)

    def add(self, ballots: Sequence[Ballot]) -> None:
        self.ballots += ballots
        for ballot in ballots:
            if ballot.answer is not None and not ballot.doubt:
                self.tally.add(ballot.answer, ballot)

    @property
    def lead(self) -> tuple[int, int]:
        leader, runner_up, *_ = [*(len(pool.voters) for pool in self.tally.ranked), 0, 0]
        return leader, runner_up


class _NextWave:
    """The generator: each expansion of the root is one wave, and is empty once the vote is over."""

    def __init__(self, attempts: Attempts, until: float, careful: bool) -> None:
        self._attempts = attempts
        self._until = until
        self._careful = careful

    async def __call__(self, root: Ballot, ctx: Context) -> list[Thought[Ballot]]:
        poll: _Poll = ctx.memo.setdefault(_Poll, _Poll(tally=Tally(self._attempts.key)))
        if not (size := self._wave_size(poll)):
            return []
        replies = await self._attempts.sample(Attempt(), ctx, poll.asked, size)
        ballots = []
        for number, reply in enumerate(replies, poll.asked + 1):
            if attempt := await self._attempts.read(reply):
                ballots.append(Ballot(*attempt, number, self._doubt(attempt, ctx)))
                continue
            ctx.unparsed(reply)
            if self._careful and (text := self._attempts.last_resort(reply)):
                ballots.append(Ballot(text, text, number, "It names no answer."))
        poll.asked += size
        await in_thread(poll.add, ballots)
        if not self._wave_size(poll) and poll.lead[0] > 1:
            ctx.note(
                f"The vote stopped after {plural(poll.asked, 'sample')} of at most "
                f"{self._attempts.count}, with the leader {confidence(*poll.lead):.0%} sure."
            )
        return [Thought(ballot.reply, ballot) for ballot in ballots]

    def _wave_size(self, poll: _Poll) -> int:
        if self._careful and self._is_open_ended(poll):
            return 0
        return votes_to_settle(*poll.lead, self._attempts.count - poll.asked, self._until)

    def _is_open_ended(self, poll: _Poll) -> bool:
        attempts = [Attempt(ballot.reply, ballot.answer) for ballot in poll.ballots]
        return poll.lead[0] < 2 and sum(map(self._attempts.is_text, attempts)) > len(attempts) / 2

    def _doubt(self, attempt: Attempt, ctx: Context) -> str:
        # A strong model's false equations are mostly on purpose, as in "2 + 2 = 5 is wrong".
        if self._careful and ctx.model.small and correct_arithmetic(attempt.reply) != attempt.reply:
            return "It has a slip in its arithmetic."
        return ""


@dataclass(frozen=True)
class Waves:
    """The strategy of a vote: expand the root until that makes no call; judge if nothing agrees."""

    async def run(self, search: Search[Any]) -> None:
        """Sample wave after wave."""
        await sample_in_waves(search)
        if search.task.evaluator is not None and len(samples := search.root.children) > 1:
            poll = _Poll()
            await in_thread(poll.add, [node.state for node in samples])
            if poll.lead[0] < 2:
                await search.evaluate(samples)


async def sample_in_waves(search: Search[Any]) -> None:
    """Expand the root of an `early_stopping_vote` until that makes no call."""
    calls = -1
    while len(search.root.calls) > calls:
        calls = len(search.root.calls)
        await search.expand([search.root])


def early_stopping_vote(attempts: Attempts, until: float, *, careful: bool = False) -> Task[Ballot]:
    """Pose a vote among at most `attempts.count` samples, which ends when the leader is that sure.

    A `careful` vote is ready for any question. It stops when the answers are texts, falls back on
    replies that name no answer, and discounts a small model's samples whose arithmetic is wrong.
    """
    return Task(
        root=Ballot(),
        depth=1,
        generator=_NextWave(attempts, until, careful),
        choose=Majority(lambda ballot: ballot.answer, by=_weight, key=attempts.key),
        answer=lambda path: path[-1].state.answer,
        draw=lambda ballot: "\n\n".join(filter(None, [ballot.answer, ballot.doubt])),
        strategy=Waves(),
    )


def _weight(node: Node[Ballot]) -> float:
    return _DOUBTFUL_WEIGHT if node.state.doubt else 1
