"""What all sandboxes have in common: their interface, and how their processes start."""

import os
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import Field

from tot.base.checks import check
from tot.base.errors import ModelError
from tot.base.threads import Slots, in_thread

R = TypeVar("R")

PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
"""This interpreter, outside any virtual environment."""

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

MOST_FAILURES = 3
"""How many failures a report describes."""

Limit = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]

_LONGEST_TEST = 300
# Many searches at once must not start more processes than there are cores.
_slots = Slots(CORES)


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
        for name in ("seconds", "megabytes", "characters"):
            check(name, getattr(self, name), Limit)

    @abstractmethod
    async def run(self, code: str, variables: Mapping[str, Any] | None = None) -> Outcome:
        """Run `code`, which sees `variables` (JSON values). A program's failure is no exception."""

    @abstractmethod
    async def test(
        self, programs: Sequence[str], tests: Sequence[str], *, restarts: int = 0
    ) -> list[ProgramReport]:
        """Load each program, and run the tests after it in order. A test fails by raising.

        A test that ends the interpreter, as a time-out does, fails the remaining tests too,
        unless the program may be loaded again: that happens up to `restarts` times.
        """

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


def describe_failure(test: str, trace: Iterable[tuple[str | None, str]], error: str) -> str:
    """Write a failure out for a model to read: the test, the program's last lines, the error.

    Each step of the `trace` is a function of the program, or None for a test, and its line.
    """
    steps = list(dict.fromkeys(trace))
    if len(test) > _LONGEST_TEST:
        own = [line for function, line in steps if function is None]
        test = (own[-1] if own else test.strip().rpartition("\n")[2])[:_LONGEST_TEST]
    inner = [f"  in {function}: {line:.200}" for function, line in steps if function]
    return "\n".join([test, *inner[-3:], error]).strip()


async def in_worker(work: Callable[..., R], *args: object) -> R:
    """Run `work` in a thread, once a core is free."""
    async with _slots:
        return await in_thread(work, *args)


def confined(command: Sequence[str], mounts: Sequence[str]) -> list[str]:
    """Return a command that sees only `mounts`, has no network, and ends when its caller does.

    It runs as process 1, so whatever it starts ends with it.
    """
    if (bwrap := shutil.which("bwrap")) is None:
        raise ModelError("this sandbox needs Linux, and the package bubblewrap")
    return [
        *(bwrap, "--unshare-all", "--as-pid-1", "--die-with-parent", "--new-session"),
        *("--cap-drop", "ALL", *mounts, "--remount-ro", "/", "--chdir", "/", *command),
    ]


def read_only(paths: Iterable[str | Path], *, but: Path | None = None) -> list[str]:
    """Return the mounts that show `paths` under their own names. Nothing in `but` is shown."""
    named = {Path(path) for path in paths if os.path.exists(path)}  # noqa: PTH110 - never raises
    shown, mounts = [] if but is None else [but], []
    for path in sorted(named | {path.resolve() for path in named}):
        if not any(map(path.is_relative_to, shown)):
            real = path.resolve()
            mounts += ["--ro-bind" if real == path else "--symlink", str(real), str(path)]
            shown.append(path)
    return mounts


@cache
def script(name: str) -> str:
    """Return the source of a script of this package, to run where its file cannot be seen."""
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
