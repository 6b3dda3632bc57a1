"""The agent's generator: sample turns, merge the equal ones, and make their calls."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tot.agent.arguments import elect
from tot.agent.asking import Wanted, sample_turns
from tot.agent.conversation import Conversation, ToolResult, call_as_text, error, exchange
from tot.agent.environment import SharedEnvironment
from tot.agent.journal import ActionRecord, Journal, Scope, with_grace
from tot.agent.steering import Order
from tot.agent.tool import (
    Environment,
    Tool,
    act,
    arguments_of,
    describe,
    effect_of,
    find_fault,
    has_side_effects,
    observe,
    read,
)
from tot.base.concurrency import gather
from tot.base.errors import ModelError
from tot.core.calls import Completion, Message, Sampling, ToolCall
from tot.core.tree import Thought
from tot.engine.context import Context
from tot.parsing import read_answer
from tot.vote.tally import Pool, Tally

_LONGEST_RIVAL = 200
_BROKEN = error("the arguments of a call must be one JSON object")


class _Choice(NamedTuple):
    """What one sample wants to do. Equal texts are one choice."""

    kind: Literal["answer", "calls", "action"]
    text: str
    reply: Completion
    calls: Sequence[ToolCall] = ()


class _Made(NamedTuple):
    """What came of one call. One that was refused has not `run`."""

    observation: ToolResult
    replayed: bool = False
    run: bool = True

    @property
    def outcome(self) -> str:
        if not self.run:
            return "refused"
        if self.observation.unfinished:
            return "unknown"
        return "failed" if self.observation.failed else "ran"


@dataclass
class _StateVotes:
    """All of one state's samples, so that expanding it again adds to a vote and starts no other.

    A voter is a reply's number. There are more replies than samples if the model was asked twice.
    """

    samples: int = 0
    replies: int = 0
    votes: Tally[int] = field(default_factory=lambda: Tally(key=lambda choice: choice.text))
    offered: set[str] = field(default_factory=set)
    has_planned: bool = False


@dataclass
class _SearchMemory:
    """What one search remembers. `snapshot` is the environment's first state."""

    journal: Journal
    environment: SharedEnvironment | None
    snapshot: Any = None
    polls: dict[int, _StateVotes] = field(default_factory=lambda: defaultdict(_StateVotes))


@dataclass(eq=False)
class Turns:
    """The generator of `agent_task`, which describes the settings."""

    tools: Mapping[str, Tool]
    environment: Environment | None
    samples: int
    steps: int
    scope: Scope
    journal: Path | None
    sampling: Sampling

    async def __call__(self, state: Conversation, ctx: Context) -> list[Thought[Conversation]]:
        """Do as `AgentSearch` has ordered."""
        if ctx.order is Order.WAIT:
            return []
        run: _SearchMemory = ctx.memo.get(self) or await self._begin(ctx)
        if ctx.order is Order.ACT:
            return [await self._read_again(state, run, ctx) or await self._act(state, run, ctx)]
        if ctx.node.parent is None:
            state = replace(state, snapshot=run.snapshot)
        return [] if state.pending else await self._sample(state, run, ctx)

    @property
    def can_act(self) -> bool:
        """Whether any tool has side effects."""
        return any(map(has_side_effects, self.tools.values()))

    async def _begin(self, ctx: Context) -> _SearchMemory:
        shared = None if self.environment is None else SharedEnvironment(self.environment)
        run = ctx.memo[self] = _SearchMemory(Journal(self.scope, self.journal, ctx), shared)
        if shared is not None:
            run.snapshot = await shared.open()
        if self.can_act:
            await run.journal.open(ctx)
        return run

    async def _sample(
        self, state: Conversation, run: _SearchMemory, ctx: Context
    ) -> list[Thought[Conversation]]:
        """Return the action that most samples want, as a pending node, or else every safe step."""
        poll = run.polls[ctx.node.id]
        for choice in await self._ask(state, ctx):
            if choice:
                poll.votes.add(choice, poll.replies)
            poll.replies += 1
        poll.samples += self.samples
        pools = poll.votes.ranked
        new = {pool.answer.text: pool for pool in pools if pool.answer.text not in poll.offered}

        def vote(*agreeing: Pool[int]) -> dict[str, Any]:
            rivals = [each for each in pools if each not in agreeing]
            return {
                "voters": sorted(voter for pool in agreeing for voter in pool.voters),
                "samples": poll.samples,
                "rivals": [each.answer.text[:_LONGEST_RIVAL] for each in rivals],
                "rival_votes": [len(each.voters) for each in rivals],
                **self._about(agreeing[0].answer.calls),
            }

        actions = {pool.answer.text: pool for pool in pools if pool.answer.kind == "action"}
        calls = [pool.answer.calls[0] for pool in actions.values() for _ in pool.voters]
        ballots = [arguments_of(self.tools[call.name], call) for call in calls]
        # A state plans one action, or a call that the judge turned down would come back reworded.
        if not poll.has_planned and (winners := elect(ballots, poll.samples, ctx.note)):
            poll.has_planned = True
            agreeing = [actions[text] for text in dict.fromkeys(map(call_as_text, winners))]
            won: _Choice = agreeing[0].answer
            pending = replace(state, pending=won.reply, votes=len(winners), failed=False)
            return [_thought(f"Next call: {won.text}", pending, "planned action", vote(*agreeing))]

        async def follow(pool: Pool[int]) -> Thought[Conversation]:
            choice: _Choice = pool.answer
            poll.offered.add(choice.text)
            agreement = state.agreement * _agreement(pool, pools)
            branch = replace(state, votes=len(pool.voters), agreement=agreement)
            if choice.kind == "calls":
                return await self._make_calls(branch, choice, vote(pool), run, ctx)
            messages = (*state.messages, choice.reply.message)
            answered = replace(branch, messages=messages, answer=choice.text)
            return _thought(choice.reply.text.strip(), answered, "answer", vote(pool))

        return await ctx.gather(follow, [p for p in new.values() if p.answer.kind != "action"])

    async def _ask(self, state: Conversation, ctx: Context) -> list[_Choice | None]:
        """Return each reply's choice, or None for one that has no vote."""

        async def ask(wanted: Wanted) -> list[_Choice | None]:
            functions = [describe(tool) for tool in self.tools.values()]
            turns = await sample_turns(
                state.messages, functions, self.samples, ctx, wanted=wanted, sampling=self.sampling
            )
            return [self._choice(turn, state) if turn else None for turn in turns]

        if state.steps >= self.steps:
            return await ask("answer")
        if not ctx.model.small:
            return await ask("either")
        # Left free, a small model makes the answer up, or makes the same call for ever.
        choices = await ask("either" if state.steps or self.can_act else "call")
        fresh = [each if each and each.text != state.last_calls else None for each in choices]
        return fresh + await ask("answer") if any(choices) and not any(fresh) else fresh

    def _choice(self, reply: Completion, state: Conversation) -> _Choice:
        """Read a reply. A call with side effects is made only when it comes first, and alone."""
        if not reply.tool_calls:
            if reply.broken_tool_calls:
                return _Choice("calls", "\n".join(reply.broken_tool_calls), reply)
            return _Choice("answer", read_answer(reply.text) or reply.text.strip(), reply)

        def is_safe(call: ToolCall) -> bool:
            return bool(self._fault(call, state)) or not has_side_effects(self.tools[call.name])

        safe = list(takewhile(is_safe, reply.tool_calls))
        calls = safe or reply.tool_calls[:1]
        text = "\n".join(map(call_as_text, calls))
        return _Choice("calls" if safe else "action", text, reply, calls)

    def _about(self, calls: Sequence[ToolCall]) -> dict[str, Any]:
        effects = [effect_of(self.tools.get(call.name)) for call in calls]
        return {"calls": list(map(call_as_text, calls)), "effects": effects} if calls else {}

    def _fault(self, call: ToolCall, state: Conversation) -> str | None:
        if call.name in state.blocked:
            return f"{call.name} was not run, because its last call may have taken effect"
        if fault := find_fault(call, self.tools):
            return fault
        tool = self.tools[call.name]
        for earlier in state.raised:
            is_valid = earlier.name == call.name and not find_fault(earlier, self.tools)
            if is_valid and arguments_of(tool, call).repeats(arguments_of(tool, earlier)):
                return f"{call.name} was not run again: it is unknown whether its call took effect"
        return None

    async def _make_calls(
        self,
        state: Conversation,
        choice: _Choice,
        vote: dict[str, Any],
        run: _SearchMemory,
        ctx: Context,
    ) -> Thought[Conversation]:
        """Make a reply's calls at once; or in order, if they may depend on an environment."""
        snapshot = state.snapshot

        async def make(call: ToolCall) -> _Made:
            nonlocal snapshot
            if fault := self._fault(call, state):
                return _Made(error(fault), run=False)
            tool = self.tools[call.name]
            if run.environment is None or tool.environment is None:
                run_id, goal, system = self.scope
                place = [[goal, run_id], state.actions]
                repeats = state.reads.count(call_as_text(call))
                found = await read(tool, call, place, system, repeats, ctx, keep=bool(run_id))
                return _Made(*found)
            work = partial(observe, tool, call)
            observation, snapshot = await run.environment.run(tool, work, snapshot, ctx)
            return _Made(observation)

        limit = None if run.environment is None else 1
        made = await gather(make, choice.calls, limit=limit)
        added: Sequence[Message] = exchange(choice.reply, [each.observation for each in made])
        if not made:  # a server would refuse the broken call as part of a conversation
            made = [_Made(_BROKEN, run=False)]
            vote = vote | {"calls": [choice.text], "effects": [effect_of(None)]}
            added = [
                {"role": "assistant", "content": choice.text},
                {"role": "user", "content": _BROKEN.text},
            ]
        reads = (*state.reads, *(texts := list(map(call_as_text, choice.calls))))
        stored = [each for each in state.stored if call_as_text(each[0]) not in texts]
        for call, each in zip(choice.calls, made, strict=False):
            if each.replayed:
                stored.append((call, each.observation.text))
        after = replace(state, snapshot=snapshot, reads=reads, stored=tuple(stored))
        return _step(after, choice.text, added, made, "call", vote)

    async def _read_again(
        self, state: Conversation, run: _SearchMemory, ctx: Context
    ) -> Thought[Conversation] | None:
        """Before a new action, repeat the reads whose results came from an earlier run.

        If any has changed, the step shows the model that in place of acting, and it chooses again.
        """
        if not state.stored or ctx.model.offline or run.journal.has(state.actions + 1):
            return None
        now = await gather(lambda each: observe(self.tools[each[0].name], each[0]), state.stored)
        calls: list[ToolCall] = []
        results = []
        for (call, before), result in zip(state.stored, now, strict=True):
            if result.text != before:
                calls.append(replace(call, id=f"r{len(state.messages):04}{len(calls):04}"))
                results.append(result)
                ctx.note(f"{call_as_text(call):.200} has changed, so the model chose again.")
        if not calls:
            return None
        added = exchange(Completion("", tool_calls=tuple(calls)), results)
        after = replace(state, pending=None, stored=(), steps=state.steps - 1)  # it costs no step
        text, made = "\n".join(map(call_as_text, calls)), list(map(_Made, results))
        return _step(after, text, added, made, "call", self._about(calls))

    async def _act(
        self, state: Conversation, run: _SearchMemory, ctx: Context
    ) -> Thought[Conversation]:
        """Make the pending call; or if an earlier run made one here, tell the model of that."""
        reply, shared = state.pending, run.environment
        assert reply is not None
        wanted = reply.tool_calls[0]
        tool, action = self.tools[wanted.name], ActionRecord(wanted)
        if shared and shared.fault and not run.journal.has(state.actions + 1):
            raise ModelError(f"{wanted.name} was not run. {shared.fault}")

        async def make() -> ActionRecord:
            made = await act(tool, wanted)
            return made._replace(change=shared and await shared.change_since(state.snapshot))

        async def take() -> ToolResult:
            nonlocal action
            action = await run.journal.run_once(state.actions + 1, wanted, make, ctx)
            if shared and action.replayed:
                await shared.redo(action, state.snapshot, ctx)
            return action.observation

        async def take_in_turn() -> tuple[ToolResult, Any]:
            if shared is None:
                return await take(), None
            return await shared.run(tool, take, state.snapshot, ctx)

        observation, snapshot = await with_grace(take_in_turn, (action.observation, state.snapshot))
        call = call_as_text(action.call)
        facts = {**(ctx.node.thought.facts or {}), "calls": [call]}
        if call != call_as_text(wanted):
            reply, facts["wanted"] = Completion("", tool_calls=(action.call,)), call_as_text(wanted)
        after = replace(
            state,
            pending=None,
            snapshot=snapshot,
            actions=state.actions + 1,
            agreement=1.0,
            reads=(),
            stored=state.stored if action.replayed else (),
        )
        if observation.unfinished:
            after = replace(after, blocked=state.blocked | {action.call.name})
        elif observation.failed and not observation.no_effect:
            ctx.note(f"{call:.200} raised an error and may have taken effect. It is not repeated.")
            after = replace(after, raised=(*state.raised, action.call))
        made = [_Made(observation, action.replayed)]
        return _step(after, call, exchange(reply, [observation]), made, "action", facts)


def _agreement(pool: Pool[int], pools: Sequence[Pool[int]]) -> float:
    """Compare a choice's votes with the leader's: first to answer or not, then which call.

    Answers are not compared with each other here, because the last vote does that.
    """
    answers = [each.weight for each in pools if each.answer.kind == "answer"]
    calls = [each.weight for each in pools if each.answer.kind != "answer"]
    side = sum(answers) if pool.answer.kind == "answer" else sum(calls) * pool.weight / max(calls)
    return side / max(sum(answers), sum(calls))


def _step(
    state: Conversation,
    calls: str,
    added: Sequence[Message],
    made: Sequence[_Made],
    kind: str,
    facts: dict[str, Any],
) -> Thought[Conversation]:
    after = replace(
        state,
        messages=(*state.messages, *added),
        steps=state.steps + 1,
        last_calls=calls,
        failed=any(each.observation.failed for each in made),
    )
    text = "\n".join([calls, *(f"→ {each.observation.text}" for each in made)])
    outcomes, replayed = [each.outcome for each in made], [each.replayed for each in made]
    return _thought(text, after, kind, facts | {"outcomes": outcomes, "replayed": replayed})


def _thought(
    text: str, state: Conversation, kind: str, facts: dict[str, Any]
) -> Thought[Conversation]:
    return Thought(text, state, prior=state.score, kind=kind, facts=facts)
