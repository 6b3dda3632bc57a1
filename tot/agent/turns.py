"""The agent's generator: sample turns, merge the equal ones, and make their calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial
from itertools import chain, repeat, takewhile
from typing import Any, Literal

from tot.agent.asking import Wanted, sample_turns
from tot.agent.conversation import Conversation, ToolResult, call_as_text, error
from tot.agent.environment import SharedEnvironment
from tot.agent.journal import ActionRecord, Journal, Scope, grace
from tot.agent.tool import (
    Environment,
    Tool,
    act,
    arguments_of,
    describe,
    effect_of,
    find_fault,
    observe,
    read,
    winning_calls,
)
from tot.base.concurrency import gather
from tot.base.errors import ModelError
from tot.core.calls import Completion, Message, Sampling, ToolCall
from tot.core.tree import Thought
from tot.engine.context import Context
from tot.parsing import read_answer

_LONGEST_RIVAL = 200
_BROKEN = error("the arguments of a call must be one JSON object", refused=True)
_NOT_RUN = ToolResult("Not run. If you still need this call, make it again by itself.")


class Instruction(Enum):
    """What the generator is to do with a node."""

    SAMPLE = "sample the next turn"
    ACT = "make the pending call"
    WAIT = "make nothing"


@dataclass(eq=False)
class _Choice:
    """What some samples want to do. Equal texts are one choice, and a voter is a reply's number."""

    kind: Literal["answer", "calls", "action"]
    text: str
    reply: Completion
    calls: Sequence[ToolCall] = ()
    voters: list[int] = field(default_factory=list)
    is_followed: bool = False


@dataclass
class _Poll:
    """All of one state's samples, so that expanding it again adds to a vote and starts no other.

    There are more replies than samples if the model was asked twice.
    """

    samples: int = 0
    replies: int = 0
    choices: dict[str, _Choice] = field(default_factory=dict)
    has_planned: bool = False

    def count(self, choices: Sequence[_Choice | None], samples: int) -> list[_Choice]:
        """Add votes, and return all the choices so far, the most wanted first."""
        for voter, choice in enumerate(choices, self.replies):
            if choice:
                self.choices.setdefault(choice.text, choice).voters.append(voter)
        self.replies += len(choices)
        self.samples += samples
        return sorted(self.choices.values(), key=lambda choice: -len(choice.voters))


@dataclass(eq=False)
class Turns:
    """The generator of `agent_task`, which describes the settings."""

    tools: Mapping[str, Tool]
    environment: Environment | None
    samples: int
    steps: int
    scope: Scope
    sampling: Sampling

    async def __call__(self, state: Conversation, ctx: Context) -> list[Thought[Conversation]]:
        """Do as `AgentSearch` has said."""
        if ctx.order is Instruction.WAIT:
            return []
        if self not in ctx.memo:
            await self._begin(ctx)
        if ctx.order is Instruction.ACT:
            return [await self._read_again(state, ctx) or await self._act(state, ctx)]
        if ctx.node.parent is None and (shared := ctx.memo[self]):
            state = replace(state, snapshot=shared.start)
        return [] if state.pending else await self._sample(state, ctx)

    @property
    def can_act(self) -> bool:
        """Whether any tool has side effects."""
        return "action" in map(effect_of, self.tools.values())

    async def _begin(self, ctx: Context) -> None:
        """Read the journal, and keep this search's use of the environment, if any, in its memo."""
        shared = None if self.environment is None else SharedEnvironment(self.environment)
        ctx.memo[self] = shared
        if shared:
            await shared.open()
        if self.can_act:
            await Journal(self.scope, ctx).open()

    async def _sample(self, state: Conversation, ctx: Context) -> list[Thought[Conversation]]:
        """Return the action that most samples want, as a pending node, or else every safe step."""
        poll: _Poll = ctx.memo.setdefault((self, ctx.node.id), _Poll())
        choices = poll.count(await self._ask(state, ctx), self.samples)

        def vote(*agreeing: _Choice) -> dict[str, Any]:
            rivals = [each for each in choices if each not in agreeing]
            return {
                "voters": sorted(voter for each in agreeing for voter in each.voters),
                "samples": poll.samples,
                "rivals": [each.text[:_LONGEST_RIVAL] for each in rivals],
                "rival_votes": [len(each.voters) for each in rivals],
                **self._about(agreeing[0].calls),
            }

        async def follow(choice: _Choice) -> Thought[Conversation]:
            choice.is_followed = True
            agreement = state.agreement * _agreement(choice, choices)
            branch = replace(state, votes=len(choice.voters), agreement=agreement)
            if choice.kind == "calls":
                return await self._make_calls(branch, choice, vote(choice), ctx)
            messages = (*state.messages, choice.reply.message)
            answered = replace(branch, messages=messages, answer=choice.text)
            return _thought(choice.reply.text.strip(), answered, "answer", vote(choice))

        # A state plans one action, or a call that the judge turned down would come back reworded.
        actions = [each for each in choices if each.kind == "action" and not poll.has_planned]
        calls = [each.calls[0] for each in actions for _ in each.voters]
        if winners := winning_calls(calls, self.tools, poll.samples, ctx.note):
            poll.has_planned = True
            won = [poll.choices[text] for text in dict.fromkeys(map(call_as_text, winners))]
            pending = replace(state, pending=won[0].reply, votes=len(winners), failed=False)
            return [_thought(f"Next call: {won[0].text}", pending, "planned action", vote(*won))]
        new = [each for each in choices if each.kind != "action" and not each.is_followed]
        return await ctx.gather(follow, new)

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
            return bool(self._fault(call, state)) or effect_of(self.tools[call.name]) != "action"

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
        self, state: Conversation, choice: _Choice, vote: dict[str, Any], ctx: Context
    ) -> Thought[Conversation]:
        """Make a reply's calls at once; or in order, if they may depend on an environment."""
        if not choice.calls:  # a server would refuse the broken call as part of a conversation
            added = [
                {"role": "assistant", "content": choice.text},
                {"role": "user", "content": _BROKEN.text},
            ]
            facts = vote | {"calls": [choice.text], "effects": [effect_of(None)]}
            return _step(state, choice.text, added, [_BROKEN], "call", facts)
        shared: SharedEnvironment | None = ctx.memo[self]
        snapshot = state.snapshot

        async def make(call: ToolCall) -> ToolResult:
            nonlocal snapshot
            if fault := self._fault(call, state):
                return error(fault, refused=True)
            tool = self.tools[call.name]
            if shared is None or tool.environment is None:
                run_id, goal, system, _ = self.scope
                place = [[goal, run_id], state.actions]
                repeats = state.reads.count(call_as_text(call))
                return await read(tool, call, place, system, repeats, ctx, keep=bool(run_id))
            work = partial(observe, tool, call)
            result, snapshot = await shared.run(tool, work, snapshot, ctx)
            return result

        results = await gather(make, choice.calls, limit=1 if shared else None)
        texts = list(map(call_as_text, choice.calls))
        stored = [each for each in state.stored if call_as_text(each[0]) not in texts]
        stored += [(c, r.text) for c, r in zip(choice.calls, results, strict=True) if r.replayed]
        after = replace(state, snapshot=snapshot, reads=(*state.reads, *texts), stored=(*stored,))
        return _step(after, choice.text, _exchange(choice.reply, results), results, "call", vote)

    async def _read_again(self, state: Conversation, ctx: Context) -> Thought[Conversation] | None:
        """Before a new action, repeat the reads whose results came from an earlier run.

        If any has changed, the step shows the model that in place of acting, and it chooses again.
        """
        if not state.stored or ctx.model.offline or Journal(self.scope, ctx).has(state.actions + 1):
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
        added = _exchange(Completion("", tool_calls=tuple(calls)), results)
        after = replace(state, pending=None, stored=(), steps=state.steps - 1)  # it costs no step
        text = "\n".join(map(call_as_text, calls))
        return _step(after, text, added, results, "call", self._about(calls))

    async def _act(self, state: Conversation, ctx: Context) -> Thought[Conversation]:
        """Make the pending call; or if an earlier run made one here, tell the model of that."""
        shared: SharedEnvironment | None = ctx.memo[self]
        reply, journal, number = state.pending, Journal(self.scope, ctx), state.actions + 1
        assert reply is not None
        tool = self.tools[(wanted := reply.tool_calls[0]).name]
        if shared and shared.fault and not journal.has(number):
            raise ModelError(f"{wanted.name} was not run. {shared.fault}")
        action = ActionRecord(wanted)

        async def make() -> ActionRecord:
            made = await act(tool, wanted)
            return made._replace(change=shared and await shared.change_since(state.snapshot))

        async def take() -> ToolResult:
            nonlocal action
            action = await journal.run_once(number, wanted, make)
            if shared and action.result.replayed:
                await shared.redo(action, state.snapshot, ctx)
            return action.result

        result, snapshot = action.result, state.snapshot
        async with grace():
            if shared:
                result, snapshot = await shared.run(tool, take, snapshot, ctx)
            else:
                result = await take()
        call = call_as_text(action.call)
        facts = {**(ctx.node.thought.facts or {}), "calls": [call]}
        if call != call_as_text(wanted):
            reply, facts["wanted"] = Completion("", tool_calls=(action.call,)), call_as_text(wanted)
        after = replace(
            state,
            pending=None,
            snapshot=snapshot,
            actions=number,
            agreement=1.0,
            reads=(),
            stored=state.stored if action.result.replayed else (),
        )
        if result.unfinished:
            after = replace(after, blocked=state.blocked | {action.call.name})
        elif result.failed and not result.no_effect:
            ctx.note(f"{call:.200} raised an error and may have taken effect. It is not repeated.")
            after = replace(after, raised=(*state.raised, action.call))
        return _step(after, call, _exchange(reply, [result]), [result], "action", facts)


def _agreement(choice: _Choice, choices: Sequence[_Choice]) -> float:
    """Compare a choice's votes with the leader's: first to answer or not, then which call.

    Answers are not compared with each other here, because the last vote does that.
    """
    answers = sum(len(each.voters) for each in choices if each.kind == "answer")
    calls = [len(each.voters) for each in choices if each.kind != "answer"]
    side = answers if choice.kind == "answer" else sum(calls) * len(choice.voters) / max(calls)
    return side / max(answers, sum(calls))


def _exchange(reply: Completion, results: Sequence[ToolResult]) -> list[Message]:
    """Return a reply and its calls' results as turns. Servers want a result for every call."""
    pairs = zip(reply.tool_calls, chain(results, repeat(_NOT_RUN)), strict=False)
    told = [{"role": "tool", "tool_call_id": call.id, "content": each.text} for call, each in pairs]
    return [reply.message, *told]


def _step(
    state: Conversation,
    calls: str,
    added: Sequence[Message],
    results: Sequence[ToolResult],
    kind: str,
    facts: dict[str, Any],
) -> Thought[Conversation]:
    after = replace(
        state,
        messages=(*state.messages, *added),
        steps=state.steps + 1,
        last_calls=calls,
        failed=any(each.failed for each in results),
    )
    text = "\n".join([calls, *(f"→ {each.text}" for each in results)])
    outcomes, replayed = [each.outcome for each in results], [each.replayed for each in results]
    return _thought(text, after, kind, facts | {"outcomes": outcomes, "replayed": replayed})


def _thought(
    text: str, state: Conversation, kind: str, facts: dict[str, Any]
) -> Thought[Conversation]:
    return Thought(text, state, prior=state.score, kind=kind, facts=facts)
