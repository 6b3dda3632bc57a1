"""What all sandboxes have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tot.base.errors import InputError


class Outcome(NamedTuple):
    """What a program gave.

    Attributes:
        result: Its `ans` as text, else the last line that it printed; None if it failed.
        error: Why it failed.
        hit_limit: It was stopped for its time, memory or output.
    """

    result: str | None = None
    error: str | None = None
    hit_limit: bool = False


@dataclass(frozen=True, kw_only=True)
class Sandbox(ABC):
    """Runs untrusted Python with no files, network or environment.

    Attributes:
        seconds: The time that a program may take.
        megabytes: The memory that it may hold.
        characters: How much it may print, and how long its result may be.
    """

    seconds: float = 5.0
    megabytes: int = 256
    characters: int = 10_000

    def __post_init__(self) -> None:
        if min(self.seconds, self.megabytes, self.characters) <= 0:
            raise InputError(f"a sandbox's limits must be above 0: {self}")

    @abstractmethod
    async def run(self, code: str, variables: Mapping[str, Any] | None = None) -> Outcome:
        """Run `code`, which sees `variables` (JSON values). A program's failure is no exception."""

    def _outcome(self, result: str | None, printed: str) -> Outcome:
        if max(len(result or ""), len(printed)) > self.characters:
            return self._too_long()
        result = (printed.strip().rpartition("\n")[2] if result is None else result).strip()
        return (
            Outcome(result) if result else Outcome(error="the program left `ans` without a value")
        )

    def _too_slow(self) -> Outcome:
        return Outcome(None, f"TimeoutError: stopped after {self.seconds:g} seconds", True)

    def _too_big(self) -> Outcome:
        return Outcome(None, f"MemoryError: stopped at {self.megabytes} MB", True)

    def _too_long(self) -> Outcome:
        return Outcome(None, f"stopped after {self.characters:,} characters of output", True)
