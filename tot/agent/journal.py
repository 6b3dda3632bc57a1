"""The record of calls with side effects, which keeps a rerun from repeating one.

A run is a folder, named after its id, with a digest of its goal and a file for each action. That
file is created, exclusively and durably, before the tool starts, and gets the result afterwards.
So a file with no result means that the tool may or may not have run.

The reply cache will not do for this: it shrugs off a failed write, and may be cleared or moved.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import anyio
import anyio.to_thread
import platformdirs

from tot.agent.conversation import ToolResult, call_as_text, error
from tot.base.errors import InputError, ModelError
from tot.base.files import write_whole
from tot.core.calls import ToolCall
from tot.engine.context import Context
from tot.models.cache import cache_folder

R = TypeVar("R")

FORMAT_VERSION = 3

GRACE_SECONDS = 5.0
"""How long a cancelled search waits for a call with side effects to return."""

UNKNOWN = error(
    "the call timed out or was interrupted, so it is unknown whether it took effect. "
    "The tool will not be run again.",
    unfinished=True,
)
_ENTRIES = "[0-9]*.json"
_STORED = ("text", "failed", "unfinished", "no_effect")


class Scope(NamedTuple):
    """Which run a call belongs to. The model, the seed and the strategy do not count.

    Attributes:
        id: A JSON value that names the journal.
        goal: A JSON value; an id serves one goal. None if the id says all.
        system: The user's own instructions.
        folder: Where journals are kept; by default `TOT_JOURNAL_DIR`, else the user's state folder.
    """

    id: object
    goal: object
    system: str | None = None
    folder: Path | None = None


class ActionRecord(NamedTuple):
    """A call with side effects, its result, and what `SharedEnvironment` saw it change."""

    call: ToolCall
    result: ToolResult = UNKNOWN
    change: Any = None


_Run = Callable[[], Awaitable[ActionRecord]]


class Journal:
    """The actions taken in one run, by number."""

    def __init__(self, scope: Scope, ctx: Context) -> None:
        usual = os.environ.get("TOT_JOURNAL_DIR") or platformdirs.user_state_path("tot") / "actions"
        # Once for a search, since a tool may change the working directory.
        root: Path = ctx.memo.setdefault(Journal, Path(usual).expanduser().absolute())
        self._folder = (scope.folder or root) / _digest(scope.id)
        self._scope = scope
        self._ctx = ctx

    async def open(self) -> None:
        """Refuse an id that has served another goal, and tell the user what earlier runs did."""
        for note in await _on_disk(self._history):
            self._ctx.note(note)

    async def claim(self) -> None:
        """Bind the id to its goal, or raise `InputError` if it has another."""
        await _on_disk(self._claim)

    def has(self, number: int) -> bool:
        """Tell whether action `number` has been started, by any run."""
        return self._path(number).exists()

    async def run_once(self, number: int, call: ToolCall, run: _Run) -> ActionRecord:
        """Take action `number`. If one is on record, return that instead, even if it differs."""
        path = self._path(number)
        return await once(path, partial(self._take, path, call, run), self._ctx)

    async def _take(self, path: Path, call: ToolCall, run: _Run) -> ActionRecord:
        ctx = self._ctx
        if ctx.model.offline and not path.exists():
            raise ModelError(f"offline, and no earlier run has recorded a call of {call.name}")
        if not await _on_disk(self._begin, path, call):
            earlier = await _on_disk(_read, path)
            ctx.note(_describe(earlier, path))
            return earlier or ActionRecord(call, UNKNOWN._replace(replayed=True))
        action = ActionRecord(call)
        try:
            action = await run()
        finally:
            if action.result.unfinished:
                ctx.note(_describe(action, path))
        if action.result.unfinished:
            return ActionRecord(call)
        result = {name: getattr(action.result, name) for name in _STORED}
        entry = _as_json(call, observation=result, change=action.change)
        try:
            await _on_disk(write_whole, path, entry)
        except InputError as fault:
            ctx.note(f"{call.name} ran, but a rerun will not know its result: {fault}.")
        return action

    def _path(self, number: int) -> Path:
        return self._folder / f"{number:04}.json"

    def _history(self) -> list[str]:
        if self._folder.is_dir() or self._older_entries():
            self._claim()
        return [_describe(_read(path), path) for path in sorted(self._folder.glob(_ENTRIES))]

    def _begin(self, path: Path, call: ToolCall) -> bool:
        """Record that a call is about to be made, unless an entry is there already."""
        self._claim()
        try:
            _create(path, _as_json(call))
        except FileExistsError:
            return False
        return True

    def _claim(self) -> None:
        goal = _digest(self._scope.goal).encode()
        if not self._folder.exists():
            self._create_folder({"goal": goal} | self._older_entries())
        if (self._folder / "goal").read_bytes() != goal:
            raise InputError(
                f"the run_id {self._scope.id!r:.60} has taken actions for another goal. "
                "To resume that run, give its goal word for word; a new job needs a new run_id."
            )

    def _create_folder(self, files: dict[str, bytes]) -> None:
        """Make the run's folder whole or not at all, for its owner alone."""
        self._folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._folder.parent, prefix=".") as scratch:
            (draft := Path(scratch, "run")).mkdir(0o700)
            for name, content in files.items():
                _create(draft / name, content)
            try:
                draft.rename(self._folder)
            except OSError:
                if not self._folder.exists():  # else another process came first
                    raise
        _sync(self._folder.parent)

    def _older_entries(self) -> dict[str, bytes]:
        """Find this run's files of versions 1 and 2, which lie beside the reply cache.

        Version 1 names a folder after the goal and the id, and version 2 after `system` too.
        A run that had no id takes its folder's name as one.
        """
        run_id, goal, system, folder = self._scope
        caches = filter(None, [self._ctx.model.cache_dir, cache_folder()])
        folders = [folder] if folder else [cache / "actions" for cache in caches]
        is_unnamed = run_id in (_digest([goal, ""]), _digest([[goal, ""], system]))
        name = run_id if goal is None else [goal, "" if is_unnamed else run_id]
        runs = [f / _digest(each) for f in folders for each in ([name, system], name)]
        return {path.name: path.read_bytes() for run in runs[::-1] for path in run.glob(_ENTRIES)}


async def once(key: Hashable, work: Callable[[], Awaitable[R]], ctx: Context) -> R:
    """Do `work` for the first in this search to ask for `key`. The others share its result."""
    lock, results = ctx.memo.setdefault((once, key), (anyio.Lock(), []))
    async with lock:
        if not results:
            results.append(await work())
    return cast(R, results[0])


@asynccontextmanager
async def grace() -> AsyncIterator[None]:
    """Let the block go on for `GRACE_SECONDS` after a cancellation; then skip the rest of it.

    The cancellation is left for the caller's next wait, so that the step can still enter the tree.
    """
    shield, failure = anyio.CancelScope(shield=True), None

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
                    yield
                except Exception as raised:
                    failure = raised  # raised outside the group, which would wrap it
            outer.shield = True
            group.cancel_scope.cancel()
    if failure is not None:
        raise failure


async def _on_disk(function: Callable[..., R], *args: object) -> R:
    try:
        return await anyio.to_thread.run_sync(function, *args)
    except OSError as fault:
        raise ModelError(
            f"no action was taken, because the journal cannot be kept: {fault}. "
            "Fix that, or choose another journal or TOT_JOURNAL_DIR."
        ) from None


def _digest(name: object) -> str:
    return hashlib.sha256(json.dumps(name, sort_keys=True).encode()).hexdigest()[:32]


def _as_json(call: ToolCall, **more: object) -> bytes:
    return json.dumps({"version": FORMAT_VERSION, "call": asdict(call), **more}).encode()


def _create(path: Path, content: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _sync(path.parent)
    except OSError:
        path.unlink()
        raise


def _sync(folder: Path) -> None:
    """A new name is durable only once its folder is."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _read(path: Path) -> ActionRecord | None:
    """Return an entry's action, or None if it is damaged."""
    try:
        entry = json.loads(path.read_bytes())
        if (version := entry.get("version", 1)) not in range(1, FORMAT_VERSION + 1):
            raise ModelError(
                f"{path} has format version {version!s:.20}, and this tot reads up to "
                f"{FORMAT_VERSION}. Upgrade tot to resume this run."
            )
        result = ToolResult(**entry["observation"]) if "observation" in entry else UNKNOWN
        call = ToolCall(**entry["call"])
        return ActionRecord(call, result._replace(replayed=True), entry.get("change"))
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None


def _describe(action: ActionRecord | None, path: Path) -> str:
    call = f"{call_as_text(action.call):.200}" if action else "a call whose record is damaged"
    if action and not action.result.unfinished:
        return f"An earlier run called {call}. That is not repeated; a new run_id starts afresh."
    return (
        f"It is unknown whether {call} took effect, so it is not run again. "
        f"If you find that it did not, delete {path} and run again."
    )
