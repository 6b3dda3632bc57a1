"""An environment that branches take turns with."""

import ast
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, get_type_hints
from weakref import WeakValueDictionary

import anyio
from pydantic import TypeAdapter

from tot.agent.conversation import ToolResult, error
from tot.agent.journal import ActionRecord
from tot.agent.tool import Environment, Tool
from tot.base.callbacks import Callback, is_async
from tot.base.threads import Slots
from tot.engine.context import Context

# By the environment's id, so that searches which share one also take turns.
_turns = WeakValueDictionary[int, Slots]()

_JSON = "json:"
_STUCK = "the environment cannot be used, because an earlier call in it never returned"
_NOT_REDONE = "What an earlier run's call of {} did to the environment could not be restored."


class SharedEnvironment:
    """One search's use of an environment. Between calls it is as the search found it.

    Attributes:
        start: The snapshot that every branch starts from.
        fault: Why it is not as an earlier run's actions left it, if it is not.
    """

    def __init__(self, environment: Environment) -> None:
        self._snapshot = Callback[Any](environment.snapshot)
        self._restore = Callback[Any](environment.restore)
        self._turn = _turns.setdefault(id(environment), Slots(1))
        self.fault: str | None = None
        self.start: Any = None
        self._base: Any = None
        self._is_stuck = False

    async def open(self) -> None:
        """Take the first snapshot."""
        async with self._turn:
            self.start = self._base = await self._snapshot()

    async def run(
        self, tool: Tool, work: Callable[[], Awaitable[ToolResult]], snapshot: Any, ctx: Context
    ) -> tuple[ToolResult, Any]:
        """Run a tool's `work` from a branch's snapshot. Return its result and the next snapshot.

        After a tool that does not belong to the environment, which is an action, that snapshot
        is the one to return to: nothing may undo an action.
        """
        async with self._turn:
            if self._is_stuck:
                return error(_STUCK), snapshot
            await self._restore(snapshot)
            # A thread cannot be stopped, and would go on changing another branch's state.
            self._is_stuck = tool.environment is not None and not is_async(tool.function)
            try:
                result = await work()
                if not result.unfinished:
                    self._is_stuck = False
                    snapshot = await self._snapshot()
                if tool.environment is None:
                    self._base = snapshot
            finally:
                if self._is_stuck:
                    ctx.note(f"{tool.name} never returned, so the environment was not restored.")
                else:
                    with anyio.CancelScope(shield=True):
                        await self._restore(self._base)
        return result, snapshot

    async def change_since(self, before: Any) -> list[str] | None:
        """Describe an action's change for the journal, as the snapshots before it and after.

        The list is empty if nothing changed. None means that the snapshots cannot be stored.
        """
        with suppress(Exception):  # a snapshot may be any object at all
            after = await self._snapshot()
            if after == before:
                return []
            return [self._as_text(before, before), self._as_text(after, before)]
        return None

    async def redo(self, action: ActionRecord, before: Any, ctx: Context) -> None:
        """Change the environment as a replayed action did, if it is as that action found it."""
        if action.change == []:
            return
        with suppress(Exception):
            found, left = (self._from_text(text, before) for text in action.change)
            if found == before:
                await self._restore(left)
                return
        await self._restore(before)
        self.fault = _NOT_REDONE.format(action.call.name)
        ctx.note(self.fault)

    def _as_text(self, snapshot: Any, like: Any) -> str:
        """Write a Python literal, or else pydantic's JSON. A pickle would run code when read."""
        with suppress(Exception):
            if self._from_text(text := repr(snapshot), like) == snapshot:
                return text
        text = _JSON + self._adapter(like).dump_json(snapshot, warnings=False).decode()
        if self._from_text(text, like) != snapshot:
            raise ValueError("the snapshot does not come back as it was")
        return text

    def _from_text(self, text: str, like: Any) -> Any:
        if text.startswith(_JSON):
            return self._adapter(like).validate_json(text.removeprefix(_JSON))
        return ast.literal_eval(text)

    def _adapter(self, like: Any) -> TypeAdapter[Any]:
        return TypeAdapter(get_type_hints(self._snapshot.function).get("return", type(like)))
