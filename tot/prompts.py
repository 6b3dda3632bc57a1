"""Prompts as templates or functions."""

from collections.abc import Callable
from typing import TypeAlias, TypeVar

from tot.task import state_as_text

S = TypeVar("S")

Prompt: TypeAlias = str | Callable[[S], str]


def render(prompt: Prompt[S], state: S) -> str:
    """Put the state in place of `{state}`, or after a text that lacks it.

    This is not `str.format`, so any other braces stay as they are.
    """
    if callable(prompt):
        return prompt(state)
    shown = state_as_text(state)
    if "{state}" in prompt:
        return prompt.replace("{state}", shown)
    return f"{prompt}\n\n{shown}" if shown else prompt
