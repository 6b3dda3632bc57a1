"""Tools: what is declared about one, and running one call of it."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache, partial
from itertools import product
from typing import Any, Protocol, cast, runtime_checkable

import anyio
import anyio.lowlevel
from pydantic import StrictBool, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from tot.agent.arguments import Arguments, elect
from tot.agent.asking import Function, sample_turns
from tot.agent.calling import NoEffect, ToolError, call_function, had_no_effect, was_cut_off
from tot.agent.conversation import ToolResult, call_as_text, error
from tot.agent.journal import UNKNOWN, ActionRecord, Journal, Scope, grace, once
from tot.base.checks import Count, Number, checked, require_known
from tot.base.errors import InputError, ModelError
from tot.base.text import encodable
from tot.core.calls import ToolCall
from tot.engine.context import Context
from tot.models.tools import stand_in, tool_schema

_VOTERS = 3


@runtime_checkable
class Environment(Protocol):
    """Something that tools change, and that can be put back. Either method may be async."""

    def snapshot(self) -> Any:
        """Return the present state, as a value that later changes do not affect."""

    def restore(self, snapshot: Any, /) -> Any:
        """Go back to an earlier state."""


@checked
@dataclass(frozen=True, eq=False)
class Tool:
    """A function that a model may call, and what a search may do with it.

    Unless it is `read_only` or has an `environment`, it is taken to have side effects.

    Attributes:
        function: A typed function, sync or async, which may yield up to 100,000 items. The model
            sees its name and docstring, and the arguments that no `functools.partial` has bound.
        read_only: It changes nothing, so any branch may call it.
        environment: An object with `snapshot()` and `restore(snapshot)`, which holds all that the
            tool changes. Branches take turns with it.
        timeout: The seconds that a call may take; None for no limit. A sync function cannot be
            stopped, only abandoned.
        max_characters: A longer result is cut, and says so.
        schema: OpenAI's dict for the tool, in place of the function's signature. The function
            then gets the model's arguments unchecked.
        free_text: The arguments of an action that its samples need not agree on. By default,
            sentences, and several words under a name such as `memo`, `subject` or `body`.
    """

    function: Callable[..., Any]
    _: KW_ONLY
    read_only: StrictBool = False
    environment: Environment | None = None
    timeout: Number | None = 60.0
    max_characters: Count = 8_000
    schema: Mapping[str, Any] | None = None
    free_text: list[str] | None = None

    def __post_init__(self) -> None:
        names = describe(self)["parameters"].get("properties", {})
        require_known(self.free_text or (), names, f"the free_text of {self.name}")

    @property
    def name(self) -> str:
        """What the model calls it."""
        return str(describe(self)["name"])

    @property
    def description(self) -> str:
        """What the model is told that it does."""
        return str(describe(self).get("description") or "")

    async def use(
        self,
        prompt: str,
        ctx: Context,
        *,
        key: object,
        has_id: bool = True,
        job: tuple[str, object] | None = None,
    ) -> str:
        """Have the model write one call of this tool for `prompt`; return it and its result.

        This is for generators of your own. Unless the tool is read-only, three samples vote on
        the call, and it is made once for each `key`, a JSON value, however often it is asked for.
        A read-only result is kept under `key` for reruns, so the key must tell users apart. If it
        may not, pass `has_id=False`: results then last for this search, and an action is refused.
        `job` is a `run_id` and its goal; an id that has acted for another goal is refused.

        Raises:
            ModelError: Of the kind `"request"`, if the model made no call or the call failed.
        """
        if not (self.read_only or has_id):
            raise InputError(needs_id(self))
        asked = [{"role": "user", "content": f"{prompt}\n\nCall {self.name} for this."}]
        samples = 1 if self.read_only else _VOTERS
        tools = {self.name: self}
        turns = await sample_turns(asked, [describe(self)], samples, ctx, wanted="call")
        calls = [each.tool_calls[0] for each in turns if each and each.tool_calls]
        faults = [find_fault(call, tools) for call in calls]
        valid = [call for call, fault in zip(calls, faults, strict=True) if not fault]
        if not (winners := winning_calls(valid, tools, samples, ctx.note)):
            raise ModelError(next(filter(None, faults), "no call won the vote"), kind="request")
        call, result = winners[0], UNKNOWN
        if self.read_only:
            result = await read(self, call, key, None, 0, ctx, keep=has_id)
        else:
            if job is not None:
                await Journal(Scope(*job), ctx).claim()
            await (journal := Journal(Scope([self.name, key], None), ctx)).open()
            await anyio.lowlevel.checkpoint()  # a cancelled search starts no action
            async with grace():
                call, result, _ = await journal.run_once(1, call, partial(act, self, call))
        if result.failed:
            raise ModelError(f"{call_as_text(call):.200} gave: {result.text}", kind="request")
        return f"{call_as_text(call)}\n{result.text}"


@lru_cache(maxsize=256)
def describe(tool: Tool) -> Function:
    """Return what a model is told of a tool."""
    function = tool_schema(tool.function if tool.schema is None else tool.schema)["function"]
    return {"parameters": {"type": "object", "properties": {}}, **function}


def effect_of(tool: Tool | None) -> str:
    """Name what a call of this tool may change."""
    if tool is None or tool.read_only:
        return "none"
    return "action" if tool.environment is None else "environment"


def needs_id(tool: Tool) -> str:
    """Word the refusal of an action in a run that has no id."""
    return (
        f"{tool.name} may have side effects, so this job needs a run_id of its own, such as a "
        f"ticket's number. If it changes nothing, pass Tool({tool.name}, read_only=True)."
    )


def arguments_of(tool: Tool, call: ToolCall) -> Arguments:
    """Read a valid call as its function would, so that 5, "5" and a default of 5 are equal."""
    schemas = describe(tool)["parameters"].get("properties", {}).items()
    values = {name: s["default"] for name, s in schemas if isinstance(s, dict) and "default" in s}
    bound = _bind(tool, call.arguments).keywords
    values |= {name: bound.get(name, value) for name, value in call.arguments.items()}
    return Arguments.of(call, to_jsonable_python(values, fallback=repr), tool.free_text)


def winning_calls(
    calls: Sequence[ToolCall], tools: Mapping[str, Tool], samples: int, note: Callable[[str], None]
) -> list[ToolCall]:
    """Vote among valid calls, as `elect` does."""
    return elect([arguments_of(tools[call.name], call) for call in calls], samples, note)


def find_fault(call: ToolCall, tools: Mapping[str, Tool]) -> str | None:
    """Tell why a call cannot be made, without making it."""
    if call.name not in tools:
        return f"there is no tool {call.name!r:.60}; there are {', '.join(tools)}"
    try:
        _bind(tools[call.name], call.arguments)
    except ValidationError as invalid:
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in invalid.errors())
        return f"wrong arguments for {call.name}. {'; '.join(faults):.1000}"
    return None


def _bind(tool: Tool, arguments: dict[str, Any]) -> partial[Any]:
    """Convert the arguments to the function's types. It gets a copy, which it may change."""
    arguments = json.loads(json.dumps(arguments))
    if tool.schema is not None:
        return partial(tool.function, **arguments | getattr(tool.function, "keywords", {}))
    return _binder(tool).validate_python(arguments)


@lru_cache(maxsize=256)
def _binder(tool: Tool) -> TypeAdapter[partial[Any]]:
    """Pydantic validates by calling, so it is given a stand-in with the function's signature."""
    return TypeAdapter(cast(Any, stand_in(tool.function)))


async def observe(tool: Tool, call: ToolCall, *, is_action: bool = False) -> ToolResult:
    """Make a valid call. Whatever goes wrong is its result."""
    bound, earlier = _bind(tool, call.arguments), sys.exception()
    try:
        with anyio.move_on_after(tool.timeout):
            text = await call_function(bound)
            return ToolResult(_cut(text, tool.max_characters))
    except Exception as raised:
        kind = "" if isinstance(raised, ToolError) else f"{type(raised).__name__}: "
        reason = _cut(f"{kind}{raised}", tool.max_characters)
        if is_action and not isinstance(raised, NoEffect) and was_cut_off(raised, earlier):
            return error(reason, unfinished=True)
        return error(reason, no_effect=had_no_effect(raised))
    return error(f"{call.name} timed out after {tool.timeout:g} seconds", unfinished=True)


async def act(tool: Tool, call: ToolCall) -> ActionRecord:
    """Make a call with side effects. Only a journal may ask for that."""
    return ActionRecord(call, await observe(tool, call, is_action=True))


def _cut(text: str, limit: int) -> str:
    if len(text) > limit:
        text = f"{text[:limit]}\n[Cut: these are the first {limit:,} of {len(text):,} characters.]"
    return encodable(text) or "(empty)"


async def read(
    tool: Tool,
    call: ToolCall,
    place: object,
    system: str | None,
    repeats: int,
    ctx: Context,
    *,
    keep: bool,
) -> ToolResult:
    """Make a read-only call once for all branches at `place` that have made it `repeats` times.

    With `keep`, the result is stored for reruns. A failure is stored only for offline ones,
    since it may pass.
    """
    short_key = ["read-only tool", place, describe(tool), tool.max_characters, call_as_text(call)]
    key = [*short_key, system, repeats]
    name = json.dumps(key, sort_keys=True)
    fresh = partial(once, name, partial(observe, tool, call), ctx)

    async def fresh_text() -> str:
        return (await fresh()).text

    async def absent() -> str:
        raise LookupError

    if not keep:
        return await fresh()
    keys = [key] if repeats else [key, short_key]  # a cache may hold either
    for failed, each in product([False, True] if ctx.model.offline else [False], keys):
        with suppress(LookupError, ModelError):  # the latter is an offline miss
            text = await ctx.remember([*each, "failed"] if failed else each, absent)
            return ToolResult(text, failed, replayed=(once, name) not in ctx.memo)
    if not ctx.model.offline and (result := await fresh()).failed:
        await ctx.remember([*key, "failed"], fresh_text)
        return result
    return ToolResult(await ctx.remember(key, fresh_text), replayed=(once, name) not in ctx.memo)
