"""The record of calls with side effects, which keeps a rerun from repeating one.

Each action is a file. It is created, exclusively and durably, before the tool starts, and gets the
result afterwards. So a file with no result means that the tool may or may not have run.

The reply cache will not do for this: it shrugs off a failed write, and may be cleared.
"""

import hashlib
import json
import os
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple, TypeVar

import anyio
import anyio.to_thread

from tot.agent.conversation import Observation, call_as_text, error
from tot.base.errors import InputError, ModelError
from tot.base.files import write_whole
from tot.core.calls import ToolCall
from tot.engine.context import Context

R = TypeVar("R")

FORMAT_VERSION = 1
"""An entry that names no version is of version 1."""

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


class Action(NamedTuple):
    """A call with side effects, and what came of it."""

    call: ToolCall
    observation: Observation


class Journal:
    """The actions taken for one goal, by number. The model, the seed and the strategy do not count.

    Args:
        scope: A JSON value that names the goal.
        folder: Where journals are kept; by default beside the model's cache.
    """

    def __init__(self, scope: object, folder: Path | None, ctx: Context) -> None:
        if folder is None and ctx.model.cache_dir is not None:
            folder = ctx.model.cache_dir / "actions"
        name = hashlib.sha256(json.dumps(scope, sort_keys=True).encode()).hexdigest()[:32]
        self._folder = folder and folder / name
        self._actions: dict[int, Action] = {}
        self._lock = anyio.Lock()

    async def note_earlier_actions(self, ctx: Context) -> None:
        """Tell the user what earlier runs did, whether or not this one gets as far."""
        if (folder := self._folder) is not None:
            for path in await anyio.to_thread.run_sync(_entries, folder):
                ctx.note(_describe(await anyio.to_thread.run_sync(_read, path), path))

    async def run_once(
        self, number: int, call: ToolCall, run: Callable[[], Awaitable[Observation]], ctx: Context
    ) -> Action:
        """Take action `number`. If one is on record, return that instead, even if it differs."""
        async with self._lock:
            if number not in self._actions:
                self._actions[number] = Action(call, UNKNOWN)
                self._actions[number] = await self._take(number, call, run, ctx)
        return self._actions[number]

    async def _take(
        self, number: int, call: ToolCall, run: Callable[[], Awaitable[Observation]], ctx: Context
    ) -> Action:
        path = self._folder and self._folder / f"{number:04}.json"
        if path and not await anyio.to_thread.run_sync(_begin, path, call, ctx.model.offline):
            earlier = await anyio.to_thread.run_sync(_read, path)
            ctx.note(_describe(earlier, path))
            return earlier or Action(call, UNKNOWN)
        if ctx.model.offline:
            raise ModelError(f"offline, and no earlier run has recorded a call of {call.name}")
        if path is None:
            ctx.note(_NOT_KEPT)
        observation = UNKNOWN
        try:
            observation = await run()
        finally:
            if observation.unfinished:
                ctx.note(_describe(Action(call, UNKNOWN), path))
        if observation.unfinished:
            return Action(call, UNKNOWN)
        if path:
            entry = _entry(call, observation=observation._asdict())
            try:
                await anyio.to_thread.run_sync(write_whole, path, entry)
            except InputError as fault:
                ctx.note(f"{call.name} ran, but a rerun will not know its result: {fault}.")
        return Action(call, observation)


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


def _entry(call: ToolCall, **more: object) -> str:
    return json.dumps({"version": FORMAT_VERSION, "call": asdict(call), **more})


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.glob("[0-9]*.json"))
    except OSError:  # `_begin` reports it, if it comes to an action
        return []


def _begin(path: Path, call: ToolCall, offline: bool) -> bool:
    """Record that a call is about to be made. Return False if one is on record already."""
    try:
        if path.exists():
            return False
        if offline:
            return True
        path.parent.mkdir(parents=True, exist_ok=True)
        return _create(path, _entry(call))
    except OSError as fault:
        raise ModelError(
            f"{call.name} has side effects and was not run, because {path} cannot be written: "
            f"{fault.strerror}. Mend that, or choose another journal or cache_dir."
        ) from None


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


def _read(path: Path) -> Action | None:
    try:
        entry = json.loads(path.read_bytes())
        if (version := entry.get("version", 1)) not in range(1, FORMAT_VERSION + 1):
            raise ModelError(
                f"{path} has format version {version!s:.20}, and this tot reads up to "
                f"{FORMAT_VERSION}. Upgrade tot to resume this run."
            )
        observation = Observation(**entry["observation"]) if "observation" in entry else UNKNOWN
        return Action(ToolCall(**entry["call"]), observation)
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None


def _describe(action: Action | None, path: Path | None) -> str:
    call = f"{call_as_text(action.call):.200}" if action else "a call whose record is damaged"
    if action and not action.observation.unfinished:
        return f"An earlier run called {call}. That is not repeated; a new run_id starts afresh."
    remedy = f" If you find that it did not, delete {path} and run again." if path else ""
    return f"It is unknown whether {call} took effect, so it is not run again.{remedy}"
