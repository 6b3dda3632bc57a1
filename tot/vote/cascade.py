"""The cheap model first: a cascade that escalates by agreement (Yue et al., arXiv:2310.03094)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from tot.core.tree import Node, Thought, VotedPath
from tot.core.usage import plural
from tot.engine.context import Context
from tot.engine.search import Search
from tot.models.openai import OpenAIModel
from tot.vote.attempts import Attempt, Attempts, Wave
from tot.vote.consistency import CountSamples, Poll, confidence, take_poll

_DECIDED = "It is the other model's reply, and decides whatever the count."
_NO_DECISION = "The other model gave no answer, so the first model's unclear vote stands."


class Escalate(NamedTuple):
    """The order to ask the other model, and why."""

    why: str


@dataclass(frozen=True, kw_only=True)
class CheapModelFirst:
    """Sample while the vote can still become clear. Once it cannot, one other reply decides.

    Each wave is the smallest that could settle that, either way.

    Attributes:
        k: The most samples of the cheap model.
        until: How sure its leader must be. `k` samples that all agree are always enough.
        count: What counts the samples.
    """

    k: int
    until: float
    count: CountSamples = field(repr=False, compare=False)

    async def run(self, search: Search[Any]) -> None:
        """Sample, count, and sample again; then accept the vote, or escalate."""
        poll = await take_poll(search, self.count, self._next_wave)
        leader, rival = min(_leads(poll), key=lambda lead: confidence(*lead))
        when = f"After {plural(poll.asked, 'sample')} of at most {self.k}"
        if self._is_clear(leader, rival):
            search.note(f"{when}, the vote was {confidence(leader, rival):.0%} sure, and stood.")
            return
        subject = f" on {name:.60}" if (name := poll.leads[poll.lead]) else ""
        standing = f"the vote{subject} was {leader} to {rival} and could not become clear"
        if rival == poll.uncounted:
            standing = f"{rival} had no vote and the rest could not make it clear"
        search.note(why := f"{when}, {standing}, so it escalated.")
        try:
            await search.expand([search.root], orders=[Escalate(why)])
        finally:
            if not any(node.state.escalation for node in search.root.children):
                search.note(_NO_DECISION)

    def _is_clear(self, leader: int, rival: int) -> bool:
        is_sure = self.until < 1 and confidence(leader, rival) >= self.until
        return leader == self.k or (leader > rival and is_sure)

    def _next_wave(self, poll: Poll) -> int:
        left = self.k - poll.asked
        leads = _leads(poll)
        for more in range(left):
            if all(self._is_clear(leader + more, rival) for leader, rival in leads):
                return more
            if not all(self._is_clear(*_worst_case(*lead, more, left)) for lead in leads):
                return more
        return left


def _leads(poll: Poll) -> list[tuple[int, int]]:
    """Samples that had no vote count as one rival answer."""
    return [(leader, max(rival, poll.uncounted)) for leader, rival in poll.leads]


def _worst_case(leader: int, rival: int, more: int, left: int) -> tuple[int, int]:
    """Return the final lead if `more` answers go against the leader, and all the rest for it."""
    if more and not leader:
        leader, more, left = 1, more - 1, left - 1
    return leader + left - more, max(rival, min(rival + more, leader))


class Escalating:
    """The generator of a cascade: `cheap` samples, or on order one reply of `model`."""

    def __init__(self, cheap: Attempts, model: object) -> None:
        self._cheap = cheap
        self._expensive = cheap.on(model)
        self.model = model

    async def __call__(self, root: Attempt, ctx: Context) -> list[Thought[Attempt]]:
        """Return the samples that were ordered."""
        if isinstance(ctx.order, Escalate):
            why, model = ctx.order.why, await ctx.open(self.model)
            # If it is the first model again, its sample 0 has already voted.
            wave = Wave(self._cheap.count if model is ctx.model else 0, 1)
            thoughts = await self._expensive.sample(root, ctx, wave, is_numbered=True)
            marked = partial(Thought, kind="escalation", facts={"model": model.name})
            return [marked(each.text, replace(each.state, escalation=why)) for each in thoughts]
        if not ctx.node.expansions:  # refuse a wrong name or a missing price before any call
            model = await ctx.open(self.model)
            if isinstance(model, OpenAIModel):
                await model.require_listed(beside=ctx.model)
        return await self._cheap(root, ctx)


@dataclass(frozen=True)
class Decided:
    """A cascade's `choose`: the other model's reply if there is one, else the winner of `vote`."""

    vote: Callable[[Sequence[Node[Attempt]]], VotedPath[Attempt] | None]

    def __call__(self, nodes: Sequence[Node[Attempt]]) -> VotedPath[Attempt] | None:
        """Return the answer. Its share is that of all samples, of either model, that give it."""
        if (path := self.vote(nodes)) is None:
            return None
        calls = [call for call in nodes[0].calls if call.completions]
        path.answered_by = calls[0].model
        if decider := next((node for node in nodes if node.state.escalation), None):
            row = next(str(each.counted_for) for each in path.ballots if each.node == decider.id)
            path[:], path.tally = decider.path, {row: path.tally[row], **path.tally}
            path.ballots = [
                replace(each, why=_DECIDED) if each.node == decider.id else each
                for each in path.ballots
            ]
            path.answered_by, path.escalation = calls[-1].model, decider.state.escalation
        return path
