"""An agent's tools as modules."""

import hashlib
import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any

from chameleon_adapter import prompts
from chameleon_adapter.inventory import Module
from chameleon_adapter.state import Query, State
from tot import Context, InputError, Tool

_ROWS_SHOWN = 40


def as_modules(
    given: Iterable[Module | Tool | Callable[..., Any]], query: Query, run_id: str
) -> list[Module]:
    """Make modules of tools and typed functions. The model writes the arguments of their calls."""
    parts = [each if isinstance(each, Module | Tool) else _as_tool(each) for each in given]
    actions = [each.name for each in parts if isinstance(each, Tool) and not each.read_only]
    if actions and not run_id.strip():
        raise InputError(f"{actions[0]} may have side effects, so this job needs its own run_id")
    # An action must not rest on what an earlier run read.
    keeps_reads = bool(run_id) and not actions
    return [
        p if isinstance(p, Module) else _as_module(p, query, run_id, keeps_reads) for p in parts
    ]


def _as_tool(function: Callable[..., Any]) -> Tool:
    if not callable(function) or _takes_state(function):
        raise InputError(f"{function!r:.60} is neither a tool nor a module made with @module")
    return Tool(function)


def _as_module(tool: Tool, query: Query, run_id: str, keeps_reads: bool) -> Module:
    # Plans are read without regard to case or punctuation.
    name = "_".join(re.findall("[a-z0-9]+", tool.name.lower()))

    async def run(state: State, ctx: Context) -> str:
        # A read may depend on all that ran before it. An action is the same one in every plan.
        place = state.ran if tool.read_only else state.ran.count(name)
        picture = query.image and hashlib.sha256(query.image.data).hexdigest()
        goal = [prompts.problem(query), picture]
        key, has_id = [*goal, run_id, place], keeps_reads or not tool.read_only
        prompt = prompts.problem(state, max_rows=_ROWS_SHOWN)
        return await tool.use(prompt, ctx, key=key, has_id=has_id, job=(run_id, goal))

    description = " ".join(tool.description.split()) or f"Calls {tool.name}."
    return Module(name, description, run, gives=f"{name}_result", speculative=tool.read_only)


def _takes_state(function: Callable[..., Any]) -> bool:
    return inspect.isfunction(function) and "ctx" in inspect.signature(function).parameters
