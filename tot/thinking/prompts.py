"""Prompts as templates or functions."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeAlias, TypeVar

from tot.base.callbacks import Callback, MaybeAwaitable
from tot.core.calls import Message
from tot.engine.task import state_as_text

S = TypeVar("S")

Prompt: TypeAlias = str | Callable[[S], MaybeAwaitable[str | Sequence[Message]]]
"""Text with `{state}` in it, or a function from a state to text or to a list of messages."""


class Template(Generic[S]):
    """Makes the prompt for a state."""

    def __init__(self, prompt: Prompt[S]) -> None:
        self._prompt: str | Callback[str | Sequence[Message]] = (
            Callback(prompt) if callable(prompt) else prompt
        )

    async def render(self, state: S) -> str | Sequence[Message]:
        """Put the state in place of `{state}`, or after a text that lacks it.

        This is not `str.format`, so any other braces stay as they are.
        """
        if not isinstance(self._prompt, str):
            return await self._prompt(state)
        shown = state_as_text(state)
        if "{state}" in self._prompt:
            return self._prompt.replace("{state}", shown)
        return f"{self._prompt}\n\n{shown}" if shown else self._prompt


def with_instruction(
    instruction: str, prompt: str | Sequence[Message], *, after: bool = False
) -> str | Sequence[Message]:
    """Put an instruction before or `after` a prompt, or a conversation's last user turn."""

    def joined(text: str) -> str:
        return f"{text}\n\n{instruction}" if after else f"{instruction}\n\n{text}"

    if isinstance(prompt, str):
        return joined(prompt)
    turns = list(map(dict, prompt))
    for turn in reversed(turns):
        if turn.get("role") == "user":
            content, part = turn["content"], {"type": "text", "text": instruction}
            turn["content"] = joined(content) if isinstance(content, str) else [*content, part]
            break
    return turns
