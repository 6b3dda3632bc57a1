"""The tools of a Model Context Protocol server, through the official SDK."""

from __future__ import annotations

import json
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskStatus

from tot.agent.calling import NoEffect, OutcomeUnknown, ToolError, is_refusal
from tot.agent.tool import Tool
from tot.base.errors import InputError, missing_extra

if TYPE_CHECKING:
    import mcp
    import mcp.types

# A server reports its tool's own errors only in words.
_CUT_OFF = re.compile(
    r"timed out|time-?out(error|exception|expired)|(read|request|gateway) ?time-?out"
    r"|deadline exceeded|connection (was )?(reset|aborted|closed|lost)|disconnected|broken pipe",
    re.IGNORECASE,
)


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
    over = anyio.Event()

    async def hold(task_status: TaskStatus[list[Tool]]) -> None:
        """Keep the connection in a task of its own, which the SDK cancels if the server fails."""
        nonlocal server
        if isinstance(server, list | tuple):
            command, *arguments = map(os.fspath, server)
            server = StdioServerParameters(command=command, args=arguments)
        tools = None
        try:
            async with Client(server) as client:
                tools = [_tool(client, listed, over) async for listed in _list(client)]
                task_status.started(tools)
                await over.wait()
        except Exception:
            if tools is None:  # after that, the calls report it
                raise
        finally:
            over.set()

    async with anyio.create_task_group() as group:
        try:
            tools = await group.start(hold)
        except Exception as error:  # the SDK's transports share no base class
            failure = InputError(f"the MCP server {name} cannot be used: {_cause(error)}")
        else:
            try:
                yield tools
            except Exception as error:
                failure = error  # raised outside the task group, which would wrap it
            over.set()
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


def _tool(client: mcp.Client, listed: mcp.types.Tool, over: anyio.Event) -> Tool:
    async def call(**arguments: Any) -> str:
        if over.is_set():
            raise NoEffect("the connection to the MCP server has ended, so no call was sent")
        try:
            result = await client.call_tool(listed.name, arguments)
        except Exception as error:
            raise (NoEffect if is_refusal(error) else OutcomeUnknown)(_cause(error)) from error
        parts = list(map(_as_text, result.content))
        if (data := result.structured_content) is not None and not _say_the_same(parts, data):
            parts = [*filter(None, parts), json.dumps(data, ensure_ascii=False)]
        text = "\n".join(parts)
        if result.is_error:
            raise (OutcomeUnknown if _CUT_OFF.search(text) else ToolError)(text)
        return text

    schema = {
        "name": listed.name,
        "description": listed.description or "",
        "parameters": listed.input_schema,
    }
    hints = listed.annotations
    return Tool(call, read_only=bool(hints and hints.read_only_hint), schema=schema)


def _say_the_same(parts: list[str], data: Any) -> bool:
    """Servers often repeat structured content as text: whole, or a part for each item."""

    def says(text: str, value: object) -> bool:
        with suppress(ValueError, RecursionError):
            return text == value or bool(json.loads(text) == value)
        return False

    # The SDK wraps a result that is no object.
    inner = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    if isinstance(inner, list) and len(inner) == len(parts) > 0 and all(map(says, parts, inner)):
        return True
    return any(part and (says(part, data) or says(part, inner)) for part in parts)


def _as_text(part: mcp.types.ContentBlock) -> str:
    if part.type == "text":
        return part.text
    if part.type == "resource_link":
        return str(part.uri)
    if part.type == "resource" and (text := getattr(part.resource, "text", None)) is not None:
        return str(text)
    return f"[{part.type}, not shown]"
