"""The record of calls with side effects, which keeps a rerun from repeating one.

Each action is a file. It is created, exclusively and durably, before the tool starts, and gets the
result afterwards. So a file with no result means that the tool may or may not have run.

The reply cache will not do for this: it shrugs off a failed write, and may be cleared.
"""

import hashlib
import json
import os
import warnings
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import anyio
import anyio.to_thread

from tot.agent.conversation import Observation, call_as_text, error
from tot.base.errors import InputError, ModelError
from tot.base.files import write_whole
from tot.core.calls import ToolCall
from tot.engine.context import Context

R = TypeVar("R")

FORMAT_VERSION = 2
"""An entry that names no version is of version 1, in which `system` was no part of a run."""

GRACE_SECONDS = 5.0
"""How long a cancelled search waits for a call with side effects to return."""

UNKNOWN = error(
    "the call timed out or was interrupted, so it is unknown whether it took effect. "
    "The tool will not be run again.",
    unfinished=True,
)
_NOT_KEPT = (
    "With no cache and no journal, nothing records the calls with side effects, "
    "so a rerun would make them again."
)
_NO_ID = (
    "This run has no run_id, so it resumes an earlier run of the same goal, which may have been "
    "another user's. Give each job a run_id of its own."
)


class Scope(NamedTuple):
    """Which run a call belongs to. The model, the seed and the strategy do not count.

    Attributes:
        name: A JSON value, such as the goal and the `run_id`.
        system: The user's own instructions.
        has_id: Whether the user named the run. If not, another user's may have the same scope.
    """

    name: object
    system: str | None = None
    has_id: bool = True


class Action(NamedTuple):
    """A call with side effects, and what came of it.

    Attributes:
        replayed: An earlier run made the call.
        change: What it did to the environment, as `SharedEnvironment.change_since` gave it.
    """

    call: ToolCall
    observation: Observation = UNKNOWN
    replayed: bool = False
    change: Any = None


class _Entry(NamedTuple):
    """A file of the journal. If it is damaged, it has no action."""

    path: Path
    action: Action | None = None
    version: int = 1


class Journal:
    """The actions taken in one run, by number.

    Args:
        scope: The run.
        folder: Where journals are kept; by default beside the model's cache.
    """

    def __init__(self, scope: Scope, folder: Path | None, ctx: Context) -> None:
        if folder is None and ctx.model.cache_dir is not None:
            folder = ctx.model.cache_dir / "actions"
        self._folder = self._old_folder = folder and folder / _digest(scope.name)
        if folder and scope.system:
            self._folder = folder / _digest([scope.name, scope.system])
        self._must_warn = not scope.has_id
        self._actions: dict[int, Action] = {}
        self._lock = anyio.Lock()

    async def note_earlier_actions(self, ctx: Context) -> None:
        """Tell the user what earlier runs did, whether or not this one gets as far."""
        for entry in await anyio.to_thread.run_sync(self._entries, "[0-9]*.json"):
            self._note(entry, ctx)

    async def run_once(
        self, number: int, call: ToolCall, run: Callable[[], Awaitable[Action]], ctx: Context
    ) -> Action:
        """Take action `number`. If one is on record, return that instead, even if it differs."""
        async with self._lock:
            if number not in self._actions:
                self._actions[number] = Action(call)
                self._actions[number] = await self._take(f"{number:04}.json", call, run, ctx)
        return self._actions[number]

    async def _take(
        self, name: str, call: ToolCall, run: Callable[[], Awaitable[Action]], ctx: Context
    ) -> Action:
        path = self._folder and self._folder / name
        if path and (entry := await anyio.to_thread.run_sync(self._begin, path, call, ctx)):
            self._note(entry, ctx)
            return entry.action or Action(call, replayed=True)
        if ctx.model.offline:
            raise ModelError(f"offline, and no earlier run has recorded a call of {call.name}")
        if path is None:
            ctx.note(_NOT_KEPT)
        action = Action(call)
        try:
            action = await run()
        finally:
            if action.observation.unfinished:
                ctx.note(_describe(action, path))
        if action.observation.unfinished:
            return Action(call)
        if path:
            text = _as_json(call, observation=action.observation._asdict(), change=action.change)
            try:
                await anyio.to_thread.run_sync(write_whole, path, text)
            except InputError as fault:
                ctx.note(f"{call.name} ran, but a rerun will not know its result: {fault}.")
        return action

    def _entries(self, pattern: str) -> list[_Entry]:
        """Return this run's entries. One of version 1 may have had any `system`, so it counts."""
        old = [] if self._old_folder == self._folder else _read_all(self._old_folder, pattern)
        return _read_all(self._folder, pattern) + [each for each in old if each.version == 1]

    def _begin(self, path: Path, call: ToolCall, ctx: Context) -> _Entry | None:
        """Record that a call is about to be made; or return the entry that is there already."""
        if entries := self._entries(path.name):
            return entries[0]
        if ctx.model.offline:
            return None
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            return None if _create(path, _as_json(call)) else _read(path)
        except OSError as fault:
            raise ModelError(
                f"{call.name} has side effects and was not run, because {path} cannot be written: "
                f"{fault.strerror}. Mend that, or choose another journal or cache_dir."
            ) from None

    def _note(self, entry: _Entry, ctx: Context) -> None:
        ctx.note(note := _describe(entry.action, entry.path))
        if self._must_warn:
            self._must_warn = False
            warnings.warn(f"{_NO_ID} {note}", stacklevel=1)


async def with_grace(work: Callable[[], Awaitable[R]], otherwise: R) -> R:
    """Let `work` go on for `GRACE_SECONDS` after a cancellation; then return `otherwise`.

    The cancellation is left for the caller's next wait, so that the step can still enter the tree.
    """
    shield, result, failure = anyio.CancelScope(shield=True), otherwise, None

    async def watch() -> None:
        try:
            await anyio.sleep_forever()
        finally:
            shield.deadline = anyio.current_time() + GRACE_SECONDS

    with anyio.CancelScope() as outer:
        async with anyio.create_task_group() as group:
            group.start_soon(watch)
            with shield:
                try:
                    result = await work()
                except Exception as raised:
                    failure = raised  # raised outside the group, which would wrap it
            outer.shield = True
            group.cancel_scope.cancel()
    if failure is not None:
        raise failure
    return result


def _digest(name: object) -> str:
    return hashlib.sha256(json.dumps(name, sort_keys=True).encode()).hexdigest()[:32]


def _as_json(call: ToolCall, **more: object) -> str:
    return json.dumps({"version": FORMAT_VERSION, "call": asdict(call), **more})


def _create(path: Path, text: str) -> bool:
    try:
        file = path.open("xb")
    except FileExistsError:  # another process came first
        return False
    try:
        with file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        if os.name == "posix":  # a new name is durable only once its folder is
            for folder in path.parents[:2]:
                descriptor = os.open(folder, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
    except OSError:
        path.unlink()
        raise
    return True


def _read_all(folder: Path | None, pattern: str) -> list[_Entry]:
    try:
        return list(map(_read, sorted(folder.glob(pattern)))) if folder else []
    except OSError:  # `_begin` reports it, if it comes to an action
        return []


def _read(path: Path) -> _Entry:
    try:
        entry = json.loads(path.read_bytes())
        if (version := entry.get("version", 1)) not in range(1, FORMAT_VERSION + 1):
            raise ModelError(
                f"{path} has format version {version!s:.20}, and this tot reads up to "
                f"{FORMAT_VERSION}. Upgrade tot to resume this run."
            )
        observation = Observation(**entry["observation"]) if "observation" in entry else UNKNOWN
        action = Action(ToolCall(**entry["call"]), observation, True, entry.get("change"))
        return _Entry(path, action, version)
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return _Entry(path)


def _describe(action: Action | None, path: Path | None) -> str:
    call = f"{call_as_text(action.call):.200}" if action else "a call whose record is damaged"
    if action and not action.observation.unfinished:
        return f"An earlier run called {call}. That is not repeated; a new run_id starts afresh."
    remedy = f" If you find that it did not, delete {path} and run again." if path else ""
    return f"It is unknown whether {call} took effect, so it is not run again.{remedy}"
