"""Finding the header among a table's first rows, and telling a title above it from an entry."""

import re
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from itertools import islice

from tot.base.errors import InputError
from tot.reading.tables import FileRow

_HEAD_ROWS = 30
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_ONLY_NUMBERS = re.compile(r"\W*+\d++(?:\W++\d++)++\W*+")
_SENTENCE_ENDS = ("?", ".", "!", "？", "。")
_ROWS_THAT_COUNT_FROM = {0: 2, 1: 5}  # so many rows in order are no accident


def plain_name(name: str) -> str:
    """Return a column's name without its case and markup."""
    return "_".join(name.casefold().replace("-", " ").replace("_", " ").strip("#*: ").split())


def first_rows(rows: Iterable[FileRow | InputError]) -> list[FileRow]:
    """Return the sound rows among which a header may be."""
    head = []
    with suppress(InputError):  # under a wrong separator, sound quoting looks broken
        for row in islice(rows, _HEAD_ROWS):
            if isinstance(row, FileRow):
                head.append(row)
    return head


def width(row: FileRow) -> int:
    """Count the cells that hold anything."""
    return sum(map(bool, row.cells))


def named_header(head: Sequence[FileRow], names: Container[str]) -> FileRow | None:
    """Take the widest row with a known name: a title may be such a name too."""
    if _is_multiple_choice(head):
        return None
    named = (row for row in head if any(plain_name(cell) in names for cell in row.cells))
    return max(named, key=width, default=None)


def unnamed_header(head: Sequence[FileRow]) -> FileRow | None:
    """Find a row of words above a row of numbers, or the column numbers that pandas writes."""
    wide = [row for row in head if width(row) > 1][:2]
    if len(wide) < 2 or _is_multiple_choice(head):
        return None
    corner, *rest = wide[0].cells
    if wide[1].cells[0] and corner.casefold() in ("", "index", "unnamed: 0") and counts_up(rest):
        return wide[0]
    numeric = [any(map(_NUMBER.fullmatch, row.cells)) for row in wide]
    return wide[0] if numeric == [False, True] else None


def _is_multiple_choice(head: Sequence[FileRow]) -> bool:
    """MMLU's files have no header, and a choice may be any word, a column's name too."""
    return all(len(row.cells) > 3 and re.fullmatch("[A-H]", row.cells[-1]) for row in head) and any(
        " " in row.cells[0] for row in head[:1]
    )


def counts_up(cells: Sequence[str], starts: Iterable[int] = (0, 1)) -> bool:
    """Tell whether the cells read 0, 1, 2, ... or 1, 2, 3, ..."""
    return any(list(cells) == list(map(str, range(n, n + len(cells)))) for n in starts)


def numbers_its_rows(head: Sequence[FileRow]) -> bool:
    """Tell whether the first of several columns looks like an index."""
    firsts = [row.cells[0] for row in head if width(row) > 2]
    return any(
        len(firsts) >= least and counts_up(firsts, [start])
        for start, least in _ROWS_THAT_COUNT_FROM.items()
    )


def heads_a_table(header: FileRow, head: Sequence[FileRow]) -> bool:
    """In plain text, a sentence with a column's name in it must not be taken for a header."""
    above = head.index(header)
    below = head[above + 1 : above + 2]
    return (
        above <= 3
        and not any(cell.endswith(_SENTENCE_ENDS) for cell in header.cells)
        and all(len(row.cells) >= min(len(header.cells), 2) for row in below)
    )


def is_heading(row: FileRow, names: Container[str]) -> bool:
    """Tell whether a row is surely a title: a Markdown heading, or a column's name alone."""
    text = "".join(row.cells)
    is_markdown = re.match("#+ ", text) is not None and not text.endswith(_SENTENCE_ENDS)
    return is_markdown or plain_name(text) in names


def is_entry(row: FileRow) -> bool:
    """Tell whether a row is surely no title: a sentence, or several numbers."""
    text = " ".join(row.cells).strip()
    return text.endswith(_SENTENCE_ENDS) or _ONLY_NUMBERS.fullmatch(text) is not None
