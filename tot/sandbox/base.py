"""What all sandboxes have in common."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tot.base.checks import require_numbers
from tot.base.errors import InputError

MOST_FAILURES = 3
"""How many failures a report describes."""

_LONGEST_TEST = 300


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


class ProgramReport(NamedTuple):
    """How one program did on a list of tests.

    Attributes:
        passed: For each test, whether it ran and passed.
        failures: The first three failures, each as the test, its traceback and the error.
        untested: Why the sandbox could not tell. Such a program is neither right nor wrong.
        outputs: For each test, a checksum of the wrong value that an assert got, else 0. It tells
            whether two programs fail in the same way. A sandbox may leave it empty.
    """

    passed: tuple[bool, ...]
    failures: tuple[str, ...] = ()
    untested: str | None = None
    outputs: tuple[int, ...] = ()


class Location(NamedTuple):
    """A line of a traceback, in the program or else in a test."""

    in_program: bool
    function: str
    source: str


@dataclass(frozen=True, kw_only=True)
class Sandbox(ABC):
    """Runs untrusted Python with no files, network or environment.

    Attributes:
        seconds: The time that a program or one test may take. On Linux it is CPU time.
        megabytes: The memory that it may hold.
        characters: How much `run` lets it print, and how long its result may be.
    """

    seconds: float = 5.0
    megabytes: int = 256
    characters: int = 10_000

    def __post_init__(self) -> None:
        require_numbers(seconds=self.seconds, megabytes=self.megabytes, characters=self.characters)
        if min(self.seconds, self.megabytes, self.characters) <= 0:
            raise InputError(f"a sandbox's limits must be above 0: {self}")

    @abstractmethod
    async def run(self, code: str, variables: Mapping[str, Any] | None = None) -> Outcome:
        """Run `code`, which sees `variables` (JSON values). A program's failure is no exception."""

    async def test(
        self, programs: Sequence[str], tests: Sequence[str], *, restarts: int = 0
    ) -> list[ProgramReport]:
        """Load each program, and run the tests after it in order. A test fails by raising.

        A test that ends the interpreter, as a time-out does, fails the remaining tests too,
        unless the program may be loaded again: that happens up to `restarts` times.
        """
        reports, done = [], secrets.token_hex(4)  # a program that ends early cannot guess it
        for program in programs:
            failures: dict[int, str] = {}
            # A sandbox that has only `run` keeps no state, so a test needs those before it again.
            passed_so_far = program
            for index, test in enumerate(tests):
                outcome = await self.run(f"{passed_so_far}\n{test}\nans = {done!r}")
                if outcome.result == done:
                    passed_so_far += f"\n{test}"
                else:
                    failures[index] = describe_failure(test, (), outcome.error or "SystemExit")
            passed = tuple(index not in failures for index in range(len(tests)))
            reports.append(ProgramReport(passed, tuple(failures.values())[:MOST_FAILURES]))
        return reports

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


def describe_failure(test: str, frames: Sequence[Location], error: str) -> str:
    """Write a failure out for a model to read: the test, the program's last lines, the error."""
    if len(test) > _LONGEST_TEST:
        own = [frame.source for frame in frames if not frame.in_program]
        test = (own[-1] if own else test.strip().rpartition("\n")[2])[:_LONGEST_TEST]
    trace = dict.fromkeys(
        f"  in {frame.function}: {frame.source:.200}" for frame in frames if frame.in_program
    )
    return "\n".join([test, *list(trace)[-3:], error]).strip()
