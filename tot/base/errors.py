"""The exceptions that callers catch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from tot.result import Result


class TotError(Exception):
    """The base of every error that this library raises on purpose."""


class InputError(TotError, ValueError):
    """A problem, file or setting cannot be used. The message names the cause."""


class ModelError(TotError):
    """A model, or a tool that a task calls, failed.

    Attributes:
        kind: `"fatal"` ends the search at once (a bad key, no credit, an offline miss).
            `"request"` costs one branch (a prompt too long). `"unavailable"` costs one branch
            too, but ends the search when nothing else gets through.
        result: What the search had found, when this error ended one.
        summary: What happened, with nothing that a server said in it; "" if unknown.
        code: `"context_length_exceeded"` if a prompt was too long, whichever server said so.
    """

    def __init__(
        self,
        message: str,
        *,
        kind: Literal["fatal", "request", "unavailable"] = "fatal",
        summary: str = "",
        code: str | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.summary = summary
        self.code = code
        self.result: Result | None = None


def missing_extra(extra: str, feature: str) -> str:
    """Word the message for a feature whose optional packages are not installed."""
    return f"{feature} needs the '{extra}' extra. In the project's folder: pip install '.[{extra}]'"
