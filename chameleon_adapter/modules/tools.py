"""An agent's tools as modules."""

import hashlib
import inspect
import re
from collections.abc import Callable
from typing import Any

from chameleon_adapter import prompts
from chameleon_adapter.inventory import Module
from chameleon_adapter.state import Query, State
from tot import Context, InputError, Tool

_ROWS_SHOWN = 40


def as_module(given: Module | Tool | Callable[..., Any], query: Query, run_id: str) -> Module:
    """Make a module of a tool or a typed function. The model writes the arguments of its call."""
    if isinstance(given, Module):
        return given
    if not isinstance(given, Tool) and (not callable(given) or _takes_state(given)):
        raise InputError(f"{given!r:.60} is neither a tool nor a module made with @module")
    tool = given if isinstance(given, Tool) else Tool(given)
    # Plans are read without regard to case or punctuation.
    name = "_".join(re.findall("[a-z0-9]+", tool.name.lower()))

    async def run(state: State, ctx: Context) -> str:
        # A read may depend on all that ran before it. An action is the same one in every plan.
        place = state.ran if tool.read_only else state.ran.count(name)
        picture = query.image and hashlib.sha256(query.image.data).hexdigest()
        key = [prompts.problem(query), picture, run_id, place]
        prompt = prompts.problem(state, max_rows=_ROWS_SHOWN)
        return await tool.use(prompt, ctx, key=key, has_id=bool(run_id))

    description = " ".join(tool.description.split()) or f"Calls {tool.name}."
    return Module(name, description, run, gives=f"{name}_result", speculative=tool.read_only)


def _takes_state(function: Callable[..., Any]) -> bool:
    return inspect.isfunction(function) and "ctx" in inspect.signature(function).parameters
