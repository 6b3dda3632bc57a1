"""The user's examples: each counted once, in a seeded order, with a part held out."""

import hashlib
import json
import pickle
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from tot.base.checks import check
from tot.base.errors import InputError

_FEWEST = 2  # on either side of the split; one example gives no interval


class Case(NamedTuple):
    """One of the user's examples, and a digest of it under which its values are stored."""

    key: str
    row: Any


class Examples:
    """Distinct examples, and how many of them to hold out."""

    def __init__(self, rows: Iterable[Any], holdout: float) -> None:
        holdout = check("holdout", holdout, Annotated[float, Field(ge=0, le=0.9)])
        cases = {_digest(row, place): row for place, row in enumerate(listed(rows))}
        self._cases = [Case(key, cases[key]) for key in sorted(cases)]
        if holdout and len(cases) < 2 * _FEWEST:
            raise InputError(
                f"holding examples out takes at least {2 * _FEWEST} different ones, and there "
                f"are {len(cases)}; give more, or holdout=0"
            )
        wanted = max(_FEWEST, round(holdout * len(cases)))
        self._held = min(wanted, len(cases) - _FEWEST) if holdout else 0

    def split(self, seed: int) -> tuple[Sequence[Case], Sequence[Case]]:
        """Return those to choose on, and those held out. The order of the rows does not matter."""
        cases = Random(f"examples {seed}").sample(self._cases, len(self._cases))
        return cases[self._held :], cases[: self._held]


def listed(rows: Iterable[Any]) -> list[Any]:
    """Return the rows as a list. Iterating over a dict or a data frame would give only names."""
    if isinstance(rows, str | bytes | Mapping) or hasattr(rows, "columns"):
        raise InputError(f"examples must be a list of rows, not a {type(rows).__name__}")
    if not isinstance(rows, Iterable) or not (found := list(rows)):
        raise InputError(f"examples must be a list of at least one row, not {rows!r:.60}")
    return found


def _digest(row: object, place: int) -> str:
    """Go by content: a `repr` may leave parts out, or hold an address."""
    try:
        content = json.dumps(row, sort_keys=True, default=lambda part: pickle.dumps(part).hex())
    except (TypeError, ValueError, AttributeError, pickle.PicklingError):
        content = f"row {place}"
    return hashlib.sha256(content.encode()).hexdigest()
