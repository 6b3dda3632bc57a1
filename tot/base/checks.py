"""Refusing a wrong setting by name, when the object is made and before anything is paid."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from types import UnionType

from tot.base.errors import InputError


def require_counts(*, least: int = 1, most: float = math.inf, **counts: object) -> None:
    """Refuse any setting that is not a whole number from `least` to `most`."""
    for name, count in counts.items():
        if type(count) is int and least <= count <= most:  # far quicker than the abstract type
            continue
        if not isinstance(count, Integral) or int(count) < least:
            raise InputError(f"{name} must be a whole number, {least} or more, not {count!r:.60}")
        if int(count) > most:
            raise InputError(f"{name} may be at most {most:,}, not {count:,}")


def require_numbers(*, most: float = math.inf, **numbers: object) -> None:
    """Refuse any setting that is not a finite number from 0 to `most`."""
    for name, number in numbers.items():
        if not (isinstance(number, Real) and math.isfinite(number) and 0 <= float(number) <= most):
            wanted = "0 or more" if most == math.inf else f"between 0 and {most:g}"
            raise InputError(f"{name} must be {wanted}, not {number!r:.60}")


def require_type(kind: type | UnionType, wanted: str, /, **settings: object) -> None:
    """Refuse any setting that is not a `kind`, which `wanted` describes."""
    for name, value in settings.items():
        if not isinstance(value, kind):
            raise InputError(f"{name} must be {wanted}, not {value!r:.60}")


def require_functions(*, optional: bool = False, **functions: object) -> None:
    """Refuse any setting that cannot be called; if `optional`, None will do too."""
    for name, function in functions.items():
        if not (callable(function) or (optional and function is None)):
            raise InputError(f"{name} must be a function, not {function!r:.60}")


def require_known(given: Iterable[str], known: Iterable[str], owner: str) -> None:
    """Refuse a setting that `owner` does not have."""
    if unknown := set(given) - (known := set(known)):
        raise InputError(
            f"{owner} has no setting {min(unknown)!r}; it takes {', '.join(sorted(known))}"
        )
