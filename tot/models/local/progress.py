"""What the first run shows on stderr."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.filesize import decimal

from tot.base.progress import Bar

Advance = Callable[[int], None]


class Stopped(Exception):
    """Nobody waits for this work any more."""


def say(message: str) -> None:
    """Tell the user, on stderr."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, total: int, stop: threading.Event) -> Iterator[Advance]:
    """Show a bar of bytes. The function that advances it raises `Stopped` once `stop` is set."""

    def advance(count: int) -> None:
        if stop.is_set():
            raise Stopped
        bar.advance(count)

    with Bar(label, total, lambda done: f"{decimal(done)} of {decimal(total)}") as bar:
        yield advance
