"""How far a file of problems has come, on stderr."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from tot.cli.console import tell
from tot.core.calls import Call
from tot.core.usage import Usage

_SECONDS_A_LINE = 5.0


class FileProgress:
    """A bar in a terminal; elsewhere a plain line now and then."""

    def __init__(self, total: int, *, quiet: bool) -> None:
        console = Console(stderr=True)
        self._bar = Progress(
            BarColumn(bar_width=24),
            MofNCompleteColumn(),
            TextColumn("problems; {task.description}", markup=False),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,  # results must stay on stdout
        )
        self._row = self._bar.add_task("", total=total)
        self._is_live = console.is_interactive and not quiet
        self._is_plain = not console.is_interactive and not quiet
        self._total, self._done, self._billed = total, 0, Usage()
        self._last_line = time.monotonic()

    def __enter__(self) -> "FileProgress":
        self._update()
        if self._is_live:
            self._bar.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._is_live:
            self._bar.stop()

    def count_call(self, call: Call) -> None:
        """Add what a call cost."""
        self._billed += call.billed
        self._update()

    def count_problem(self) -> None:
        """Add a problem that has ended."""
        self._done += 1
        self._update()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Take the bar off the screen while something else is printed."""
        self.__exit__()
        yield
        self.__enter__()

    def _update(self) -> None:
        spent = f"billed {self._billed}"
        self._bar.update(self._row, completed=self._done, description=spent)
        if self._is_plain and time.monotonic() - self._last_line >= _SECONDS_A_LINE:
            self._last_line = time.monotonic()
            tell(f"{self._done:,}/{self._total:,} problems; {spent}")
