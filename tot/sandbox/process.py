"""A sandbox's process: its bubblewrap command line, and the thread that waits for it."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from tot.base.errors import ModelError
from tot.base.threads import Slots, in_thread

R = TypeVar("R")

PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
"""This interpreter, outside any virtual environment."""

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

# Many searches at once must not start more processes than there are cores.
_slots = Slots(CORES)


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


def try_mounts(mounts: Sequence[str]) -> str | None:
    """Return why bubblewrap cannot run a command with these mounts, if it cannot."""
    try:
        command = confined(["/bin/sh", "-c", ":"], mounts)
        trial = subprocess.run(command, capture_output=True, text=True, env={})
    except (ModelError, OSError) as error:
        return str(error)
    return f"bubblewrap does not work here: {trial.stderr.strip()}" if trial.returncode else None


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


class KillSwitch:
    """Lets the event loop kill the process that a thread is waiting for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kill: Callable[[], None] | None = None
        self._cancelled = False

    @contextmanager
    def killed_by(self, kill: Callable[[], None]) -> Iterator[None]:
        """Call `kill` if the caller is cancelled before this block ends."""
        with self._lock:
            if self._cancelled:
                kill()
                raise InterruptedError
            self._kill = kill
        try:
            yield
        finally:
            with self._lock:
                self._kill = None

    def cancel(self) -> None:
        """Kill the present process, and any that the thread starts later."""
        with self._lock, suppress(OSError):  # it has just ended
            self._cancelled = True
            if self._kill is not None:
                self._kill()


async def in_worker(work: Callable[[KillSwitch], R]) -> R:
    """Run `work` in a thread, once a core is free."""
    switch = KillSwitch()
    async with _slots:
        try:
            return await in_thread(work, switch)
        finally:
            switch.cancel()
