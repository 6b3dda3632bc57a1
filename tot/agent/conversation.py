"""An agent's state, and the tools' results that go into it."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tot.core.calls import Completion, Message, ToolCall, text_of

_FAILED_CALL_FACTOR = 0.25


class ToolResult(NamedTuple):
    """What the model is told of a call.

    Attributes:
        unfinished: The tool started and never returned.
        no_effect: The call failed, and is known to have changed nothing.
        replayed: An earlier run made the call.
        refused: The call was not made.
    """

    text: str
    failed: bool = False
    unfinished: bool = False
    no_effect: bool = False
    replayed: bool = False
    refused: bool = False

    @property
    def outcome(self) -> str:
        """Its word in a step's `facts`."""
        if self.refused:
            return "refused"
        if self.unfinished:
            return "unknown"
        return "failed" if self.failed else "ran"


def error(reason: str, **flags: bool) -> ToolResult:
    """Return the result of a failed call."""
    return ToolResult(f"Error: {reason}", True, **flags)


@dataclass(frozen=True, kw_only=True)
class Conversation:
    """An agent's state. `str` gives its transcript.

    Attributes:
        messages: The turns so far in OpenAI's form, the goal first.
        answer: The model's answer, once it has given one.
        snapshot: The environment as this branch has left it.
        pending: A reply whose call has side effects, has won the vote, and has not run yet.
        steps: How many replies have called tools.
        actions: How many calls with side effects have been made.
        votes: How many samples chose the last step.
        agreement: 1 if every step since the last action had the most votes, and less otherwise.
        last_calls: The calls of the last step, as text.
        reads: The calls since the last action, as text.
        failed: Whether the last call failed.
        blocked: The tools that may not run again, because a call's outcome is unknown.
        raised: The actions that raised an error, and may have taken effect all the same.
        stored: The read-only calls whose latest result here is an earlier run's, with that result.
    """

    messages: tuple[Message, ...]
    answer: str | None = None
    snapshot: Any = field(default=None, compare=False, repr=False)
    pending: Completion | None = None
    steps: int = 0
    actions: int = 0
    votes: int = 1
    agreement: float = 1.0
    last_calls: str = ""
    reads: tuple[str, ...] = ()
    failed: bool = False
    blocked: frozenset[str] = frozenset()
    raised: tuple[ToolCall, ...] = ()
    stored: tuple[tuple[ToolCall, str], ...] = ()

    @property
    def score(self) -> float:
        """The default evaluation, which costs no call."""
        return round(self.agreement * (_FAILED_CALL_FACTOR if self.failed else 1), 9)

    def __str__(self) -> str:
        lines = []
        for message in self.messages:
            label = {"tool": "Result"}.get(message["role"], message["role"].capitalize())
            if text := text_of(message):
                lines.append(f"{label}: {text}")
            for call in message.get("tool_calls", ()):
                lines.append(f"Call: {call['function']['name']}({call['function']['arguments']})")
        if self.pending:
            lines.append(f"Next call: {call_as_text(self.pending.tool_calls[0])}")
        return "\n".join(lines)


def call_as_text(call: ToolCall) -> str:
    """Write a call out. Equal calls give equal texts."""
    return f"{call.name}({json.dumps(call.arguments, sort_keys=True, ensure_ascii=False)})"
