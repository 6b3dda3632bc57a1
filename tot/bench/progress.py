"""A sweep's progress, on stderr."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from tot.bench.tallies import Tallies
from tot.core.usage import format_dollars
from tot.engine.cap import SpendCap

_SECONDS_A_FRAME = 0.2
_SECONDS_A_LOG_LINE = 30


@contextmanager
def show_progress(total: int, tallies: Tallies, cap: SpendCap) -> Iterator[None]:
    """Show a bar with the spend so far; where stderr is a log, a line now and then."""
    console = Console(stderr=True, highlight=False)
    columns = BarColumn(24), MofNCompleteColumn(), TimeRemainingColumn(), "{task.description}"
    bar = Progress(
        *columns,
        console=console,
        transient=True,
        auto_refresh=False,
        speed_estimate_period=600,
        disable=not console.is_terminal,
    )
    line = bar.add_task("", total=total, completed=tallies.count)
    finished = threading.Event()

    def show() -> None:
        limit = "" if cap.limit.dollars is None else f" of {format_dollars(cap.limit.dollars)}"
        errors = f"; {tallies.errors:,} failed" if tallies.errors else ""
        status = f"billed {cap.spending.billed}{limit}{errors}"
        if console.is_terminal:
            bar.update(line, completed=tallies.count, description=status, refresh=True)
        else:
            console.print(f"{tallies.count:,}/{total:,} trials; {status}", soft_wrap=True)

    def keep_showing() -> None:
        while not finished.wait(_SECONDS_A_FRAME if console.is_terminal else _SECONDS_A_LOG_LINE):
            show()

    thread = threading.Thread(target=keep_showing, daemon=True)
    with bar:
        show()
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()
