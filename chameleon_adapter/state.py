"""What a plan works on: the query, and the cache of what its modules have found."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from string import ascii_uppercase
from typing import NamedTuple

from chameleon_adapter.tables import Table
from tot import Image, InputError


@dataclass(frozen=True)
class Query:
    """One question, with all that comes with it.

    Attributes:
        question: The question in words.
        choices: The answers to choose among, if any.
        context: A passage or hint that goes with it.
        table: Its table.
        image: Its picture.
        unit: What the answer is counted in, such as `"$"`.
        numeric: Only a number will do as the answer.
    """

    question: str
    _: KW_ONLY
    choices: tuple[str, ...] = ()
    context: str = ""
    table: Table | None = None
    image: Image | None = None
    unit: str = ""
    numeric: bool = False

    def __post_init__(self) -> None:
        if not self.question.strip():
            raise InputError("no question was given")
        if isinstance(self.choices, str) or not all(choice.strip() for choice in self.choices):
            raise InputError(f"choices must be a list of texts, none empty, not {self.choices!r}")
        if len(self.choices) == 1 or len(self.choices) > len(ascii_uppercase):
            raise InputError(f"a question takes 2 to 26 choices, or none, not {len(self.choices)}")

    @property
    def has(self) -> frozenset[str]:
        """Which of `"table"`, `"image"` and `"choices"` it comes with."""
        return frozenset(name for name in ("table", "image", "choices") if getattr(self, name))


class ModulePlan(NamedTuple):
    """Module names in order, and the plan's votes. With none, it runs only if all others fail."""

    modules: tuple[str, ...]
    votes: int = 1

    def __str__(self) -> str:
        return " → ".join(self.modules)


class Finding(NamedTuple):
    """One thing that a module found."""

    module: str
    key: str
    text: str


@dataclass(frozen=True)
class State:
    """A query part of the way through a plan.

    Attributes:
        query: The input, as the modules so far have left it.
        cache: What they found, oldest first.
        ran: Their names. While a module runs, its own is the last.
        plans: The plans that begin with those modules, the preferred one first.
    """

    query: Query
    cache: tuple[Finding, ...] = ()
    ran: tuple[str, ...] = ()
    plans: tuple[ModulePlan, ...] = ()

    def get(self, key: str) -> str | None:
        """Return the latest text that is cached under `key`."""
        return next((entry.text for entry in reversed(self.cache) if entry.key == key), None)

    def put(self, key: str, text: str) -> State:
        """Return this state with one more entry in its cache."""
        entry = Finding(self.ran[-1] if self.ran else "", key, text)
        return replace(self, cache=(*self.cache, entry))
