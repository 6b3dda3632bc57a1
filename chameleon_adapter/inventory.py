"""Modules, and the constraints that they put on a plan."""

from __future__ import annotations

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias, overload

from chameleon_adapter.state import Query, State
from tot import Context, InputError

Run: TypeAlias = Callable[[State, Context], "State | str | Awaitable[State | str]"]
Inventory: TypeAlias = "dict[str, Module]"

_INPUTS = {"table": "a table", "image": "a picture", "choices": "choices"}


@dataclass(frozen=True)
class Module:
    """One step that a plan can take. `@module` makes one from a function.

    Attributes:
        name: What plans call it.
        description: What the planner is told about it.
        run: `(state, ctx)` -> the next state, or a text to cache under `gives`; sync or async.
            An exception fails the plans that use it. A fatal `ModelError` ends the search.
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
        if not callable(self.run):
            raise InputError(f"{self.name}: run must be a function, not {self.run!r:.60}")

    async def __call__(self, state: State, ctx: Context) -> State:
        """Run the module."""
        outcome = await ctx.call(self.run, state, ctx)
        if not isinstance(outcome, State | str):
            raise TypeError(f"{self.name} must return a State or a str, not {outcome!r:.60}")
        return state.put(self.gives, outcome) if isinstance(outcome, str) else outcome


@overload
def module(run: Run, /) -> Module: ...


@overload
def module(
    *,
    needs: str | Iterable[str] = (),
    gives: str | None = None,
    after: str | Iterable[str] = (),
    speculative: bool = True,
    unavailable: str | None = None,
) -> Callable[[Run], Module]: ...


def module(
    run: Run | None = None,
    /,
    *,
    needs: str | Iterable[str] = (),
    gives: str | None = None,
    after: str | Iterable[str] = (),
    speculative: bool = True,
    unavailable: str | None = None,
) -> Module | Callable[[Run], Module]:
    """Make a Module of a function `(state, ctx)`. The planner sees its name and docstring."""

    def decorate(run: Run) -> Module:
        try:
            inspect.signature(run).bind("state", "ctx")
        except (TypeError, ValueError):
            raise InputError(f"a module must be a function (state, ctx), not {run!r:.60}") from None
        name = getattr(run, "__name__", "")
        return Module(
            name,
            " ".join((run.__doc__ or "").split()),
            run,
            needs=(needs,) if isinstance(needs, str) else tuple(needs),
            gives=gives or name,
            after=(after,) if isinstance(after, str) else tuple(after),
            speculative=speculative,
            unavailable=unavailable,
        )

    return decorate if run is None else decorate(run)


def usable_modules(modules: Iterable[Module], query: Query) -> tuple[Inventory, dict[str, str]]:
    """Split modules into those that can run on `query`, and the reasons why the rest cannot.

    Of two modules with one name, the later one is used.
    """
    known = {each.name: each for each in modules}
    available = set(query.has)
    usable: set[str] = set()
    while ready := [
        each
        for each in known.values()
        if each.name not in usable and not each.unavailable and available.issuperset(each.needs)
    ]:
        usable.update(each.name for each in ready)
        available.update(each.gives for each in ready)
    reasons = {
        name: each.unavailable or _missing(name, min(set(each.needs) - available))
        for name, each in known.items()
        if name not in usable
    }
    return {name: each for name, each in known.items() if name in usable}, reasons


def _missing(name: str, need: str) -> str:
    return f"{name} needs {_INPUTS.get(need, f'a module that gives {need!r}')}"
