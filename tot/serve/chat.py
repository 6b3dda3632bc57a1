"""A conversation as a problem: how its samples are asked for, read and voted on."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from tot.agent.conversation import call_as_text
from tot.base.threads import in_thread
from tot.core.calls import Completion, Message, Sampling, is_empty, text_of
from tot.core.tree import Node
from tot.engine.context import Context
from tot.engine.search import Search
from tot.engine.task import Direct, Score
from tot.models.base import Model
from tot.parsing import read_answer
from tot.serve.formats import JsonFormat, unfenced
from tot.serve.request import ChatRequest
from tot.thinking.evaluators import Vote
from tot.vote.attempts import AT_ONCE, REVIEW, STEPWISE, Attempt, Attempts
from tot.vote.consistency import sample_in_waves
from tot.vote.examples import suits
from tot.vote.tally import Tally

REPLY_TOKENS = 2_048

# A greeting or a poem must not come back as numbered steps and an "Answer:".
_STEPWISE_IF_A_PROBLEM = (
    "(If this has one short right answer, work it out step by step, and end with a line that has "
    '"Answer:" and only that answer. If not, or if you were told to reply in another form, reply '
    "as you would without this note.)"
)
_NO_CALL = "(a reply that calls no tool)"


class ChatAttempts(Attempts):
    """Whole replies to a `Chat`, with the client's settings."""

    _direct: Chat

    def request(self, last: Attempt, model: Model) -> tuple[str | list[Message], Sampling]:
        """Return the client's own messages, with how to answer if the reply is plain text."""
        chat = self._direct
        is_first_try = self._instruction is STEPWISE and not last.reply
        if is_first_try and chat.is_plain and not chat.request.has_pictures and suits(model, chat):
            prompt, usual = super().request(last, model)
            return prompt, usual | chat.sampling
        notes: list[str] = []
        if last.reply:
            notes += f"An attempt:\n{last.reply}", f"{REVIEW} Write only the new reply."
        if chat.is_plain:
            notes.append(AT_ONCE if self._instruction is AT_ONCE else _STEPWISE_IF_A_PROBLEM)
        turns = _with_note(chat.turns, "\n\n".join(notes)) if notes else list(chat.turns)
        return turns, {"max_tokens": REPLY_TOKENS, **chat.sampling}

    async def read(self, reply: Completion) -> Attempt | None:
        """Find what a reply votes for: its tool calls, its JSON, its answer, or all its text."""
        chat = self._direct
        if is_empty(reply) or not chat.allows_calls(reply):
            return None
        text = chat.show(reply)
        if reply.tool_calls:
            return Attempt(text, _exactly("; ".join(sorted(map(call_as_text, reply.tool_calls)))))
        if chat.format is not None:
            normal = await in_thread(chat.format.normal_form, text)
            return None if normal is None else Attempt(text, _exactly(normal))
        if answer := read_answer(reply.finished_text):
            return Attempt(text, answer)
        if reply.truncated:
            return None
        return Attempt(text, _NO_CALL if chat.request.tool_names else text)

    def last_resort(self, reply: Completion) -> str:
        """Only a reply that was cut short may stand in. One that broke the client's rules not."""
        chat = self._direct
        return chat.show(reply) if reply.truncated and chat.allows_calls(reply) else ""

    def is_text(self, attempt: Attempt) -> bool:
        """A reply that names no answer is a text, however short."""
        return attempt.answer == attempt.reply or super().is_text(attempt)


@dataclass(frozen=True, kw_only=True)
class Chat(Direct):
    """A request, as the baselines and the default vote take it.

    Attributes:
        request: What the client sent.
        turns: All its messages. `question` is the user's last, and `history` those before that.
        sampling: Its settings for a reply.
        format: What a reply's text must fit.
    """

    attempts: ClassVar[type[Attempts]] = ChatAttempts

    request: ChatRequest
    turns: Sequence[Message]
    sampling: Sampling
    format: JsonFormat | None

    @classmethod
    async def of(cls, request: ChatRequest, model: Model) -> Chat:
        """Read a request for `model`, or raise `ApiError`."""
        turns, schema = request.turns, request.reply_schema
        last = max(place for place, turn in enumerate(turns) if turn["role"] == "user")
        return cls(
            question=text_of(turns[last]).strip(),
            history=turns[:last],
            request=request,
            turns=turns,
            sampling=request.sampling(model),
            format=None if schema is None else await in_thread(JsonFormat, schema),
        )

    @property
    def is_plain(self) -> bool:
        """Whether it ends with the user's turn, and the reply has no form to keep to."""
        return self.turns[-1]["role"] == "user" and not (self.format or self.request.tool_names)

    def show(self, reply: Completion) -> str:
        """Write a reply out, with its tool calls."""
        text = unfenced(reply.text) if self.format else reply.text.strip()
        return "\n".join(filter(None, [text, *map(call_as_text, reply.tool_calls)]))

    def allows_calls(self, reply: Completion) -> bool:
        """Tell whether a reply keeps to `tools` and `tool_choice`, which some servers ignore."""
        request, names = self.request, [call.name for call in reply.tool_calls]
        if reply.broken_tool_calls or (request.parallel_tool_calls is False and len(names) > 1):
            return False
        if not names:
            return request.tool_choice in (None, "none", "auto")
        return set(names).issubset(request.tool_names)


class Judge:
    """An evaluator that has the model pick among whole replies. Most votes never need it."""

    relative = True

    def __init__(self, chat: Chat) -> None:
        self._chat = chat

    async def __call__(self, states: Sequence[Any], ctx: Context) -> list[Score]:
        """Show it the conversation and the replies."""
        lines = ["Which choice is the assistant's best next turn in this conversation?"]
        if tools := self._chat.request.tool_names:
            lines.append(f"The assistant may call these tools: {', '.join(tools)}.")
        for turn in self._chat.turns:
            calls = [str(call.get("function")) for call in turn.get("tool_calls", ())]
            lines.append(" ".join(filter(None, [f"{turn['role']}:", text_of(turn), *calls])))
        vote = Vote[Any]("\n\n".join(lines), n=3, orders=1, show=lambda attempt: attempt.reply)
        return await vote(states, ctx)


@dataclass(frozen=True)
class VoteThenJudge:
    """The strategy of a chat's vote. The model judges only what the count leaves open."""

    in_waves: bool

    async def run(self, search: Search[Any]) -> None:
        """Sample; then judge all if no two agree, or those in words if most called no tool."""
        await (sample_in_waves(search) if self.in_waves else search.expand([search.root]))
        samples = list(dict.fromkeys(search.root.children))
        if search.task.evaluator is None or len(samples) < 2:
            return
        votes = Counter[str]()
        for node in samples:
            votes[node.state.answer] += 1 + len(node.merged)
        ((leader, count),) = votes.most_common(1)
        if count == 1 and await in_thread(_all_differ, samples):
            await search.evaluate(samples)
        elif leader == _NO_CALL:
            await search.evaluate(node for node in samples if node.state.answer == _NO_CALL)


def _all_differ(samples: Sequence[Node[Any]]) -> bool:
    tally = Tally[None]()
    for node in samples:
        tally.add(node.state.answer, None)
    return len(tally.ranked) == len(samples)


def _exactly(data: str) -> str:
    """Add a digest, since `same_answer` would take `a.txt` and `A.txt` for one argument."""
    return f"{data} #{hashlib.sha256(data.encode(errors='replace')).hexdigest()[:8]}"


def _with_note(turns: Sequence[Message], note: str) -> list[Message]:
    *earlier, last = turns
    if last["role"] != "user":
        return [*turns, {"role": "user", "content": note}]
    if isinstance(content := last["content"], str):
        return [*earlier, {**last, "content": f"{content}\n\n{note}"}]
    return [*earlier, {**last, "content": [*content, {"type": "text", "text": note}]}]
