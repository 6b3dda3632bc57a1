"""Tools in the form that models are told of them."""

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, cast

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


@lru_cache(maxsize=256)
def _describe(function: Callable[..., Any]) -> Mapping[str, Any]:
    from pydantic import PydanticUserError, TypeAdapter

    name = getattr(function, "__name__", "")
    if not name.isidentifier():
        raise InputError(f"a tool needs a name for the model to call; {function!r:.60} has none")
    try:
        parameters = TypeAdapter(cast(Any, function)).json_schema()
    except (PydanticUserError, NameError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"the arguments of the tool {name} have no schema: {reason}") from None
    if parameters.get("type") != "object":
        raise InputError(f"the tool {name} must take its arguments by name")
    described = {"name": name, "description": inspect.getdoc(function) or ""}
    return {"type": "function", "function": described | {"parameters": parameters}}
