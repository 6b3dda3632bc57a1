"""What the first run shows on stderr."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

Advance = Callable[[int], None]

_LINES = 10


class Stopped(Exception):
    """Nobody waits for this work any more."""


def say(message: str) -> None:
    """Tell the user, on stderr."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, total: int, stop: threading.Event) -> Iterator[Advance]:
    """Show a bar of bytes. The function that advances it raises `Stopped` once `stop` is set."""
    console = Console(stderr=True)
    # In a log, or under another live display, a bar cannot redraw itself: it gets a line a step.
    redraws = console.is_terminal and console.file is sys.stderr
    columns = (label, BarColumn(), DownloadColumn(), TimeRemainingColumn())
    bar = Progress(*columns, console=console, redirect_stdout=False)
    task = bar.add_task(label, total=total)
    done = shown = 0

    def advance(count: int) -> None:
        nonlocal done, shown
        if stop.is_set():
            raise Stopped
        done += count
        bar.update(task, completed=done)
        if not redraws and (step := min(done * _LINES // max(total, 1), _LINES)) > shown:
            shown = step
            say(f"{label} [{'#' * step:.<{_LINES}}] {decimal(done)} of {decimal(total)}")

    if redraws:
        with bar:
            yield advance
    else:
        yield advance
