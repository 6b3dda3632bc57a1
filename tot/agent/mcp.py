"""The tools of a Model Context Protocol server, through the official SDK."""

from __future__ import annotations

import json
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

from tot.agent.tool import NoReply, Tool, ToolError
from tot.base.errors import InputError, missing_extra

if TYPE_CHECKING:
    import mcp
    import mcp.types


@asynccontextmanager
async def mcp_tools(server: Any) -> AsyncIterator[list[Tool]]:
    """Connect to an MCP server, and give its tools for as long as the block lasts.

    A tool is read-only if the server's `readOnlyHint` says so. This needs the `mcp` extra.

    Args:
        server: A command as a list, to start a server on stdio; a URL; or whatever else the
            SDK's `Client` takes, such as `StdioServerParameters` with environment variables.
    """
    try:
        from mcp import Client, StdioServerParameters
    except ImportError:
        raise InputError(missing_extra("mcp", "mcp_tools")) from None
    name = f"{server!r:.200}" if isinstance(server, list | tuple | str) else "that was given"
    if isinstance(server, str) and "://" not in server:
        raise InputError(f"an MCP server is a URL, or a command as a list of words, not {name}")
    failure: Exception | None = None
    async with AsyncExitStack() as exits:
        try:
            if isinstance(server, list | tuple):
                command, *arguments = map(os.fspath, server)
                server = StdioServerParameters(command=command, args=arguments)
            client = await exits.enter_async_context(Client(server))
            tools = [_tool(client, listed) async for listed in _list(client)]
        except Exception as error:  # the SDK's transports share no base class
            failure = InputError(f"the MCP server {name} cannot be used: {_cause(error)}")
        else:
            try:
                yield tools
            except Exception as error:
                failure = error  # raised outside the SDK's task groups, which would wrap it
    if failure is not None:
        raise failure


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


async def _list(client: mcp.Client) -> AsyncIterator[mcp.types.Tool]:
    cursors: list[str | None] = [None]
    while len(set(cursors)) == len(cursors):  # the last page's cursor is None again
        page = await client.list_tools(cursor=cursors[-1])
        for tool in page.tools:
            yield tool
        cursors.append(page.next_cursor)


def _tool(client: mcp.Client, listed: mcp.types.Tool) -> Tool:
    from mcp import MCPError
    from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND

    async def call(**arguments: Any) -> str:
        try:
            result = await client.call_tool(listed.name, arguments)
        except Exception as error:
            refused = isinstance(error, MCPError) and error.code in (
                INVALID_PARAMS,
                METHOD_NOT_FOUND,
            )
            raise (ToolError if refused else NoReply)(_cause(error)) from error
        text = "\n".join(map(_as_text, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        if result.is_error:
            raise ToolError(text)
        return text

    schema = {
        "name": listed.name,
        "description": listed.description or "",
        "parameters": listed.input_schema,
    }
    hints = listed.annotations
    return Tool(call, read_only=bool(hints and hints.read_only_hint), schema=schema)


def _as_text(part: mcp.types.ContentBlock) -> str:
    if part.type == "text":
        return part.text
    if part.type == "resource_link":
        return str(part.uri)
    if part.type == "resource" and (text := getattr(part.resource, "text", None)) is not None:
        return str(text)
    return f"[{part.type}, not shown]"
