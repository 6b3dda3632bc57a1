"""The progress bar of downloads, files of problems and sweeps."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

_SECONDS_A_LINE = 10
_MARKS = 10


class Bar:
    """A bar on stderr. Where it cannot redraw itself, as in a log, it writes a line now and then.

    Args:
        label: What is being done.
        total: The amount of work.
        describe: From the amount done to the words beside the bar. It is called for each frame.
        done: The amount done before the bar was made.
        quiet: Show nothing.
    """

    def __init__(
        self,
        label: str,
        total: int,
        describe: Callable[[int], str],
        *,
        done: int = 0,
        quiet: bool = False,
    ) -> None:
        console = Console(stderr=True)
        # Under another live display, stderr is that display's stand-in.
        redraws = console.is_interactive and console.file is sys.stderr
        self._label, self._total, self._describe, self._done = label, total, describe, done
        self._writes_lines = not (redraws or quiet)
        self._stopped = threading.Event()
        words = TextColumn("{task.fields[bar].words}", markup=False)
        self._live = Progress(
            *(label, BarColumn(24), TimeRemainingColumn(), words),
            console=console,
            transient=True,
            redirect_stdout=False,  # results must stay on stdout
            speed_estimate_period=600,
            disable=quiet or not redraws,
        )
        self._row = self._live.add_task(label, total=total, completed=done, bar=self)

    def __enter__(self) -> Self:
        self._live.start()
        if self._writes_lines:  # by the clock, so that a long call is no silence
            self._stopped = threading.Event()
            threading.Thread(target=self._keep_writing, args=[self._stopped], daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stopped.set()
        if not self._live.disable:
            self._live.stop()

    @property
    def words(self) -> str:
        """What stands beside the bar now."""
        return self._describe(self._done)

    def advance(self, amount: int = 1) -> None:
        """Count more work as done."""
        self._done += amount
        self._live.advance(self._row, amount)
        if self._writes_lines and self._done - amount < self._total <= self._done:
            self._write_line()

    def _keep_writing(self, stopped: threading.Event) -> None:
        while not stopped.wait(_SECONDS_A_LINE):
            self._write_line()

    def _write_line(self) -> None:
        marks = "#" * min(self._done * _MARKS // max(self._total, 1), _MARKS)
        with suppress(BrokenPipeError):  # if nobody reads it, the work still goes on
            print(f"{self._label} [{marks:.<{_MARKS}}] {self.words}", file=sys.stderr, flush=True)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Take the bar off the screen while something else is printed."""
        if not self._live.disable:
            self._live.stop()
        yield
        self._live.start()
