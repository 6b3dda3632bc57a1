"""Storing once what a run's long texts have in common.

Every state and prompt of a conversation repeats the steps before it, and every version of a text
repeats most of its parent. So long values move to a table, as JSON text, and `{"$shared": row}`
stands in their place. A row is a list of pieces: a text, or `[row, start, count]`, which copies
characters from an earlier row.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

Piece: TypeAlias = str | tuple[int, int, int]

REFERENCE = "$shared"

_LONG = 200
_LEAST_SAVED = 100_000
_SHARED_WHOLE = ("conversation", "turns", "tools", "json_schema")
# As deep as a state's sections lie. Below that is only what a model wrote, nested however deep.
_LEVELS = 7
_SHORTEST_COPY = 48
# A copy begins at the start of a value, a line or a sentence, or where another copy ends.
_START = re.compile(r'\\n|[.,] |"')


def share(
    document: Any, default: Callable[[object], object] = str
) -> tuple[Any, list[list[Piece]]]:
    """Return a document with references, and their table; or as it is, if little would be saved.

    `default` converts what is no JSON value, as for `json.dumps`.
    """
    rows: dict[str, int] = {}
    moved = 0

    def refer(value: object) -> object:
        nonlocal moved
        text = json.dumps(value, default=default, separators=(",", ":"))
        moved += len(text)
        return {REFERENCE: rows.setdefault(text, len(rows))}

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
    table = list(_compress(list(rows)))
    saved = moved - sum(len(piece) for row in table for piece in row if isinstance(piece, str))
    return (shared, table) if saved >= _LEAST_SAVED else (document, [])


def unshare(document: Any, table: Sequence[Sequence[Piece]], most: int) -> Any:
    """Undo `share`.

    Raises:
        OverflowError: The values would take more than `most` characters.
        ValueError: The table or a reference is damaged.
    """
    if sum(len(p) if isinstance(p, str) else p[2] for row in table for p in row) > most:
        raise OverflowError
    texts: list[str] = []
    for row in table:
        texts.append("".join(p if isinstance(p, str) else _copy(texts, *p) for p in row))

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


def _copy(texts: Sequence[str], row: int, start: int, count: int) -> str:
    if count and (row >= len(texts) or start + count > len(texts[row])):
        raise ValueError(f"row {len(texts)} takes more than the rows above have")
    return texts[row][start : start + count] if count else ""


def _compress(texts: Sequence[str]) -> Iterator[list[Piece]]:
    """Write each text as pieces, copying from the latest place that starts in the same way."""
    places: dict[str, tuple[int, int]] = {}
    for row, text in enumerate(texts):
        pieces: list[Piece] = []
        written = at = 0
        own: dict[str, tuple[int, int]] = {}
        while len(key := text[at : at + _SHORTEST_COPY]) == _SHORTEST_COPY:
            own.setdefault(key, (row, at))
            if key in places:
                source, start = places[key]
                count = _common_length(text, at, texts[source], start)
                pieces += text[written:at], (source, start, count)
                written = at = at + count
            else:
                at = found.end() if (found := _START.search(text, at)) else len(text)
        places.update(own)
        yield list(filter(None, [*pieces, text[written:]]))


def _common_length(text: str, at: int, other: str, start: int) -> int:
    count, step = 0, _SHORTEST_COPY
    while step:
        part = text[at + count : at + count + step]
        if len(part) == step and other.startswith(part, start + count):
            count, step = count + step, step * 2
        else:
            step //= 2
    return count
