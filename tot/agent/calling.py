"""Calling a tool's function, and telling from a failure whether the call took effect."""

import inspect
import re
from collections.abc import AsyncIterator, Callable, Iterator
from itertools import islice, takewhile
from subprocess import CalledProcessError
from typing import Any

import anyio.lowlevel
from pydantic_core import to_json

from tot.base.callbacks import is_async
from tot.base.threads import in_thread, is_abandoned

_MOST_ITEMS = 100_000
_TOO_MANY = f"it was stopped after {_MOST_ITEMS:,} items"

# Errors are told by their classes' names, since a tool may use any library and we import none.
_CUT_OFF = re.compile(
    r"Time[dD]?[oO]ut|DeadlineExceeded|TooSlow|Disconnected|Connection(Reset|Aborted|Closed|Lost)"
    r"|BrokenPipe|BrokenResource|EndOfStream|IncompleteRead|BadStatusLine|SSLEOF|ChunkedEncoding"
    r"|RemoteProtocol|ClientPayload|urllib3\S*ProtocolError|http\S*\.(Read|Write|Close)Error"
)
_OF_A_CONNECTION = re.compile(r"ConnectionError|ClientOSError")
_NEVER_CONNECTED = re.compile(
    r"ConnectionRefused|gaierror|ConnectError|NewConnectionError|ClientConnector"
)
# A gateway passed the request on, and got no proper reply.
_GATEWAY_STATUSES = (502, 504)
# How `timeout` and a shell report a command that was stopped, and curl a reply that it lost.
_STOPPED, _CURL_CUT_OFF = (124, 137, 143), (18, 28, 52, 55, 56)
# An MCP server refused the method or its arguments.
_MCP_REFUSALS = (-32601, -32602)


class ToolError(Exception):
    """A failure that the model is told of in just these words."""


class NoEffect(ToolError):
    """A tool raises this when its call changed nothing, so that the model may make it again.

    A connection that was never made, and an HTTP status from 400 to 499, count as this too.
    """


class OutcomeUnknown(ToolError):
    """A tool raises this when its call may have taken effect. That tool is then not run again.

    Time-outs and broken connections count as this by themselves, also as another error's cause.
    """


async def call_function(function: Callable[[], Any]) -> str:
    """Return a function's result as text. A sync one runs in a thread, as does its generator."""
    try:
        value = function() if is_async(function) else await in_thread(lambda: _listed(function()))
        if inspect.isawaitable(value):
            value = await value
        if isinstance(value, Iterator):
            value = await in_thread(_listed, value)
        elif isinstance(value, AsyncIterator):
            items = []
            async for item in value:
                items.append(item)
                if len(items) > _MOST_ITEMS:
                    raise OutcomeUnknown(_TOO_MANY)
                await anyio.lowlevel.checkpoint()
            value = items
    except SystemExit as exited:  # click exits even after a command has done its work
        if exited.code:
            raise ToolError(f"it exited with {exited.code}") from exited
        return "It exited with 0."
    except BaseExceptionGroup as group:
        if group.subgroup(SystemExit) is None:
            raise
        raise ToolError("one of its tasks exited") from group
    try:
        return value if isinstance(value, str) else to_json(value, fallback=str).decode()
    except ValueError:
        return repr(value)


def _listed(value: object) -> object:
    """Run an iterator to its end. One whose call has timed out stops at its next item."""
    if not isinstance(value, Iterator):
        return value
    items = list(takewhile(lambda _: not is_abandoned(), islice(value, _MOST_ITEMS + 1)))
    if len(items) > _MOST_ITEMS:
        raise OutcomeUnknown(_TOO_MANY)
    return items


def had_no_effect(error: BaseException) -> bool:
    """Tell whether a call that raised `error` is known not to have happened."""
    # Not by the error's context: a tool may have met a refusal, and then tried another way.
    return any(
        isinstance(each, NoEffect) or _is(each, _NEVER_CONNECTED) or 400 <= _status(each) < 500
        for each in _with_causes(error, set(), implicit=False)
    )


def was_cut_off(error: BaseException, earlier: BaseException | None) -> bool:
    """Tell whether a call that raised `error` never learned its outcome.

    `earlier` was being handled before the call began, so it is no cause of this failure.
    """
    chain = list(_with_causes(error, {id(earlier)}, implicit=True))
    connected = [each for each in chain if not _is(each, _NEVER_CONNECTED)]
    if any(map(_had_no_reply, connected)):
        return True
    return len(connected) == len(chain) and any(_is(each, _OF_A_CONNECTION) for each in chain)


def is_refusal(error: BaseException) -> bool:
    """Tell whether an MCP server turned a call away before running it."""
    return getattr(error, "code", None) in _MCP_REFUSALS


def _is(error: BaseException, names: re.Pattern[str]) -> bool:
    return any(names.search(f"{kind.__module__}.{kind.__name__}") for kind in type(error).__mro__)


def _status(error: BaseException) -> int:
    holders = error, getattr(error, "response", None)
    statuses = (getattr(each, name, None) for each in holders for name in ("status", "status_code"))
    return next((status for status in statuses if isinstance(status, int)), 0)


def _had_no_reply(error: BaseException) -> bool:
    if isinstance(error, OutcomeUnknown) or _is(error, _CUT_OFF):
        return True
    if type(error).__name__ == "MCPError":
        return not is_refusal(error)
    if isinstance(error, CalledProcessError):
        is_curls = "curl" in str(error.cmd) and error.returncode in _CURL_CUT_OFF
        return is_curls or error.returncode < 0 or error.returncode in _STOPPED
    return _status(error) in _GATEWAY_STATUSES


def _with_causes(error: object, seen: set[int], *, implicit: bool) -> Iterator[BaseException]:
    if isinstance(error, BaseException) and id(error) not in seen:
        seen.add(id(error))
        yield error
        causes = [error.__cause__, *error.args]
        if implicit:
            members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
            causes += error.__context__, *members
        for cause in causes:
            yield from _with_causes(cause, seen, implicit=implicit)
