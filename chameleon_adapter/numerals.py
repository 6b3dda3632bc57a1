"""Numbers as people write them in the cells of a table."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

Mark: TypeAlias = Literal["point", "comma"]

_CELL = re.compile(
    r"(?P<before>[-−+(]?(?:[$€£¥₹] ?)?[-−]?)"
    r"(?P<digits>[0-9](?:[0-9.,'’ \u00a0\u202f]{0,40}[0-9])?)"
    r"(?P<after>(?:[ \u00a0\u202f]?[%$€£¥₹])?\)?)"
)
_EXPONENT = re.compile(r"-?\d(?:\.\d{1,20})?[eE][-+]\d{1,2}")
_GAPS = r"'’ \u00a0\u202f"
_FORMS: dict[Mark, re.Pattern[str]] = {
    "point": re.compile(
        rf"(\d+|[1-9]\d{{0,2}}(?:[,{_GAPS}]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})(?:\.(\d+))?"
    ),
    "comma": re.compile(rf"(\d+|[1-9]\d{{0,2}}(?:[.{_GAPS}]\d{{3}})+)(?:,(\d+))?"),
}


class Numeral(NamedTuple):
    """A cell that looks like a number: its digits, and the signs around them."""

    before: str
    digits: str
    after: str

    @classmethod
    def of(cls, cell: str) -> "Numeral | None":
        """Split a cell, if it holds nothing else."""
        match = _CELL.fullmatch(cell)
        if match is None or match["before"].startswith("(") != match["after"].endswith(")"):
            return None
        return cls(*match.groups())

    @property
    def readings(self) -> dict[Mark, str]:
        """The plain digits under each decimal mark that fits. `1,200` has two that differ."""
        found: dict[Mark, str] = {}
        for mark, form in _FORMS.items():
            if match := form.fullmatch(self.digits):
                found[mark] = re.sub(r"\D", "", match[1]) + (f".{match[2]}" if match[2] else "")
        if len(found) > 1 and "," in self.digits and self.before.rstrip().endswith(("$", "£")):
            del found["comma"]
        return found

    def plain(self, mark: Mark) -> str:
        """Write it with a decimal point and no grouping; `mark` settles a doubt."""
        readings = self.readings
        digits = readings.get(mark) or next(iter(readings.values()))
        return f"{self.before.replace('−', '-')}{digits}{''.join(self.after.split())}"


def marks_shown(numerals: Iterable[Numeral]) -> set[Mark]:
    """Return the decimal marks that some of `numerals` can only be read with."""
    return {mark for each in numerals if len(each.readings) == 1 for mark in each.readings}


def cell_value(cell: str) -> str | int | float | None:
    """Return a cell as a program sees it. A number in brackets is negative, as in accounts."""
    if _EXPONENT.fullmatch(cell):
        return float(cell)
    numeral = Numeral.of(re.sub(r"^(\W{0,3}?)\.(?=\d)", r"\g<1>0.", cell))  # .5 is 0.5
    digits = numeral.readings.get("point") if numeral else None
    if numeral is None or digits is None or re.match(r"0\d", digits):  # 007 is a name
        return cell or None
    value = float(digits) if "." in digits else int(digits)
    return -value if set(numeral.before) & set("-−(") else value
