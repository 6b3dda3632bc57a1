"""A conversation as a problem: how its samples are asked for, read and voted on."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

from tot.agent.conversation import call_as_text
from tot.base.errors import InputError
from tot.base.threads import in_thread
from tot.core.calls import Completion, Message, Sampling, is_empty, text_of
from tot.models.base import Model
from tot.parsing import read_answer
from tot.parsing.markup import unfenced
from tot.serve.errors import ApiError
from tot.serve.request import ChatRequest
from tot.thinking.prompts import with_instruction
from tot.vote.attempts import (
    AT_ONCE,
    REVIEW,
    STEPWISE,
    Attempt,
    Attempts,
    Judge,
    is_long,
    needs_examples,
)
from tot.vote.output import Invalid, OutputType, SchemaOutput
from tot.vote.typed import MaybeTyped

REPLY_TOKENS = 2_048
MAX_SCHEMA_BYTES = 64_000

# A greeting or a poem must not come back as numbered steps and an "Answer:".
_STEPWISE_IF_A_PROBLEM = (
    "(If this has one short right answer, work it out step by step, and end with a line that has "
    '"Answer:" and only that answer. If not, or if you were told to reply in another form, reply '
    "as you would without this note.)"
)


class ChatAttempts(Attempts):
    """Whole replies to a `Chat`, with the client's settings."""

    direct: Chat

    def request(self, last: Attempt, model: Model) -> tuple[str | list[Message], Sampling]:
        """Return the client's own messages, with how to answer if the reply is plain text."""
        chat = self.direct
        is_first_try = self._instruction is STEPWISE and not last.reply
        if (
            is_first_try
            and chat.is_plain
            and not chat.request.has_pictures
            and needs_examples(model, chat)
        ):
            prompt, usual = super().request(last, model)
            return prompt, usual | chat.sampling
        notes: list[str] = []
        if last.reply:
            notes += f"An attempt:\n{last.reply}", f"{REVIEW} Write only the new reply."
        if chat.is_plain:
            notes.append(AT_ONCE if self._instruction is AT_ONCE else _STEPWISE_IF_A_PROBLEM)
        turns, note = chat.request.turns, "\n\n".join(notes)
        if note and turns[-1]["role"] == "user":
            turns = list(cast(Sequence[Message], with_instruction(note, turns, after=True)))
        elif note:
            turns = [*turns, {"role": "user", "content": note}]
        return turns, {"max_tokens": REPLY_TOKENS, **chat.sampling}

    async def read(self, reply: Completion) -> Attempt | None:
        """Find what a reply votes for: its tool calls, its JSON, its answer, or all its text."""
        chat = self.direct
        if is_empty(reply) or not chat.allows_calls(reply):
            return None
        text = chat.show(reply)
        if reply.tool_calls:
            calls = "; ".join(sorted(map(call_as_text, reply.tool_calls)))
            return Attempt(text, calls, "", [("tool calls", calls)], is_long(calls), reply)
        if chat.format:
            return await in_thread(_json_in, reply, chat.format)
        if answer := read_answer(reply.finished_text, whole=self._wants_text):
            return Attempt(text, answer, "", self._version_in(answer), is_long(answer), reply)
        if reply.truncated:
            return None
        # Where there are tools, replies in words agree on one thing: to call none.
        return Attempt(text, text, "", "no call" if chat.request.tool_names else None, True, reply)

    def last_resort(self, reply: Completion) -> str:
        """Only a reply that was cut short may stand in. One that broke the client's rules not."""
        chat = self.direct
        return chat.show(reply) if reply.truncated and chat.allows_calls(reply) else ""

    def judge(self, votes: int) -> Judge:
        """Return an evaluator that sees the conversation, and picks among whole replies."""
        chat = self.direct
        lines = ["Which choice is the assistant's best next turn in this conversation?"]
        if tools := chat.request.tool_names:
            lines.append(f"The assistant may call these tools: {', '.join(tools)}.")
        for turn in chat.request.turns:
            calls = [str(call.get("function")) for call in turn.get("tool_calls", ())]
            lines.append(" ".join(filter(None, [f"{turn['role']}:", text_of(turn), *calls])))
        return Judge("\n\n".join(lines), n=3, orders=1, show=lambda attempt: attempt.reply)


@dataclass(frozen=True, kw_only=True)
class Chat(MaybeTyped):
    """A request, as the baselines and the default vote take it.

    Attributes:
        request: What the client sent. `question` is the user's last turn, after `history`.
        sampling: Its settings for a reply.
        format: What a reply's text must fit.
        output: The same, if it names fields that can be voted on one by one.
    """

    attempts: ClassVar[type[Attempts]] = ChatAttempts

    request: ChatRequest
    sampling: Sampling
    format: OutputType | None

    @classmethod
    async def of(cls, request: ChatRequest, sampling: Sampling) -> Chat:
        """Read a request, or raise `ApiError`."""
        turns, schema = request.turns, request.reply_schema
        last = max(place for place, turn in enumerate(turns) if turn["role"] == "user")
        form = None if schema is None else await in_thread(_format_of, schema)
        has_fields = bool(schema and schema.keys() - {"type"})
        return cls(
            question=text_of(turns[last]).strip(),
            history=turns[:last],
            request=request,
            sampling=sampling,
            format=form,
            output=form if has_fields else None,
        )

    @property
    def is_plain(self) -> bool:
        """Whether it ends with the user's turn, and the reply has no form to keep to."""
        request = self.request
        return request.turns[-1]["role"] == "user" and not (self.format or request.tool_names)

    def show(self, reply: Completion) -> str:
        """Write a reply out, with its tool calls."""
        text = (unfenced(reply.text) if self.format else reply.text).strip()
        return "\n".join(filter(None, [text, *map(call_as_text, reply.tool_calls)]))

    def allows_calls(self, reply: Completion) -> bool:
        """Tell whether a reply keeps to `tools` and `tool_choice`, which some servers ignore."""
        request, names = self.request, [call.name for call in reply.tool_calls]
        if reply.broken_tool_calls or (request.parallel_tool_calls is False and len(names) > 1):
            return False
        if not names:
            return request.tool_choice in (None, "none", "auto")
        return set(names).issubset(request.tool_names)


def _format_of(schema: dict[str, Any]) -> OutputType:
    try:
        if len(json.dumps(schema)) > MAX_SCHEMA_BYTES:
            raise InputError(f"the schema is longer than {MAX_SCHEMA_BYTES:,} bytes")
        return SchemaOutput(schema)
    except InputError as error:
        raise ApiError(400, f"'response_format': {error}.", param="response_format") from None


def _json_in(reply: Completion, output: OutputType) -> Attempt | None:
    """Return the sample with only its JSON as its text, in the model's layout if that is valid."""
    try:
        sample = output.read(reply)
    except Invalid:
        return None
    text, answer = str(sample.answer), json.dumps(sample.output, sort_keys=True, ensure_ascii=False)
    with suppress(ValueError, RecursionError):
        if json.loads(own := unfenced(reply.text).strip()) == sample.output:
            text = own
    reply = replace(reply, text=text)
    return replace(sample, reply=text, answer=answer, is_text=is_long(answer), completion=reply)
