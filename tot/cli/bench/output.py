"""What `tot bench` prints and writes."""

import json
import math
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from tot.base.errors import InputError
from tot.base.outputs import check_destination, write_output
from tot.base.text import printable
from tot.bench import Estimate, Report, Sweep
from tot.bench.config import SweepFile
from tot.bench.report import as_picture
from tot.bench.tables import as_csv, as_text, lay_out
from tot.bench.trials import TRIALS_FILE, Trial, scan_trials
from tot.cli.console import tell
from tot.core.usage import format_dollars

SUMMARY_FILE = "summary.csv"
PLOT_FILE = "plot.png"

_HASHED = re.compile("[0-9a-f]{24}-")


def show_forecast(sweep: Sweep, notes: Sequence[str], *, as_json: bool) -> None:
    """Print the trials, and the most calls that they can make."""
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
        ["Trials", *(f"{row.trials:,}" for row in rows), f"{trials:,}"],
        ["Calls at most", *("no limit" if n is None else f"{n:,}" for n in (*calls, total))],
    ]
    print(lay_out(["Method", *(row.method for row in rows), "Total"], columns, _width()))
    print("\nReplies in the cache make it fewer. A grader's own calls come on top.")


def show_most_spent(sweep: Sweep, cap: float | None) -> None:
    """Say how much a sweep can cost."""
    tokens, dollars = sweep.most_spent()
    limits = []
    if tokens < math.inf:
        limits.append(f"{tokens:,.0f} tokens")
    if dollars < math.inf:
        limits.append(format_dollars(dollars))
    most = f"at most {' and '.join(limits)}" if limits else "an amount that no limit bounds"
    total = "--max-cost caps it all" if cap is None else f"all is capped at {format_dollars(cap)}"
    tell(f"The searches can spend {most}. A judge's calls come on top; {total}.")


def _beside_published(report: Report, file: SweepFile) -> str:
    lines = []
    for row in report.rows:
        ours = {**row.scores, "solved": 100 * row.accuracy.value} if row.accuracy else {}
        for name, theirs in file.published.get(row.method, {}).items():
            figure = f"{ours[name]:.4g}" if name in ours else "-"
            lines.append((row.method, name.replace("solved", "solved %"), figure, f"{theirs:g}"))
    labels, *columns = zip(("Method", "Measure", "Ours", "Published"), *lines, strict=True)
    table = [lay_out(labels, columns, _width()), ""] if lines else []
    return printable("\n".join([*table, *file.notes]))


def show_report(
    report: Report, accuracy: float | None, file: SweepFile | None, *, as_json: bool
) -> None:
    """Print the table, or the same as JSON. With `accuracy`, add each vote's threshold."""
    votes = [row for row in report.rows if row.by_share] or report.rows
    promises = [] if accuracy is None else [report.promise(row.method, accuracy) for row in votes]
    if not as_json:
        print(as_text(report, _width()))
        for each in promises:
            print(printable(f"\n{each}"))
        if file and (file.published or file.notes):
            print(f"\n{_beside_published(report, file)}")
        return
    plain: dict[str, Any] = asdict(report)
    for name in ("best", "choice"):
        plain[name] = plain[name] and plain[name]["method"]
    for holder in (plain, *plain["rows"], *plain["verdicts"]):
        holder.update({k: v._asdict() for k, v in holder.items() if isinstance(v, Estimate)})
    if file:
        plain |= {"published": file.published, "notes": [*report.notes, *file.notes]}
    print(json.dumps(plain | {"thresholds": list(map(asdict, promises))}))


def check_files(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse to replace a file of the user's, or to write two things to one."""
    taken = list(filter(None, inputs))
    for path in filter(None, outputs):
        check_destination(path, taken)
        taken.append(path)


def adopt_outputs(folder: Path) -> None:
    """Mark the table and the plot as ours in a folder from before outputs were marked."""
    trials = scan_trials(folder / TRIALS_FILE) if (folder / TRIALS_FILE).is_file() else ()
    if any(isinstance(each, Trial) and _HASHED.match(each.key) for _, each in islice(trials, 1)):
        for path in filter(Path.is_file, (folder / SUMMARY_FILE, folder / PLOT_FILE)):
            content = path.read_bytes()
            if content.startswith(b"method,model,is_baseline,") or b"Matplotlib" in content[:200]:
                path.unlink()
                write_output(path, content)


def write_files(report: Report, csv: Path | None, plot: Path | None, quiet: bool) -> None:
    """Write the CSV file and the plot, where each has a path."""
    if csv:
        write_output(csv, as_csv(report))
    if plot := plot if any(row.tokens for row in report.rows) else None:
        write_output(plot, as_picture(report, plot))
    if not quiet:
        for path in filter(None, (csv, plot)):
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
            "Cached replies are kept; the same command goes on."
        ) from None


def _width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
