"""An environment that branches take turns with."""

from collections.abc import Awaitable, Callable
from typing import Any
from weakref import WeakValueDictionary

import anyio

from tot.agent.conversation import Observation, error
from tot.agent.tool import Environment, Tool
from tot.base.callbacks import Callback, is_async
from tot.base.threads import Slots
from tot.engine.context import Context

# By the environment's id, so that searches which share one also take turns.
_turns = WeakValueDictionary[int, Slots]()

_STUCK = "the environment cannot be used, because an earlier call in it never returned"


class SharedEnvironment:
    """One search's use of an environment. Between calls it is as the search found it."""

    def __init__(self, environment: Environment) -> None:
        self._snapshot = Callback[Any](environment.snapshot)
        self._restore = Callback[Any](environment.restore)
        self._turn = _turns.setdefault(id(environment), Slots(1))
        self._base: Any = None
        self._is_stuck = False

    async def open(self) -> Any:
        """Return the snapshot that every branch starts from."""
        async with self._turn:
            self._base = await self._snapshot()
        return self._base

    async def run(
        self,
        tool: Tool,
        work: Callable[[], Awaitable[Observation]],
        snapshot: Any,
        ctx: Context,
    ) -> tuple[Observation, Any]:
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
                observation = await work()
                if not observation.unfinished:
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
        return observation, snapshot
