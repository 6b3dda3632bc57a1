"""A table with a row for each clue."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from unicodedata import normalize

from tot import InputError
from tot.reading import read_records
from tot_tasks.crossword.text import Line, names_a_direction

_COLUMNS = ("direction", "number", "slot", "label", "clue")
_DIRECTIONS = {
    **dict.fromkeys(("across", "a", "horizontal", "h"), "across"),
    **dict.fromkeys(("down", "d", "vertical", "v"), "down"),
}


def table_lines(path: Path) -> Iterator[Line]:
    """Write each row as a line of text. Other columns, which may hold answers, are left out."""
    counts = Counter[str]()
    for record in read_records(path, columns=_COLUMNS):
        if isinstance(record, InputError):
            raise record
        where = f"{path}, line {record.line}"
        cells = [record.value] if isinstance(record.value, str) else record.value
        if isinstance(cells, dict) and "clue" in cells:
            cells = [_label(cells, counts, where), cells["clue"]]
        elif isinstance(cells, dict) or len(cells) > 2:
            raise InputError(
                f"{where}: a table of clues needs a header with 'clue', "
                "and 'slot' or else 'direction' and 'number'"
            )
        if text := " ".join(" ".join(cells).split()):
            yield Line(record.line, text)


def _label(row: Mapping[str, str], counts: Counter[str], where: str) -> str:
    """Write what stands before a row's clue. With no numbers, each direction is counted."""
    written, number, slot, label = (normalize("NFKC", row.get(name, "")) for name in _COLUMNS[:4])
    number = number or slot or label
    if names_a_direction(number):
        return number
    if number:
        number = _whole_number(number, where)
    if not written or not (number or row["clue"]):  # a heading may have a row of its own
        return written or number
    if (direction := _DIRECTIONS.get(written.lower().strip(".: "))) is None:
        raise InputError(f"{where}: the direction is across or down, not {written!r:.40}")
    counts[direction] += 1
    return f"{number or counts[direction]}-{direction}:"


def _whole_number(cell: str, where: str) -> str:
    """Read `6`, or `6.0` as a data frame writes it."""
    try:
        value = float(cell.rstrip("):").replace(",", "."))
    except ValueError:
        value = 0.0
    if not (value.is_integer() and 0 < value < 1000):
        raise InputError(f"{where}: {cell!r:.40} is not a clue's number")
    return str(int(value))
