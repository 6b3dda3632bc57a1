"""Tools in the form that models are told of them."""

import inspect
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial, wraps
from typing import Any, cast

from pydantic import PydanticUserError, TypeAdapter

from tot.base.errors import InputError
from tot.core.calls import Completion, Message, Request, ToolLike

_LONGEST_NAME = 64


def tool_schema(tool: ToolLike) -> Mapping[str, Any]:
    """Return OpenAI's dict for a typed function. A dict stays as it is, or gets its wrapper."""
    if isinstance(tool, Mapping):
        if isinstance(tool.get("function"), Mapping) and "name" in tool["function"]:
            return tool
        if "name" in tool:
            return {"type": "function", "function": {k: tool[k] for k in tool if k != "type"}}
    elif callable(tool):
        return _describe(tool) if inspect.isfunction(tool) else _describe.__wrapped__(tool)
    raise InputError(f"a tool must be a typed function or OpenAI's dict for one, not {tool!r:.60}")


def stand_in(function: Callable[..., Any]) -> Callable[..., Callable[[], Any]]:
    """Return a function with the arguments that a model gives, which binds them and calls nothing.

    What a `functools.partial` has bound, the model neither sees nor changes.
    """
    if not isinstance(function, partial):
        return wraps(function)(lambda *args, **given: partial(function, *args, **given))
    inner = stand_in(function.func)

    @wraps(inner)
    def bind(*args: Any, **given: Any) -> Callable[[], Any]:
        return inner(*function.args, *args, **given | function.keywords)

    signature = inspect.signature(partial(inner, *function.args, **function.keywords))
    free = [each for each in signature.parameters.values() if each.name not in function.keywords]
    vars(bind)["__signature__"] = signature.replace(parameters=free)
    bind.__annotations__ = {p.name: p.annotation for p in free if p.annotation is not p.empty}
    bind.__doc__ = vars(function).get("__doc__", inner.__doc__)
    return bind


@lru_cache(maxsize=256)
def _describe(function: Callable[..., Any]) -> Mapping[str, Any]:
    named = function
    while isinstance(named, partial) and not hasattr(named, "__name__"):
        named = named.func
    if not (name := getattr(named, "__name__", "")).isidentifier():
        raise InputError(f"a tool needs a name for the model to call; {function!r:.60} has none")
    try:
        typed = stand_in(function) if isinstance(function, partial) else function
        parameters = TypeAdapter(cast(Any, typed)).json_schema()
    except (PydanticUserError, NameError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"the arguments of the tool {name} have no schema: {reason}") from None
    if parameters.get("type") != "object":
        raise InputError(f"the tool {name} must take its arguments by name")
    described = {"name": name, "description": inspect.getdoc(typed) or ""}
    return {"type": "function", "function": described | {"parameters": parameters}}


def fit_tools(request: Request) -> Request:
    """Give tools the names and schemas that providers insist on. MCP, for one, allows more."""

    def fit_tool(tool: Mapping[str, Any]) -> Mapping[str, Any]:
        parameters = tool["function"].get("parameters")
        if isinstance(parameters, Mapping) and not parameters.get("properties"):
            parameters = {"type": "object", **parameters, "properties": {}}
            tool = {**tool, "function": {**tool["function"], "parameters": parameters}}
        return dict(_renamed(tool))

    def fit_turn(turn: Message) -> Message:
        calls = turn.get("tool_calls")
        return {**turn, "tool_calls": list(map(_renamed, calls))} if calls else turn

    tools, turns = map(fit_tool, request.tools), map(fit_turn, request.conversation)
    extra = request.extra
    if extra and "tool_choice" in extra:
        extra = {**extra, "tool_choice": _renamed(extra["tool_choice"])}
    return replace(request, tools=tuple(tools), conversation=tuple(turns), extra=extra)


def with_own_names(completion: Completion, request: Request) -> Completion:
    """Undo `fit_tools` in a reply's calls."""
    names = (tool["function"]["name"] for tool in request.tools)
    own = {_safe_name(name): name for name in names}
    calls = (replace(call, name=own.get(call.name, call.name)) for call in completion.tool_calls)
    return replace(completion, tool_calls=tuple(calls))


def _renamed(holder: Any) -> Any:
    match holder:
        case {"function": {"name": str(name)} as function}:
            return {**holder, "function": {**function, "name": _safe_name(name)}}
    return holder


def _safe_name(name: str) -> str:
    safe = re.sub("[^A-Za-z0-9_-]", "_", name)
    if safe == name and len(name) <= _LONGEST_NAME:
        return name
    mark = f"_{zlib.crc32(ascii(name).encode()):08x}"  # keeps `a.b` apart from `a_b`
    return safe[: _LONGEST_NAME - len(mark)] + mark
