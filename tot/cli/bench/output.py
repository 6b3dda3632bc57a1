"""What `tot bench` prints and writes."""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tot.base.errors import InputError
from tot.base.text import printable
from tot.bench import Estimate, Report, Sweep
from tot.bench.tables import as_text, lay_out
from tot.cli.console import tell


def show_forecast(sweep: Sweep, notes: Sequence[str], *, as_json: bool) -> None:
    """Print the trials and calls that are still to come."""
    for note in notes:
        tell(f"Note: {note}")
    rows = sweep.forecast()
    trials, calls = sum(row.trials for row in rows), [row.most_calls for row in rows]
    total = None if None in calls else sum(filter(None, calls))
    if as_json:
        methods = [row._asdict() for row in rows]
        print(json.dumps({"trials": trials, "most_calls": total, "methods": methods}))
        return
    columns = [
        ["Trials to run", *(f"{row.trials:,}" for row in rows), f"{trials:,}"],
        ["Calls at most", *("no limit" if n is None else f"{n:,}" for n in (*calls, total))],
    ]
    print(lay_out(["Method", *(row.method for row in rows), "Total"], columns, _width()))
    print("\nReplies in the cache make it fewer. A grader's own calls come on top.")


def show_report(report: Report, accuracy: float | None, *, as_json: bool) -> None:
    """Print the table, or the same as JSON. With `accuracy`, add each vote's threshold."""
    votes = [row for row in report.rows if row.by_share] or report.rows
    promises = [] if accuracy is None else [report.promise(row.method, accuracy) for row in votes]
    if not as_json:
        print(as_text(report, _width()))
        for each in promises:
            print(printable(f"\n{each}"))
        return
    plain: dict[str, Any] = asdict(report)
    for name in ("best", "choice"):
        plain[name] = plain[name] and plain[name]["method"]
    for holder in (plain, *plain["rows"]):
        holder.update({k: v._asdict() for k, v in holder.items() if isinstance(v, Estimate)})
    print(json.dumps(plain | {"thresholds": list(map(asdict, promises))}))


def write_files(report: Report, csv: Path | None, plot: Path | None, quiet: bool) -> None:
    """Write the CSV file and the plot, where each has a path."""
    if not any(row.tokens for row in report.rows):
        plot = None
    with writing():
        for path, write in ((csv, report.to_csv), (plot, report.plot)):
            if path is not None:
                write(path)
                if not quiet:
                    tell(f"Wrote {path}")


@contextmanager
def writing() -> Iterator[None]:
    """Turn a failure to write into an error that says what is kept."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"cannot write {error.filename or 'the results'}: {error.strerror}. "
            "Finished trials and replies are kept; the same command goes on."
        ) from None


def _width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
