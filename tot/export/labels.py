"""The words that every view uses for a node."""

from tot.base.text import printable
from tot.core.tree import DropReason

DROPPED: dict[DropReason, str] = {
    "outranked": "outranked",
    "threshold": "below threshold",
    "rejected": "failed the check",
    "depth": "out of depth",
    "failed": "call failed",
}


def one_line(text: object, width: int) -> str:
    """Fit any text on one harmless line, in time that does not depend on its length."""
    text = str(text)
    window = 4 * width + 100
    line = " ".join(printable(text[:window]).split())
    return line if len(line) <= width and len(text) <= window else line[: width - 1] + "…"
