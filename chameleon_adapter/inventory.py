"""Modules, and the constraints that they put on a plan."""

from __future__ import annotations

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

from chameleon_adapter.state import Query, State
from tot import Context, InputError

Run: TypeAlias = Callable[[State, Context], Awaitable["State | str"]]
Inventory: TypeAlias = "dict[str, Module]"

_LACKS = {"table": "a table", "image": "a picture", "choices": "choices"}


@dataclass(frozen=True)
class Module:
    """One step that a plan can take. `@module` makes one from a function.

    Attributes:
        name: What plans call it.
        description: What the planner is told about it.
        run: `async (state, ctx)` -> the next state, or a text to cache under `gives`. To fail its
            plans and let the search go on, it raises `ModelError(kind="request")`.
        needs: `"table"`, `"image"`, `"choices"`, or what an earlier module must give.
        gives: The key of its output in the cache. A plan ends on the module that gives `"answer"`.
        after: Modules that go first, if a plan has them.
        speculative: False for a module with side effects. It then runs for a plan only if that is
            the preferred one, or all before it have failed.
        unavailable: Why it cannot run here, such as a missing package.
    """

    name: str
    description: str
    run: Run
    _: KW_ONLY
    needs: tuple[str, ...] = ()
    gives: str
    after: tuple[str, ...] = ()
    speculative: bool = True
    unavailable: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9]*(?:_[a-z0-9]+)*", self.name):
            raise InputError(f"a module's name must be like unit_converter, not {self.name!r}")
        if not self.description.strip():
            raise InputError(f"{self.name} needs a docstring, which tells the planner what it does")

    async def __call__(self, state: State, ctx: Context) -> State:
        """Run the module."""
        outcome = await self.run(state, ctx)
        if not isinstance(outcome, State | str):
            raise TypeError(f"{self.name} must return a State or a str, not {outcome!r:.60}")
        return state.put(self.gives, outcome) if isinstance(outcome, str) else outcome


def module(
    *,
    needs: str | Iterable[str] = (),
    gives: str | None = None,
    after: str | Iterable[str] = (),
    speculative: bool = True,
    unavailable: str | None = None,
) -> Callable[[Run], Module]:
    """Make a Module of an async function. Its name and docstring are what the planner sees."""

    def decorate(run: Run) -> Module:
        if not inspect.iscoroutinefunction(run):
            raise InputError(f"a module must be an async function (state, ctx), not {run!r}")
        return Module(
            run.__name__,
            " ".join((run.__doc__ or "").split()),
            run,
            needs=(needs,) if isinstance(needs, str) else tuple(needs),
            gives=gives or run.__name__,
            after=(after,) if isinstance(after, str) else tuple(after),
            speculative=speculative,
            unavailable=unavailable,
        )

    return decorate


def take_stock(modules: Iterable[Module], query: Query) -> tuple[Inventory, dict[str, str]]:
    """Split modules into those that can run on `query`, and the reasons why the rest cannot.

    Of two modules with one name, the later stands.
    """
    known = {each.name: each for each in modules}
    at_hand = set(query.has)
    usable: set[str] = set()
    while ready := [
        each
        for each in known.values()
        if each.name not in usable and not each.unavailable and at_hand.issuperset(each.needs)
    ]:
        usable.update(each.name for each in ready)
        at_hand.update(each.gives for each in ready)
    reasons = {
        name: each.unavailable or _lack(name, min(set(each.needs) - at_hand))
        for name, each in known.items()
        if name not in usable
    }
    return {name: each for name, each in known.items() if name in usable}, reasons


def _lack(name: str, need: str) -> str:
    return f"{name} needs {_LACKS.get(need, f'a module that gives {need!r}')}"
