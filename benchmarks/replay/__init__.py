"""Our tasks, run against the replies that strong models gave in published runs.

Each module named in `REPLAYS` has `async def replay(data)`, which returns `Figures`.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from tot import InputError

REPLAYS = (
    "game24",
    "crosswords",
    "writing",
    "tabmwp",
    "scienceqa",
    "math",
    "votes",
    "rewards",
    "code",
    "entities",
    "cascade",
    "thresholds",
    "tuning",
)

Figures: TypeAlias = dict[str, dict[str, float]]
"""Numbers by method, then by name."""

DATA_HELP = "the folder of data sets and recordings (default: TOT_DATA, else ../shared/data)"


def find_data(given: str | None) -> Path:
    """Return the folder of recordings: the one given, else `TOT_DATA`, else the default."""
    default = Path(__file__).parents[3] / "shared" / "data"
    folder = Path(given or os.environ.get("TOT_DATA") or default).expanduser()
    if not folder.is_dir():
        raise InputError(
            f"no recordings: {folder} is not a folder. Download them with `tot data fetch`, "
            "and name their folder with --data or TOT_DATA."
        )
    return folder


def exit_status(command: Callable[[], None]) -> int:
    """Run a command that reads the recordings. If they are missing, say so and return 2."""
    try:
        command()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except FileNotFoundError as error:
        print(f"error: {error.filename} is missing; `tot data fetch` gets it.", file=sys.stderr)
        return 2
    return 0


def as_table(figures: Figures) -> str:
    """Lay figures out as a Markdown table that also reads well in a terminal."""
    names = list(dict.fromkeys(name for row in figures.values() for name in row))
    rows = [["method", *names]]
    rows += [[method, *(_cell(row.get(n)) for n in names)] for method, row in figures.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(number: float | None) -> str:
    if number is None:
        return ""
    decimals = 0 if abs(number) >= 1000 else 1 if abs(number) >= 1 else 3
    return f"{number:,.0f}" if number == round(number) else f"{number:,.{decimals}f}"
