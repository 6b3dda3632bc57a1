"""Storing once what a run's long texts have in common.

Every state and prompt of a conversation, or of a text that grows, repeats the steps before it. So
long values move to a table, as JSON text, and `{"$shared": row}` stands in their place. The table
is sorted, and a row `[count, rest]` is the first `count` characters of the row above, then `rest`.
"""

import json
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

Row: TypeAlias = tuple[int, str]

REFERENCE = "$shared"

_LONG = 200
_LEAST_SAVED = 100_000
_SHARED_WHOLE = ("conversation", "turns", "tools", "json_schema")
# As deep as a state's sections lie. Below that is only what a model wrote, nested however deep.
_LEVELS = 7


def share(document: Any, default: Callable[[object], object] = str) -> tuple[Any, list[Row]]:
    """Return a document with references, and their table; or as it is, if little would be saved.

    `default` converts what is no JSON value, as for `json.dumps`.
    """
    references: dict[str, dict[str, int]] = {}
    moved = 0

    def refer(value: object) -> object:
        nonlocal moved
        text = json.dumps(value, default=default, separators=(",", ":"))
        moved += len(text)
        return references.setdefault(text, {})

    def walk(value: Any, levels: int) -> object:
        if isinstance(value, str):
            return refer(value) if len(value) >= _LONG else value
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, list | tuple):
            return [walk(each, levels - 1) for each in value] if levels else value
        if not isinstance(value, dict):
            return walk(default(value), levels)
        if REFERENCE in value:  # in the table it cannot be taken for a reference
            return refer(value)
        return {key: member(key, each, levels) for key, each in value.items()} if levels else value

    def member(key: str, value: object, levels: int) -> object:
        return refer(value) if key in _SHARED_WHOLE and value else walk(value, levels - 1)

    shared = walk(document, _LEVELS)
    table = []
    for number, (above, text) in enumerate(pairwise(["", *sorted(references)])):
        references[text][REFERENCE] = number
        count = _common_length(above, text)
        table.append((count, text[count:]))
    saved = moved - sum(len(rest) for _, rest in table)
    return (shared, table) if saved >= _LEAST_SAVED else (document, [])


def unshare(document: Any, table: Sequence[Row], most: int) -> Any:
    """Undo `share`.

    Raises:
        OverflowError: The values would take more than `most` characters.
        ValueError: The table or a reference is damaged.
    """
    if sum(count + len(rest) for count, rest in table) > most:
        raise OverflowError
    texts = list(_texts(table))

    def walk(value: object, levels: int) -> object:
        nonlocal most
        if isinstance(value, dict) and REFERENCE in value:
            if type(row := value[REFERENCE]) is not int or not 0 <= row < len(texts):
                raise ValueError(f"there is no row {row!a:.40}")
            if (most := most - len(texts[row])) < 0:
                raise OverflowError
            return json.loads(texts[row])
        if isinstance(value, dict) and levels:
            return {key: walk(each, levels - 1) for key, each in value.items()}
        if isinstance(value, list) and levels:
            return [walk(each, levels - 1) for each in value]
        return value

    return walk(document, _LEVELS)


def _texts(table: Sequence[Row]) -> Iterator[str]:
    text = ""
    for number, (count, rest) in enumerate(table):
        if count > len(text):
            raise ValueError(f"row {number} takes more than the row above has")
        yield (text := text[:count] + rest)


def _common_length(first: str, second: str) -> int:
    return bisect_left(range(len(first)), True, key=lambda n: not second.startswith(first[: n + 1]))
