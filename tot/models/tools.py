"""Tools in the form that models are told of them."""

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache, partial, wraps
from typing import Any, cast

from pydantic import PydanticUserError, TypeAdapter

from tot.base.errors import InputError
from tot.core.calls import ToolLike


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
