"""Reading clues as people type them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tot import InputError
from tot_tasks.crossword.clues import BLACKS, BLANKS, Clue, make_grid, make_puzzle, number_in_order
from tot_tasks.crossword.rules import Direction, Grid, Puzzle

_ACROSS, _DOWN = "across|horizontal", "down|vertical"
_HEADING = re.compile(rf"[#*_=\- ]*({_ACROSS}|{_DOWN})(?: clues)?[*_:=\- ]*", re.IGNORECASE)
_LABEL = re.compile(
    rf"(?:[-*•] )?\**(?:(?P<before>[hv]|(?:{_ACROSS}|{_DOWN}) )(?P<ordinal>\d{{1,3}})"
    r"|(?P<number>\d{1,3})(?P<after>[ad]|[- ]?(?:across|down)(?= ?[.:)*]| -)|-(?:across|down))?)"
    r"\**(?: ?[.:),;|]\**| [-–—] | |$)",
    re.IGNORECASE,
)
_INLINE_LABEL = re.compile(r"(?<=[\s;,])(?=[hv]\d{1,2}[.:] )", re.IGNORECASE)
_BARRED_ROW = re.compile(rf"(?=.*[{BLANKS}] ?[{BLANKS}])[{BLANKS}][{BLACKS}{BLANKS} |]*+")
# An XML or HTML tag, or a clue with its answer as the .xd format writes it.
_OTHER_FORMAT = re.compile(r"<[?!/]?[A-Za-z].*>|[AD]\d{1,3}\. .* ~ \S+")
_PATTERN = re.compile(r": _{2,30}$")

_Seen = dict[Direction, dict[int, None]]  # directions and their clues' numbers, as they came


class Line(NamedTuple):
    """A line that is not blank, with its number in the text."""

    number: int
    text: str


def split_puzzles(text: str) -> Iterator[list[Line]]:
    """Group a text's lines by puzzle. A new one starts where the clues begin again."""
    lines = _lines(text)
    start = last_clue = 0
    seen: _Seen = {}
    direction: Direction | None = None
    for index, line in enumerate(lines):
        heading, label = _HEADING.fullmatch(line.text), _LABEL.match(line.text)
        direction = _direction(heading[1]) if heading else _label_direction(label) or direction
        if (
            direction
            and len(seen) == 2
            and _begins_again(lines[index : index + 2], direction, seen)
        ):
            # A title or a grid after a blank line belongs to the clues that follow it.
            gaps = (n for n in range(last_clue + 1, index) if _follows_gap(lines, n))
            end = next(gaps, index)
            yield lines[start:end]
            start, seen = end, {}
        if direction and (heading or label):
            seen.setdefault(direction, {}).update({_label_number(label): None} if label else {})
            last_clue = index
    yield lines[start:]


def _begins_again(lines: Sequence[Line], direction: Direction, seen: _Seen) -> bool:
    """Tell whether the first of `lines` opens a puzzle, after one that has both directions."""
    came_first = direction == next(iter(seen))
    numbers = seen[direction]
    if _HEADING.fullmatch(lines[0].text):
        # The second heading may be repeated at the top of a page, above new numbers.
        below = _LABEL.match(lines[-1].text)
        return came_first or below is None or _label_number(below) in numbers
    label = _LABEL.match(lines[0].text)
    if label is None or (number := _label_number(label)) not in numbers:
        return False
    return (came_first and number == next(iter(numbers))) or (direction, number) == ("across", 1)


def names_a_direction(text: str) -> bool:
    """Tell whether a text is a heading, or a label such as `h2` or `6-Across`."""
    return bool(_HEADING.fullmatch(text) or _label_direction(_LABEL.fullmatch(text)))


def read_clue_text(text: str, grid: Grid | None) -> Puzzle:
    """Read one puzzle."""
    return read_clue_lines(_lines(text), grid)


def read_clue_lines(lines: Sequence[Line], grid: Grid | None = None) -> Puzzle:
    """Read one puzzle from its lines, among which may be a title and the empty grid."""
    _refuse_other_formats(lines)
    rows = [line.text for line in lines if _is_grid_row(line.text)]
    grid = grid or (make_grid(rows) if rows else None)
    lines = [line for line in lines if not _is_grid_row(line.text) and line.text.strip("-=*`")]
    headings = sum(bool(_HEADING.fullmatch(line.text)) for line in lines)
    labels = [label for line in lines if (label := _LABEL.match(line.text))]
    # Among bare clues, "3 wise men" has no label.
    labelled = 2 * len(labels) >= len(lines) - headings
    # A lone "Down" among bare clues is a clue.
    is_headed = headings > 1 or (headings and (labelled or _HEADING.fullmatch(lines[0].text)))
    if is_headed or (labelled and any(map(_label_direction, labels))) or not lines:
        return make_puzzle(_read_lists(lines, labelled), grid)
    texts = [line.text for line in lines]
    if len(labels) == len(lines):
        texts = [text[label.end() :] for text, label in zip(texts, labels, strict=True)]
    return make_puzzle(number_in_order(texts, grid), grid)


def _refuse_other_formats(lines: Sequence[Line]) -> None:
    """Any even number of lines would pass for bare clues, so look for signs that they are not."""
    foreign = [line for line in lines if _OTHER_FORMAT.fullmatch(line.text)]
    if len(foreign) > 2:
        raise InputError(
            f"line {foreign[0].number}: {foreign[0].text[:40]!r} belongs to a format that is not "
            "supported; save the puzzle as .ipuz or .puz"
        )


def _read_lists(lines: Sequence[Line], labelled: bool) -> list[Clue]:
    clues: list[Clue] = []
    direction: Direction | None = None
    count = 0
    for index, line in enumerate(lines):
        where = f"line {line.number}: "
        label = _LABEL.match(line.text) if labelled else None
        if heading := _HEADING.fullmatch(line.text):
            direction, count = _direction(heading[1]), 0
        elif label and (way := _label_direction(label) or direction):
            count += 1
            text = _PATTERN.sub("", line.text[label.end() :])
            clues.append(Clue(way, _label_number(label), text, where))
        elif direction and not labelled:
            count += 1
            clues.append(Clue(direction, count, line.text, where))
        elif count and line.text[0].islower() and not _follows_gap(lines, index):  # a wrapped clue
            clues[-1] = clues[-1]._replace(text=f"{clues[-1].text} {line.text}")
        elif clues:
            raise InputError(f"{where}{line.text[:40]!r} is not a numbered clue or a heading")
    return clues


def _lines(text: str) -> list[Line]:
    texts = [" ".join(line.split()) for line in text.removeprefix("\ufeff").splitlines()]
    lines = [Line(number, text) for number, text in enumerate(texts, 1) if text]
    if len(lines) == 1:
        number, only = lines[0]
        return [Line(number, part.rstrip(" ;,")) for part in _INLINE_LABEL.split(only)]
    return lines


def _follows_gap(lines: Sequence[Line], index: int) -> bool:
    return lines[index].number > lines[index - 1].number + 1


def _is_grid_row(text: str) -> bool:
    return not text.strip(f"{BLACKS}{BLANKS} ") or _BARRED_ROW.fullmatch(text) is not None


def _direction(word: str) -> Direction:
    return "across" if word.strip("- ")[0].lower() in "ah" else "down"


def _label_direction(label: re.Match[str] | None) -> Direction | None:
    word = label and (label["before"] or label["after"])
    return _direction(word) if word else None


def _label_number(label: re.Match[str]) -> int:
    return int(label["ordinal"] or label["number"])
