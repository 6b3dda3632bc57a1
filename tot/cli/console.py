"""Exit statuses, and remarks on stderr."""

import sys
from contextlib import suppress
from enum import IntEnum

from tot.base.text import printable


class Status(IntEnum):
    """An exit status. Of several problems, the highest counts."""

    ANSWERED = 0
    NO_ANSWER = 1
    BAD_INPUT = 2
    FAILED = 3
    INTERRUPTED = 130
    BROKEN_PIPE = 141


def tell(text: str) -> None:
    """Print a remark on stderr. If nobody reads that any more, the work still goes on."""
    with suppress(BrokenPipeError):
        print(printable(text), file=sys.stderr, flush=True)


def complain(cause: object) -> None:
    """Print an error on stderr."""
    tell(f"tot: error: {cause}")
