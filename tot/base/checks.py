"""Refusing a wrong setting by name, when the object is made and before anything is paid."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache, wraps
from typing import Annotated, Any, TypeAlias, TypeVar, cast, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from tot.base.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])

MAX_SAMPLES = 100_000

Count: TypeAlias = Annotated[int, Field(ge=1)]
Whole: TypeAlias = Annotated[int, Field(ge=0)]
Samples: TypeAlias = Annotated[int, Field(ge=1, le=MAX_SAMPLES)]
Number: TypeAlias = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]


def checked(target: F) -> F:
    """Have pydantic check the arguments of a function or a dataclass against their types.

    `**keywords` are left alone, and so is a parameter whose type is in `SkipValidation`.
    """
    function: Any = vars(target)["__init__"] if isinstance(target, type) else target
    parameters = inspect.signature(function).parameters

    @cache
    def type_of(name: str) -> Any:  # on first use, so that an import pays nothing
        return get_type_hints(target, include_extras=True).get(name, Any)

    @wraps(function)
    def checking(*args: Any, **keywords: Any) -> Any:
        first = [check(name, arg, type_of(name)) for name, arg in zip(parameters, args)]  # noqa: B905
        for name in keywords.keys() & parameters.keys():
            keywords[name] = check(name, keywords[name], type_of(name))
        return function(*first, *args[len(first) :], **keywords)

    if isinstance(target, type):
        target.__init__ = checking  # type: ignore[misc]
        return target
    return cast(F, checking)


def check(name: str, value: object, kind: Any) -> Any:
    """Return a setting as a `kind`, or raise an `InputError` that names it."""
    try:
        return _adapter(kind).validate_python((value,))[0]
    except ValidationError as error:
        cause = error.errors()[-1]["msg"].replace("Input should", "must", 1)
        raise InputError(f"{name} {cause}, not {value!r:.60}") from None


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # In a tuple, since pydantic takes no config for a bare dataclass.
    return TypeAdapter(tuple[kind], config=ConfigDict(arbitrary_types_allowed=True))


def require_known(given: Iterable[str], known: Iterable[str], owner: str) -> None:
    """Refuse a setting that `owner` does not have."""
    if unknown := set(given) - (known := set(known)):
        raise InputError(
            f"{owner} has no setting {min(unknown)!r}; it takes {', '.join(sorted(known))}"
        )
